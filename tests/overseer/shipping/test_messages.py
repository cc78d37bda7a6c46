from dataclasses import replace

import pytest

from lab.work import Assignment, save_work
from overseer.work.messages import commit_message
from tests.support.shipping import Job


@pytest.fixture
def job(world):
    return Job(world, world.repo("api"))


def worked(job, profile, *trailers):
    """Leave the receipt of a worker with this profile that made one commit."""
    git, work = job.world.git, job.work
    start = git(job.folder, "rev-parse", "HEAD")
    job.commit()
    git(job.folder, "commit", "-q", "--amend", "-m", "\n".join(["Work", "", *trailers]))
    fields = {"profile": profile, "start_head": start, "head": git(job.folder, "rev-parse", "HEAD")}
    number = len(work.assignments) + 1
    made = Assignment(f"worker-t1-{number}", "worker", number, f"r{number}", "succeeded", **fields)
    save_work(job.root, replace(work, assignments=(*work.assignments, made)))
    return made.head


def message(job, head, squash=True, **ship):
    profiles = {name: {"harness": name} for name in ("claude", "codex", "pi")}
    job.world.settings(job.root, {"profiles": profiles, "ship": ship})
    return commit_message(job.settings, job.work, head, job.work.base_commit, squash).splitlines()


def test_a_squash_keeps_each_trailer_once_and_names_the_task(job):
    worked(job, "claude", "Signed-off-by: A <a@example.test>", "Co-Authored-By: Claude X <noreply@anthropic.com>")
    worked(job, "pi", "signed-off-by: A <a@example.test>", "Fixes: #7", "Overseer-Task: t1")
    head = worked(job, "codex")
    kept = ["Signed-off-by: A <a@example.test>", "Co-Authored-By: Claude X <noreply@anthropic.com>", "Fixes: #7"]
    assert message(job, head) == ["Task t1 (t1)", "", *kept, "Overseer-Task: t1"]
    assert message(job, head, co_authors=True)[2:] == [
        *kept,
        "Overseer-Task: t1",
        "Co-authored-by: Codex <noreply@openai.com>",
    ]


def test_a_harness_whose_work_was_thrown_away_gets_no_credit(job):
    worked(job, "codex")
    job.world.git(job.folder, "reset", "-q", "--hard", "main")
    head = worked(job, "claude")
    trailers = ["Overseer-Task: t1", "Co-authored-by: Claude <noreply@anthropic.com>"]
    assert message(job, head, squash=False, co_authors=True) == ["Merge Task t1 (t1)", "", *trailers]


def test_a_local_squash_lands_with_its_message(job):
    commit = job.configure(method="squash").merged()
    assert job.world.git(job.root, "log", "-1", "--format=%B", commit) == "Task t1 (t1)\n\nOverseer-Task: t1"
