from dataclasses import replace
from itertools import count

import pytest

from lab.errors import OverseerError
from lab.work import save_work
from lab.work.approvals import decision
from overseer import questions
from tests.support import work as flow
from tests.support.callers import as_seat
from tests.support.prepared import kept_for
from tests.support.shipping import Job
from tests.support.trackers import rows, write_task
from tests.support.world import write


@pytest.fixture
def job(world):
    return Job(world, world.repo("api")).configure()


def main(job):
    return job.world.git(job.root, "rev-parse", "main")


def test_a_delegated_task_is_merged_recorded_and_pruned_by_following_next(world):
    root = flow.project(world, "t1", verify=[["test", "-s", "work.txt"]])
    write_task(root, "t2", dependencies=["t1"])
    head = flow.reviewed(world, root, "t1")

    def run(command, code=0):
        return world.json(command, "--task", "t1", cwd=root, code=code)

    assert rows(root)["shipment:t1"].facts["next"] == run("gate", 1)["next"] == "overseer merge --task t1"
    assert "nowhere to publish" in run("publish", 1)["message"]
    assert "not recorded as merged" in run("ship", 1)["message"]
    case = run("merge", 1)["case"]
    status = world.json("status", cwd=root, code=None)
    assert [(need["kind"], need["subject"]) for need in status["needs"]] == [("approval", case)]
    world.run("hitl", "answer", case, "Yes, ship it!", cwd=root)
    assert run("gate")["status"] == "ready"
    assert (run("merge")["next"], world.git(root, "rev-parse", "HEAD")) == ("overseer ship --task t1", head)

    assert run("record", 1)["status"] == "partial" and not rows(root)["task:t2"].facts["dependencies_met"]
    again = ("handoff", "--task", "t1", "--role", "worker", "--reason", "More")
    assert "already merged" in world.run(*again, cwd=root, code=1).stderr
    assert run("ship")["status"] == "done" and rows(root)["task:t2"].facts["dependencies_met"]
    world.run("prune", "--yes", cwd=root)
    text = world.run("record", "--task", "t1", cwd=root).stdout
    assert f"the Captain approved {head} in {case}" in text and "summary: Looks right." in text


def test_a_new_commit_voids_verify_review_and_approval(job):
    old = job.reviewed()
    job.approve()
    assert job.missing() == {}
    new, before = job.commit(), main(job)
    missing = job.missing()
    assert missing.keys() == {"verify", "review", "approval"}
    assert all(old in missing[name] and new in missing[name] for name in ("review", "approval"))
    refused = job.merge()
    assert (refused.status, main(job), job.open_cases()) == ("blocked", before, [])
    assert "--role reviewer" in refused.next


def test_the_case_names_the_task_the_base_and_the_head_and_is_asked_once(job):
    base, head = main(job), job.reviewed()
    assert job.merge(dry_run=True).status == "blocked" and not job.open_cases()
    first = job.merge().case
    with as_seat(job.root):
        assert job.merge().case == first
    (case,) = job.open_cases()
    assert (case.kind, case.task, case.page.text("base"), case.page.text("head")) == ("approval", "t1", base, head)
    assert "work.txt" in case.context
    questions.suggest(job.root, first, "yes")
    assert job.merge().status == "blocked" and job.row.facts["stage"] == "awaiting_approval"

    job.reviewed()
    second = job.merge().case
    assert [case.id for case in job.open_cases()] == [second] != [first]
    job.cli("cancel")
    assert not job.open_cases() and job.row.facts["next"] is None
    with pytest.raises(OverseerError, match="t1 is cancelled"):
        job.merge()


def test_only_a_plain_yes_approves(job):
    head = job.reviewed()
    case = job.approve("Yes, but rename the file first")
    answers = {
        "yes": ("yes", "Approved.", "OK, merge it", "LGTM!", f"approve {head[:8]}"),
        "no": ("no", "No: rename it", "Rejected. yes"),
        "unclear": ("yes but", "don't merge", "not ok", "ok?", "approve 1234567", "it", "..."),
    }
    for meaning, texts in answers.items():
        assert {text: decision(case._replace(answer=text)) for text in texts} == dict.fromkeys(texts, meaning)

    again = job.merge()
    assert again.status == "blocked" and [each.id for each in job.open_cases()] == [again.case] != [case.id]
    questions.answer(job.root, again.case, "No. Rename the file.")
    assert job.merge().status == "rework"
    assert "Rename the file." in job.work.upcoming.reason and not job.open_cases()
    assert job.merge().status == "rework" and not job.open_cases()

    work = job.work  # The rework changes nothing, so the Captain can think again.
    for role in work.roles:
        work = work.with_assignment(f"{role}-t1-2", state="succeeded", head=head, summary="It is right as it is.")
    save_work(job.root, work)
    assert "came back unchanged" in job.approve().context and job.merge().status == "merged"


