import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from lab import jobs
from lab.work import Assignment, Work, load_work, save_work
from lab.work.checkout import file_digest
from overseer import pruning
from overseer.pruning import removal
from overseer.pruning.verdict import Findings, reasons_to_keep
from tests.support.trackers import write_case, write_task
from tests.support.world import REPOSITORY, wait_until, write

TASK, BRANCH = "8r6.t.aaa", "work/8r6.t.aaa"
LINES = "".join(f"line {number}\n" for number in range(30))


class Site:
    """A project with a done task and its worktree."""

    def __init__(self, world):
        self.world, self.root, self.tree = world, world.repo("api"), world.folder / "api.worktrees" / TASK
        self.commit(self.root, {".gitignore": "*.db\n.env\nnode_modules\n", "code.txt": LINES})
        write_task(self.root, TASK, status="done")
        self.main("worktree", "add", "-q", "-b", BRANCH, self.tree)
        start = self.main("rev-parse", "HEAD")
        self.work = save_work(self.root, Work(TASK, "A task", False, self.tree, BRANCH, "main", start, ("worker",)))

    def main(self, *args, **options):
        return self.world.git(self.root, *args, **options)

    def git(self, *args, **options):
        return self.world.git(self.tree, *args, **options)

    def commit(self, folder, files, message="Change"):
        for name, content in files.items():
            write(folder / name, content) if content is not None else (folder / name).unlink()
            self.world.git(folder, "add", "--", f":(literal){name}")
        self.world.git(folder, "commit", "-q", "--allow-empty", "-m", message)

    def edit(self, folder, old, new):
        text = (folder / "code.txt").read_bytes().decode()
        self.commit(folder, {"code.txt": text.replace(f"{old}\n", f"{new}\n")}, f"Make {new.strip()}")

    def squash(self):
        self.main("merge", "--squash", BRANCH)
        self.main("commit", "-qm", "Squashed")

    def kept(self):
        """Each reason's names, once the dry run has agreed and every file has been seen to survive."""
        before = self.files()
        [planned] = pruning.plan(self.root)
        assert pruning.prune(self.root, TASK) == planned
        assert (planned.status, self.files()) == ("kept", before)
        assert self.main("branch", "--list", BRANCH)
        return {reason.kind: list(reason.names) or reason.message for reason in planned.reasons}

    def goes(self):
        assert [(each.status, each.reasons) for each in pruning.plan(self.root)] == [("prunable", ())]
        assert pruning.prune(self.root, TASK).reasons == ()
        self.is_gone()

    def is_gone(self):
        assert os.listdir(self.tree.parent) == []
        assert not self.main("branch", "--list", BRANCH)
        assert len(self.main("worktree", "list").splitlines()) == 1
        assert load_work(self.root, TASK).pruned

    def files(self):
        return {path: path.read_bytes() for path in self.tree.parent.rglob("*") if path.is_file()}


@pytest.fixture
def site(world):
    return Site(world)


def test_a_refusal_names_every_reason_and_file(site):
    write_task(site.root, TASK, status="in-progress")
    write_case(site.root, "c1", task=TASK.upper())
    write_case(site.root, "c2", task="another")
    site.commit(site.tree, {"new.txt": "new"}, "Only here")
    site.main("config", "status.showUntrackedFiles", "no")
    for name in ("code.txt", "deep/dräft\n.txt", "notes.db", "node_modules/x/index.js"):
        write(site.tree / name, "mine")
    site.main("worktree", "lock", site.tree)
    assert site.kept() == {
        "task": "the task is in-progress, not done or cancelled.",
        "case": ["c1"],
        "locked": [str(site.tree)],
        "changed": ["code.txt"],
        "untracked": ["deep/dräft\n.txt"],
        "ignored": ["notes.db"],
        "unlanded": [site.git("log", "-1", "--format=%h Only here")],
    }


def test_a_long_list_is_cut_in_the_message_alone():
    [reason] = reasons_to_keep(Findings("done", {"untracked": [f"f{number}" for number in range(12)]}))
    assert reason.message.endswith("f9 and 2 more. Commit, move or delete them.")
    assert len(reason.names) == 12


