"""Work that is not over is not merged, and a gate that stays shut is shown to the Captain."""

from dataclasses import replace

import pytest

from lab import runs
from lab.agents.ending import end_seat
from lab.errors import OverseerError
from lab.work import Assignment, save_work
from tests.support import work as flow
from tests.support.shipping import Job
from tests.support.world import write


@pytest.fixture
def job(world):
    return Job(world, world.repo("api")).configure()


def needs(job):
    return [(need["kind"], need["summary"]) for need in job.world.json("status", cwd=job.root, code=None)["needs"]]


def test_a_rejection_that_waits_to_be_processed_shuts_the_gate_although_its_agent_is_gone(job, world):
    job.reviewed()
    job.approve()
    seat = job.cli("handoff", "--role", "reviewer", "--reason", "Look again")["assignment"]
    flow.report(world, job.root, "t1", "error", "It leaks.")
    with runs.hold_seat(job.root, seat):
        end_seat(job.root, seat)
    refused = job.merge()
    assert (refused.status, refused.next) == ("blocked", "overseer process-reports")


@pytest.mark.parametrize("state", ["planned", "failed", "succeeded"])
def test_a_role_after_the_reviewer_must_succeed_too(job, state):
    head = job.reviewed()
    job.approve()
    audit = Assignment("auditor-t1-1", "auditor", 1, "abcd", state, head=None if state == "planned" else head)
    save_work(
        job.root, replace(job.work, roles=(*job.work.roles, "auditor"), assignments=(*job.work.assignments, audit))
    )
    assert job.missing() == ({} if state == "succeeded" else {"review": f"the auditor has not succeeded on {head}"})


def test_a_worker_that_begins_again_from_the_base_has_merged_nothing(job, world):
    job.reviewed("README.md")
    flow.commit(world, job.root, "README.md")
    assert job.merge().status == "rework"
    job.cli("handoff")
    world.git(job.folder, "reset", "-q", "--hard", "main")
    assert job.merge().status == "blocked" and not job.work.shipment.merged


def test_a_complaint_that_rework_did_not_mend_is_held_for_the_captain(job, world):
    head = job.reviewed("README.md")
    flow.commit(world, job.root, "README.md")
    assert job.merge().status == "rework"
    work = job.work
    for role in work.roles:
        work = work.with_assignment(f"{role}-t1-2", state="succeeded", head=head, summary="Nothing to do.")
    save_work(job.root, work)
    assert job.merge(dry_run=True).status == "blocked" and not needs(job)
    assert "conflicts" in [each["name"] for each in job.cli("merge", code=1)["missing"]]
    ((kind, summary),) = needs(job)
    assert kind == "shipping_held" and "it conflicts with main" in summary


def test_an_approved_task_with_an_edited_worktree_is_held_until_that_is_mended(job, world):
    job.reviewed()
    job.approve()
    write(job.folder / "work.txt", "Trying something.\n")
    assert job.merge().status == "blocked"
    ((kind, summary),) = needs(job)
    assert kind == "shipping_held" and "work.txt" in summary
    world.git(job.folder, "restore", "work.txt")
    assert job.merge().status == "merged" and not needs(job)


def test_what_held_a_task_before_its_rework_does_not_hold_it_afterwards(job, world):
    job.reviewed("notes.txt")
    job.approve()
    write(job.root / "notes.txt", "Mine.\n")
    with pytest.raises(OverseerError, match=r"notes\.txt"):
        job.merge()
    job.cli("handoff", "--role", "worker", "--reason", "Use another name")
    world.git(job.folder, "mv", "notes.txt", "other.txt")
    job.reviewed()
    assert job.row.facts["stage"] == "reviewed"


def test_a_roles_token_is_kept_out_of_its_report(job, world):
    job.reviewed()
    seat = job.cli("handoff", "--role", "worker", "--reason", "More")["assignment"]
    env = flow.as_seat(job.root, seat) | {"OVERSEER_FORGE_TOKEN": "0123456789abcdef"}
    world.run("report", "--result", "error", "--summary", "0123456789abcdef was refused", cwd=job.folder, env=env)
    (outcome,) = world.json("process-reports", cwd=job.root, code=None)["reports"]
    assert outcome["summary"] == "$OVERSEER_FORGE_TOKEN was refused"