def test_the_last_answer_about_a_commit_decides_although_the_clock_was_set_back(job, monkeypatch):
    job.reviewed()
    job.approve("Maybe")
    monkeypatch.setattr(questions, "utc_time", lambda: "2001-01-01T00:00:00Z")
    questions.answer(job.root, job.merge().case, "No. Rename the file.")
    assert [job.merge().status, job.merge().status] == ["rework", "rework"]


def test_a_later_rejection_of_the_same_commit_stands(job):
    job.reviewed()
    job.approve()
    job.accept("It leaks.")
    save_work(job.root, job.work.failed("reviewer-t1-2", "It leaks.", "report"))
    assert "rejected" in job.missing()["review"]


def test_with_no_reviewer_a_person_merges(job):
    job.reviewed()
    save_work(job.root, replace(job.work, roles=("worker",), assignments=job.work.assignments[:1]))
    assert "no reviewer" in job.merge().message and job.row.facts["stage"] == "unreviewed"


def test_changed_verify_commands_run_before_the_merge(job):
    job.reviewed()
    job.approve()
    job.configure(verify=[["sh", "-c", "echo too slow; test ! -e work.txt"]])
    assert job.merge().status == "rework" and "too slow" in job.work.upcoming.reason
    job.configure(verify=[["test", "-s", "work.txt"]])
    assert job.merge().status == "merged" and not job.work.upcoming


@pytest.mark.parametrize("kind", ["edited", "staged", "untracked", "ignored"])
def test_a_merge_never_overwrites_uncommitted_work(job, kind):
    name = "README.md" if kind in ("edited", "staged") else "notes.txt"
    job.reviewed(name)
    job.approve()
    job.world.git(job.root, "config", "merge.autoStash", "true")
    mine, before = write(job.root / name, "Mine.\n"), main(job)
    write(job.root / ".git/info/exclude", name if kind == "ignored" else "")
    if kind == "staged":
        job.world.git(job.root, "add", name)
    assert name in job.cli("merge", code=1)["message"]
    assert (mine.read_text(), main(job)) == ("Mine.\n", before)
    (need,) = job.world.json("status", cwd=job.root, code=None)["needs"]
    assert (need["kind"], need["command"]) == ("shipping_held", "overseer merge --task t1") and name in need["summary"]

    mine.unlink()
    job.world.git(job.root, "reset", "-q", "--hard")
    assert job.merge().status == "merged" and job.row.facts["stage"] == "merged"


@pytest.mark.parametrize(("method", "parents"), [("merge", 2), ("squash", 1)])
def test_edits_that_the_merge_does_not_touch_stay(job, method, parents):
    job.configure(method=method).reviewed("work.txt", "New.\n")
    flow.commit(job.world, job.root, "other.txt")
    write(job.root / "README.md", "Staged.\n")
    job.world.git(job.root, "add", "README.md")
    write(job.root / "other.txt", "Edited.\n")
    before = job.world.git(job.root, "status", "--short")
    job.approve()
    assert job.merge().commit == main(job)
    assert len(job.world.git(job.root, "rev-parse", "main^@").split()) == parents
    assert (job.root / "work.txt").read_text() == "New.\n" and job.world.git(job.root, "status", "--short") == before


@pytest.mark.parametrize("command", ["merge"])
def test_a_checkout_that_a_full_disk_cut_short_is_finished_by_the_next_try(job, world, command):
    job.configure(steps=[{"name": "release", "command": ["true"]}])
    job.commit("README.md", "Small enough to be written whole.\n")
    for folder, name in ((job.folder, "big.txt"), (job.root, "bigger.txt")):
        flow.commit(world, folder, name, "word\n" * 9000)
    job.accept(), job.approve()
    real, git = (world.bin / "git").resolve(), world.bin / "git"
    git.unlink()
    git.write_text(f'#!/bin/sh\n[ "$1" != {command} ] || {{ trap "" XFSZ; ulimit -f 8; }}\nexec {real} "$@"\n')
    git.chmod(0o755)
    with pytest.raises(OverseerError, match="unable to write file"):
        job.merge(), job.ship()
    git.write_text(f'#!/bin/sh\nexec {real} "$@"\n')
    assert (job.merge().status, job.ship().status) == ("merged", "done")
    for folder in (job.root, job.work.ship_checkout):
        assert not world.git(folder, "diff", "--name-only", "main", "--", "big*", "*.md")


def test_a_base_that_is_not_checked_out_moves_alone(job):
    job.world.git(job.root, "switch", "-qc", "mine")
    assert job.merged() == main(job)
    assert job.world.git(job.root, "branch", "--show-current") == "mine" and not (job.root / "work.txt").exists()