def test_a_cancelled_task_goes_with_its_copies_and_disposable_files(site):
    write_task(site.root, TASK, status="cancelled")
    copies = {".env": file_digest(write(site.tree / ".env", "KEY=1"))}
    dead = Assignment("a1", "worker", 1, "r1", "reserved")
    save_work(site.root, replace(site.work, copies=copies, assignments=(dead,)))
    write(site.tree / "node_modules/frozen/index.js", "").parent.chmod(0o555)
    outside = write(site.world.folder / "outside/precious", "mine")
    (site.tree / "node_modules/link").symlink_to(outside.parent)
    write(site.tree / ".env", "KEY=2")
    assert site.kept() == {"ignored": [".env"]}
    write(site.tree / ".env", "KEY=1")
    site.goes()
    assert outside.read_text() == "mine"
    assert load_work(site.root, TASK).current.state == "cancelled"
    assert pruning.plan(site.root) == []


@pytest.mark.parametrize("how", ["merge", "rebase", "squash", "squash and merge back"])
def test_landed_work_goes_even_after_the_base_changed_the_same_lines(site, how):
    site.edit(site.tree, "line 10", "draft")
    site.edit(site.tree, "draft", "final")
    site.commit(site.tree, {"a [b]*.bin": b"\0\1", "README.md": None})
    site.edit(site.root, "line 12", "meanwhile")
    assert list(site.kept()) == ["unlanded"]
    if how == "merge":
        site.main("merge", "--no-edit", BRANCH)
    elif how == "rebase":
        site.main("cherry-pick", f"main..{BRANCH}")
    else:
        site.squash()
    if how == "squash and merge back":
        site.git("merge", "--no-edit", "main")
    site.edit(site.root, "final", "later")
    site.goes()


MORE = {
    "a new file": lambda site: site.commit(site.tree, {"more.txt": "more"}),
    "whitespace": lambda site: site.edit(site.tree, "first", "  first"),
    "a line end": lambda site: site.edit(site.tree, "first", "first\r"),
    "a line undone": lambda site: site.edit(site.tree, "first", "line 3"),
    "a file undone": lambda site: site.commit(site.tree, {"added.txt": None}),
    "nothing": lambda site: site.commit(site.tree, {}, "A note"),
    "a mode": lambda site: ((site.tree / "code.txt").chmod(0o755), site.git("commit", "-qam", "Mode")),
}


@pytest.mark.parametrize("more", MORE)
def test_one_more_commit_after_a_squash_is_kept(site, more):
    site.edit(site.tree, "line 3", "first")
    site.edit(site.tree, "line 20", "second")
    site.commit(site.tree, {"added.txt": "added"})
    site.edit(site.root, "line 12", "meanwhile")
    site.squash()
    MORE[more](site)
    assert list(site.kept()) == ["unlanded"]


def test_work_that_was_reverted_on_its_branch_has_not_landed(site):
    site.commit(site.tree, {"idea.txt": "idea"})
    site.commit(site.tree, {"idea.txt": None})
    assert len(site.kept()["unlanded"]) == 2


def test_work_that_landed_only_on_the_remote_goes(site, world):
    site.commit(site.tree, {"new.txt": "new"})
    remote = world.folder / "remote"
    world.git(world.folder, "clone", "-q", site.root, remote)
    world.git(remote, "merge", "--squash", f"origin/{BRANCH}")
    world.git(remote, "commit", "-qm", "Squashed")
    site.main("remote", "add", "origin", world.folder / "away")
    assert list(site.kept()) == ["unlanded", "unknown"]
    site.main("remote", "set-url", "origin", remote)
    refs = site.main("for-each-ref")
    assert pruning.plan(site.root)[0].status == "prunable"
    assert site.main("for-each-ref") == refs
    site.goes()


def test_commits_off_the_branch_are_kept(site):
    site.git("switch", "--detach")
    site.commit(site.tree, {"new.txt": "new"}, "Detached")
    lost = {"unlanded": [site.git("log", "-1", "--format=%h %s")]}
    assert site.kept() == lost
    site.git("switch", BRANCH)
    assert site.kept() == lost
    site.git("switch", "-c", "mine", lost["unlanded"][0].split()[0])
    assert site.kept() == lost
    site.git("switch", BRANCH)
    site.goes()
    assert site.main("show", "mine:new.txt") == "new"


