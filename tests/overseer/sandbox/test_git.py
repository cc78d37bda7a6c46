"""All of git works on the task's branch inside the sandbox, and what is committed there comes out."""

import hashlib

import pytest

from tests.support.sandbox import Coworker, settings
from tests.support.trackers import write_task
from tests.support.work import commit
from tests.support.world import wait_until, write


def test_the_agent_uses_all_of_git_and_sees_the_base_move(world, root):
    world.git(root, "tag", "-am", "First", "v1")
    worker = Coworker(world, root)
    worker.commit("README.md", "Theirs.")
    moved = commit(world, root, "README.md", "Ours.\n")
    wait_until(lambda: worker.run("git rev-parse main") == moved, every=0.3)
    head = worker.run(
        """git commit -q --amend -m Amended; git fetch -q origin 2>/dev/null || true
        ! git rebase origin/main; echo Both. >README.md; git add .; GIT_EDITOR=true git rebase --continue
        echo a >a; git add a; git stash -q; git stash pop -q; git commit -qm a; git revert --no-edit HEAD
        git cherry-pick HEAD~1; git branch side; git branch -qD side; git tag mine; git config own.key 1
        git gc -q; git merge main; git describe | grep -q ^v1-; git rev-parse HEAD"""
    ).splitlines()[-1]
    worker.succeed()
    assert world.git(root, "rev-parse", worker.branch) == head
    assert world.git(worker.tree, "status", "--porcelain") == ""
    assert (world.git(root, "tag"), world.git(root, "fsck", "--no-dangling")) == ("v1", "")


def test_commits_come_out_while_the_agent_works_and_when_it_is_stopped(world, root, worker):
    first = worker.commit()
    wait_until(lambda: world.git(root, "rev-parse", worker.branch) == first)
    second = worker.commit("more.txt")
    world.run("cancel", "--task", "t1", cwd=root)
    assert world.git(root, "rev-parse", worker.branch) == second


def test_a_commit_by_the_person_goes_in_and_loses_no_file_of_the_agents(world, root, worker):
    theirs = commit(world, worker.tree, "theirs.txt")
    wait_until(lambda: worker.run("git rev-parse HEAD") == theirs, every=0.3)
    assert worker.run("git status --porcelain") == ""
    head = worker.commit()
    worker.succeed()
    assert world.git(root, "rev-parse", worker.branch, f"{worker.branch}~").split() == [head, theirs]


def test_a_report_from_another_branch_is_refused(worker):
    worker.commit()
    status, printed = worker.attempt("git switch -qc mine; overseer report --result success --summary Done.")
    assert status and "not on the branch overseer/t1" in printed


def test_prune_keeps_the_stashes_and_side_branches_of_the_sandbox(world, root, worker):
    worker.run("git switch -qc side; echo a >a; git add a; git commit -qm a; git switch -q -; echo b >b; git stash -qu")
    world.run("cancel", "--task", "t1", cwd=root)
    assert "refs/overseer/saved/t1/heads/side" in world.run("prune", "--task", "t1", "--yes", cwd=root).stdout
    assert not worker.tree.exists()
    assert (
        world.git(root, "show", "refs/overseer/saved/t1/heads/side:a", "refs/overseer/saved/t1/stash/0^3:b") == "a\nb"
    )


def test_commits_are_signed_outside(world, root):
    key = world.home / ".ssh/id"
    key.parent.mkdir()
    world.call("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    signers = write(world.home / "signers", f"test@example.test {key.with_suffix('.pub').read_text()}")
    wanted = {
        "commit.gpgsign": "true",
        "gpg.format": "ssh",
        "user.signingkey": key,
        "gpg.ssh.allowedSignersFile": signers,
    }
    for name, value in wanted.items():
        world.git(root, "config", "--global", name, value)
    worker = Coworker(world, root)
    worker.commit("a")
    worker.run("echo b >b; git add b; git commit -qm 'Two' -m 'With a body.' --author 'Else <else@example.test>'")
    worker.through_review()
    shown = world.git(root, "log", "--format=%G? %an %s|%b", f"main..{worker.branch}")
    assert shown.split("\n") == ["G Else Two|With a body.", "", "G Test Work|"]


@pytest.mark.parametrize("husky", [False, True])
def test_the_repositorys_commit_hooks_run_inside(world, root, husky):
    hook = write(root / (".husky" if husky else ".git/hooks") / "pre-commit", "#!/bin/sh\n! test -e forbidden\n")
    hook.chmod(0o755)
    if husky:
        world.git(root, "add", ".husky")
        world.git(root, "commit", "-qm", "Add a hook")
        world.git(root, "config", "core.hooksPath", ".husky")
    worker = Coworker(world, root)
    worker.commit()
    assert worker.attempt("touch forbidden; git add .; git commit -qm No")[0]


def test_large_files_come_out_with_every_version(world, root):
    world.git(root, "lfs", "install")
    world.git(root, "lfs", "track", "*.bin")
    world.git(root, "add", ".gitattributes")
    commit(world, root, "old.bin", "Old.\n")
    worker = Coworker(world, root)
    assert worker.run("rm old.bin; git restore old.bin; cat old.bin") == "Old."
    worker.commit("new.bin", "First.")
    worker.commit("new.bin", "Second.")
    worker.succeed()
    stored = {path.name for path in (root / ".git/lfs/objects").glob("*/*/*")}
    assert stored == {hashlib.sha256(text).hexdigest() for text in (b"Old.\n", b"First.\n", b"Second.\n")}


def test_a_submodule_is_checked_out_with_no_login_and_its_changes_are_seen(world):
    library, root = world.repo("library"), world.repo("api", settings())
    world.git(root, "-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "lib")
    world.git(root, "commit", "-qm", "Add a submodule")
    worker = Coworker(world, root)
    assert worker.run("git submodule -q update --init; cat lib/README.md") == "A project."
    worker.commit()
    status, printed = worker.attempt("echo x >>lib/README.md; overseer report --result success --summary Done.")
    assert status and "not committed: lib" in printed
    worker.run("git -C lib restore .")
    worker.through_review()
    world.run("hitl", "answer", world.json("merge", "--task", "t1", cwd=root, code=1)["case"], "yes", cwd=root)
    for command in (("merge",), ("ship",), ("prune", "--yes")):
        world.run(*command, "--task", "t1", cwd=root)
    assert not worker.tree.exists()


@pytest.mark.parametrize("option", ["--depth=1", "--filter=blob:none"])
def test_a_clone_that_lacks_history_works(world, option):
    upstream = world.repo("upstream", settings())
    world.git(upstream, "config", "uploadpack.allowFilter", "true")
    for text in ("One.\n", "Two.\n"):
        commit(world, upstream, "file", text)
    world.git(world.folder, "clone", "-q", option, f"file://{upstream}", "api")
    root = world.folder / "api"
    worker = Coworker(world, root)
    assert ("+One." in worker.run("git log -p; git blame file; git fetch -q origin")) == (option != "--depth=1")
    head = worker.commit()
    worker.succeed()
    assert world.git(root, "rev-parse", worker.branch) == head


def test_a_project_in_the_home_folder_works_on_after_git_clean(world):
    root = world.repo("home/code/api", settings())
    write_task(root, "other")
    worker = Coworker(world, root)
    worker.commit()
    world.git(root, "clean", "-qxdf")
    worker.succeed()
