"""A checkout of Overseer's own that fails half way, as on a full disk, holds no task up for good."""

import pytest

from lab import jobs
from lab.errors import OverseerError
from lab.work.half_checkouts import checked, clear_half_checkout
from tests.support.agents import scripted
from tests.support.shipping import Job
from tests.support.work import commit
from tests.support.world import write

DAMAGE = {
    "no index": "printf 'on' > shared.txt; : > new.txt; rm gone.txt",
    "no new HEAD": 'git read-tree -mu "$0"',
    "a new HEAD, but not its files": 'git checkout -q --detach "$0"; : > shared.txt; rm new.txt',
}


def fail_half_way(job, name, target, damage):
    folder = earlier_ship_checkout(job) if name == "ship-checkout" else job.folder
    return jobs.wait(jobs.start(job.root, job.task, name, [["sh", "-c", f"{damage}; exit 1", target]], folder, 60))


def earlier_ship_checkout(job):
    """As a merge leaves it that the base has dropped since."""
    job.world.git(job.root, "worktree", "add", "-q", "--detach", job.work.ship_checkout, job.branch)
    return job.work.ship_checkout


@pytest.fixture
def job(world):
    """An approved task whose base has since changed one file, added one and removed one."""
    root = world.repo("api")
    commit(world, root, "shared.txt", "old\n")
    commit(world, root, "gone.txt", "gone\n")
    job = Job(world, root).configure(steps=[{"name": "release", "command": ["grep", "-q", "one", "shared.txt"]}])
    job.reviewed()
    job.approve()
    world.git(root, "rm", "-q", "gone.txt")
    commit(world, root, "shared.txt", "one\n")
    commit(world, root, "new.txt", "new\n")
    return job


@pytest.mark.parametrize("damage", [DAMAGE["no index"], ": > new.txt"], ids=["edits", "new files alone"])
def test_the_merge_goes_on(world, job, damage):
    fail_half_way(job, "trial-checkout", "main", damage)
    assert job.merge().status == "merged"
    assert not world.git(job.folder, "status", "--porcelain")


@pytest.mark.parametrize("damage", DAMAGE)
def test_the_ship_steps_go_on_with_the_whole_merged_tree(world, job, damage):
    fail_half_way(job, "ship-checkout", job.merge().commit, DAMAGE[damage])
    assert job.ship().status == "done"
    assert not world.git(job.work.ship_checkout, "status", "--porcelain")


def test_a_checkout_fails_if_git_could_not_write_a_file_but_not_for_an_edit_that_it_carries(world, job):
    target = commit(world, job.root, "big.txt", "x" * 100_000)
    write(job.folder / "README.md", "Mine.\n")

    def check_out(most_blocks):
        command = ["sh", "-c", f'trap "" XFSZ; ulimit -f {most_blocks}; git checkout -q --detach "$0"', target]
        return jobs.wait(jobs.start(job.root, job.task, "trial-checkout", checked(command), job.folder, 60))

    failed = check_out(32)
    assert failed.status == "failed" and "big.txt" in failed.complaint
    clear_half_checkout(job.folder, failed)
    assert check_out(1000).status == "passed"
    assert world.git(job.folder, "diff", "--name-only", target) == "README.md"


def test_no_ship_step_runs_on_a_file_that_was_written_short(world, job):
    world.confine(mode="off")  # So that a hook can stand in for the full disk.
    job.merge()
    folder = earlier_ship_checkout(job)
    write(job.root / ".git/hooks/post-checkout", '#!/bin/sh\nprintf one > shared.txt; rm "$0"\n').chmod(0o755)
    assert "could not write all of shared.txt" in world.run("ship", "--task", job.task, cwd=job.root, code=1).stderr
    assert job.ship().status == "done"
    assert (folder / "shared.txt").read_text() == "one\n"


def test_a_failure_after_a_whole_checkout_needs_no_reflog(world, job):
    hook_fails = 'git checkout -q --detach "$0"; git reflog expire --expire=all HEAD'
    fail_half_way(job, "ship-checkout", job.merge().commit, hook_fails)
    assert job.ship().status == "done"


def test_a_persons_work_in_the_same_files_stays(world, job):
    staged = "echo mine > new.txt; git add new.txt; : > new.txt"
    failed = fail_half_way(job, "trial-checkout", "main", f"{staged}; echo mine > shared.txt; rm README.md")
    before = world.git(job.folder, "status", "--porcelain")
    clear_half_checkout(job.folder, failed)
    assert world.git(job.folder, "status", "--porcelain") == before
    write(job.folder / "shared.txt", "on")
    assert "uncommitted changes" in job.merge().missing[0].evidence
    assert (job.folder / "shared.txt").read_text() == "on"


def test_undoing_that_was_itself_cut_short_is_taken_up_again(world, job):
    failed = fail_half_way(job, "trial-checkout", "main", DAMAGE["no index"])
    write(failed.folder / "set-aside/shared.txt", "on")
    write(job.folder / "shared.txt", "ol")
    clear_half_checkout(job.folder, failed)
    assert not world.git(job.folder, "status", "--porcelain")


def test_a_file_that_the_person_deletes_after_git_has_refused_a_merge_stays_deleted(world):
    root = world.repo("api", scripted(work={"verify": [["true"]]}))
    commit(world, root, "old.txt")
    job = Job(world, root)
    job.commit("old.txt")
    job.reviewed("README.md")
    job.approve()
    write(root / "README.md", "Unsaved.\n")
    for _ in range(2):
        with pytest.raises(OverseerError, match="could not take the merge"):
            job.merge()
        assert (root / "old.txt").exists() != bool(_)
        (root / "old.txt").unlink(missing_ok=True)