def test_a_branch_checked_out_elsewhere_is_kept(site, world):
    site.main("worktree", "move", site.tree, world.folder / "moved")
    assert site.kept() == {"elsewhere": [f"{world.folder}/moved is on {BRANCH}"]}


def test_an_unfinished_operation_and_a_stash_are_kept(site):
    write(site.root / "code.txt", "the Captain's")
    site.main("stash")
    write(site.tree / "code.txt", "mine")
    site.git("stash")
    site.commit(site.root, {})
    site.git("merge", "--no-ff", "--no-commit", "main")
    assert site.kept() == {"operation": ["merge"], "stash": ["stash@{0}"]}
    site.git("merge", "--abort")
    site.git("stash", "drop")
    site.git("rebase", "-i", "HEAD", env={"GIT_SEQUENCE_EDITOR": "echo break >"})
    assert site.kept() == {"operation": ["rebase"]}


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_a_change_hidden_from_git_status_is_kept(site, flag):
    site.git("update-index", flag, "code.txt", "README.md")
    write(site.tree / "code.txt", "mine")
    assert site.kept() == {"changed": ["code.txt"]}
    write(site.tree / "code.txt", LINES)
    site.goes()


def test_a_nested_repository_is_kept_even_in_a_disposable_folder(site):
    site.world.repo(site.tree / "node_modules/fork")
    site.world.repo(site.tree / "other")
    assert site.kept() == {"repository": ["node_modules/fork/", "other/"]}


def test_a_submodule_is_checked_like_the_worktree(site, world):
    library, inner = world.repo("library"), site.tree / "vendor/library"
    site.commit(library, {".gitignore": "*.db\n"})
    site.git("-c", "protocol.file.allow=always", "submodule", "add", library, "vendor/library")
    site.git("commit", "-qm", "Add a library")
    site.main("merge", BRANCH)
    world.git(inner, "switch", "-c", "mine")
    site.commit(inner, {"fix.txt": "fix"})
    world.git(inner, "switch", "main")
    write(inner / "notes.db", "mine")
    assert site.kept() == {"ignored": ["vendor/library/notes.db"], "submodule": ["vendor/library"]}
    (inner / "notes.db").unlink()
    world.git(inner, "push", "origin", "mine")
    site.goes()


def test_a_file_in_an_empty_submodule_folder_is_kept(site):
    site.git("update-index", "--add", "--cacheinfo", f"160000,{site.work.base_commit},library")
    site.git("commit", "-qm", "Add a library")
    site.main("merge", BRANCH)
    write(site.tree / "library/notes.txt", "mine")
    assert site.kept() == {"ignored": ["library/notes.txt"]}


@pytest.mark.parametrize("how", ["folder", "file"])
def test_a_process_inside_keeps_it(site, how):
    with (site.tree / "code.txt").open() as file:
        process = subprocess.Popen(["sleep", "600"], **{"cwd": site.tree} if how == "folder" else {"stdin": file})
    with process:
        try:
            assert site.kept() == {"process": [f"sleep (pid {process.pid})"]}
        finally:
            process.kill()
    site.goes()


def test_a_running_job_keeps_it(site):
    job = jobs.start(site.root, site.work.key, "verify", [["sleep", "600"]], site.root, 600)
    wait_until(job.log.exists)
    assert site.kept() == {"job": [str(job.log)]}


def test_a_deleted_folder_is_forgotten_unless_git_still_holds_work(site):
    write(site.tree / "staged.txt", "mine")
    site.git("add", "staged.txt")
    shutil.rmtree(site.tree)
    assert site.kept() == {"changed": ["staged.txt"]}
    site.main(f"--git-dir=.git/worktrees/{TASK}", "read-tree", "HEAD")
    site.tree.parent.rmdir()
    assert "as if its disk were away" in site.kept()["unknown"]
    site.tree.parent.mkdir()
    site.goes()


UNSEEN = {
    "no tracker": lambda site: shutil.rmtree(site.root / ".ace-tasks"),
    "no status": lambda site: write_task(site.root, TASK, status=None),
    "a case that can't be read": lambda site: write(write_case(site.root, "c1"), b"\xff"),
    "no longer a worktree": lambda site: (site.tree / ".git").unlink(),
    "index": lambda site: write(site.root / f".git/worktrees/{TASK}/index", "damaged"),
}