def test_a_conflict_goes_back_to_a_worker_on_the_same_branch(job):
    job.reviewed("README.md")
    theirs = flow.commit(job.world, job.root, "README.md")
    for _ in range(2):
        sent = job.merge()
        assert (sent.status, sent.next, job.open_cases()) == ("rework", "overseer handoff --task t1", [])
    assert [each.state for each in job.work.assignments].count("planned") == 2
    assert "README.md" in job.work.upcoming.reason and f"git merge {theirs}" in job.work.upcoming.reason
    assert job.cli("handoff")["branch"] == job.branch
    assert "is at work" in job.missing()["worktree"]


@pytest.mark.parametrize("how", ["--no-ff", "--squash"])
def test_a_merge_by_hand_is_recorded_as_such_and_ships(job, how):
    job.reviewed()
    job.merge()
    job.world.git(job.root, "merge", "-q", "--no-commit", how, job.branch)
    job.world.git(job.root, "commit", "-qm", "Mine")
    assert "The gate was not passed: approval" in job.merge().message and not job.open_cases()
    assert job.ship().status == "done"
    chain = job.record()
    assert chain["merge"]["by_hand"] and chain["approval"]["status"] == "missing"


def test_a_branch_with_no_commit_is_not_taken_for_merged(job):
    assert job.merge().status == "blocked" and not job.work.shipment.merged


def test_a_coworker_may_not_ship(job):
    job.reviewed()
    with as_seat(job.root, "worker-t1-1"):
        for act in (job.publish, job.merge, job.ship):
            with pytest.raises(OverseerError, match="a coworker may not"):
                act()


@pytest.mark.slow
def test_a_merge_killed_at_any_step_merges_once(world):
    root = world.repo("api")
    for step in count(1):
        job = Job(world, root, f"t{step}").configure(verify=[], method="squash")
        job.reviewed(f"{step}.txt")
        before = flow.commit(world, root, f"other{step}.txt")
        job.approve()
        killed = flow.killed_at(world, step, "merge", "--task", job.task, cwd=root)
        assert job.merge().commit == main(job) and not job.work.shipment.merged.by_hand
        assert world.git(root, "rev-parse", "main^@") == before and not job.open_cases()
        if not killed:
            break
    assert step > 6


@pytest.mark.parametrize(
    ("ship", "words"),
    [
        ({"approval": "forge"}, "needs a forge"),
        ({"server": "None", "require_checks": True}, "needs a forge"),
        ({"steps": [{"name": "a", "command": ["x"]}] * 2}, "steps are named 'a'"),
        ({"steps": [{"name": "a", "command": ["x"], "secrets": "X"}]}, "Did you mean 'secret'"),
        ({"server": "wrok"}, "no server 'wrok'"),
        ({"server": "github", "repo": "a/b"}, "git remote origin"),
    ],
)
def test_bad_settings_name_their_line(job, ship, words):
    with pytest.raises(OverseerError, match=rf"config.yml:\d+: .*{words}"):
        job.configure(**ship).merge()


def test_a_dependant_starts_on_what_was_merged_here_although_the_remote_has_moved_on(job, world):
    world.git(world.folder, "clone", "-q", job.root, upstream := world.folder / "upstream")
    world.git(job.root, "remote", "add", "origin", upstream)
    job.commit()
    head = job.accept()
    world.run("hitl", "answer", world.json("merge", "--task", "t1", cwd=job.root, code=1)["case"], "yes", cwd=job.root)
    for command in ("merge", "ship"):
        world.run(command, "--task", "t1", cwd=job.root)
    flow.commit(world, upstream, "theirs.txt")
    write_task(job.root, "t2", dependencies=["t1"])
    tree = world.json("work-on", "--task", "t2", cwd=job.root)["worktree"]
    assert world.git(tree, "rev-parse", "HEAD") == head


def test_a_squash_is_pruned_although_the_branch_once_held_a_version_that_the_base_never_had(world):
    root = world.repo("api")
    job = Job(world, root).configure(method="squash")
    job.commit("CHANGES", "dropped in a conflict\n")
    flow.commit(world, root, "CHANGES", "one\n")
    world.git(job.folder, "merge", "-q", "--no-edit", "-X", "theirs", "main")
    job.reviewed()
    job.approve()
    flow.commit(world, root, "CHANGES", "one\ntwo\n")
    assert (job.merge().status, job.ship().status) == ("merged", "done")

    squash = world.git(root, "rev-parse", "main")
    world.git(root, "reset", "-q", "--keep", "main~")
    assert list(kept_for(root)) == ["unlanded"]
    world.git(root, "reset", "-q", "--keep", squash)
    assert kept_for(root) == {} and not job.folder.exists()