@pytest.mark.parametrize("cause", UNSEEN)
def test_what_cannot_be_looked_at_is_kept(site, cause):
    UNSEEN[cause](site)
    assert cause in site.kept()["unknown"]


def test_a_bootstrap_folder_is_never_removed(site):
    work = save_work(site.root, replace(site.work, branch=None))
    assert pruning.plan(site.root) == []
    assert pruning.plan(site.root, work) == [pruning.prune(site.root, TASK)]
    assert pruning.plan(site.root, work)[0].reasons[0].kind == "not_ours"
    assert (site.tree / "code.txt").exists()


def before(monkeypatch, step, action):
    real = getattr(removal, step)
    monkeypatch.setattr(removal, step, lambda *args: (action(), real(*args)))


def test_a_file_written_after_the_check_puts_the_worktree_back(site, monkeypatch):
    before(monkeypatch, "set_aside", lambda: [write(site.tree / name, "late") for name in ("code.txt", "late.txt")])
    verdict = pruning.prune(site.root, TASK)
    assert [reason.names for reason in verdict.reasons] == [("code.txt",), ("late.txt",)]
    assert site.git("status", "--short") == " M code.txt\n?? late.txt"


def test_a_file_written_during_the_deletion_survives(site, monkeypatch):
    late = removal.aside(site.work) / "code.txt"
    with monkeypatch.context() as patch:
        before(patch, "delete", lambda: write(late, "late"))
        assert pruning.prune(site.root, TASK).status == "kept"
    assert site.kept() == {"late": [str(late)]}
    assert late.read_text() == "late"
    late.unlink()
    site.goes()


def test_a_commit_made_during_the_deletion_keeps_the_branch(site, monkeypatch):
    late = site.main("commit-tree", "-p", BRANCH, "-m", "Late", f"{BRANCH}^{{tree}}")
    before(monkeypatch, "delete", lambda: site.main("update-ref", f"refs/heads/{BRANCH}", late))
    assert pruning.prune(site.root, TASK).status == "kept"
    assert site.main("rev-parse", BRANCH) == late


KILLED_AT = """
import os, sys
from pathlib import Path
from overseer import pruning

left = int(sys.argv[2])
def hook(event, args):
    global left
    acts = event == "subprocess.Popen" and {"remove", "update-ref", "--remove-section"} & set(map(str, args[1]))
    if acts or (event in ("os.rename", "os.rmdir", "os.remove") and os.path.lexists(args[0])):
        if not (left := left - 1):
            os.kill(os.getpid(), 9)
sys.addaudithook(hook)
pruning.prune(Path(sys.argv[1]), sys.argv[3])
"""


@pytest.mark.slow
def test_a_kill_before_any_step_is_repaired_by_a_rerun(site):
    for step in range(1, 100):
        write(site.tree / "node_modules/index.js", "")
        command = [sys.executable, "-c", KILLED_AT, site.root, str(step), TASK]
        if (code := subprocess.run(command, cwd=REPOSITORY).returncode) == 0:
            break
        assert code == -9
        site.goes()
        site.main("worktree", "add", "-q", "-b", BRANCH, site.tree)
        save_work(site.root, site.work)
    site.is_gone()
    assert step > 11


def test_the_command_asks_first_and_yes_skips_no_check(site, world):
    write(site.tree / "notes.db", "mine")
    for option in ("--dry-run", "--yes"):
        assert "1 ignored file: notes.db" in world.run("prune", "--task", "aaa", option, cwd=site.root, code=1).stdout
    (site.tree / "notes.db").unlink()
    assert "this command" in world.json("prune", "--yes", cwd=site.tree, code=1)["message"]
    assert "--yes" in world.run("prune", cwd=site.root, code=1).stderr
    report = world.json("prune", "--yes", cwd=site.root)
    assert (report["status"], report["worktrees"][0]["status"]) == ("done", "pruned")
    site.is_gone()


def test_an_open_task_is_no_failure_unless_it_was_named(site, world):
    write_task(site.root, TASK, status="in-progress")
    assert world.json("prune", cwd=site.root)["worktrees"][0]["status"] == "kept"
    assert world.json("prune", "--task", TASK, cwd=site.root, code=1)["status"] == "blocked"
