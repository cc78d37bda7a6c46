"""Merge queues, trains and linear histories on the two stand-ins, driven by commands with the eyes off."""

import os
from types import SimpleNamespace

import pytest

from lab.work import load_work
from tests.support import autopilot
from tests.support.autopilot import script, seats, standing
from tests.support.loopback import Response
from tests.support.shipping_forges import GitHubSite, GitLabSite
from tests.support.world import wait_until


def hand_over(site, ship=None):
    site.configure("t1")
    eyes = {"remote_interval": 1, "enabled": False}
    site.world.settings(site.root, autopilot.settings(ship={"server": "work", **(ship or {})}, eyes=eyes))
    os.environ["FORGE_TOKEN"] = site.world.env["FORGE_TOKEN"]
    site.world.run("run", "t1", cwd=site.root)


def advance_until(site, words):
    def reached():
        site.world.run("advance", cwd=site.root, code=None)
        return words in standing(site.root, "t1").reason

    try:
        wait_until(reached, 60, every=0.3)
    except AssertionError:
        raise AssertionError(site.world.run("why", "t1", cwd=site.root).stdout) from None


def stop(site, *options, code=0):
    report = site.world.json("stop", "--all", "--yes", *options, cwd=site.root, code=code)
    return [each["status"] for each in report["merge_queues"]]


@pytest.fixture(params=["github", "gitlab"])
def queued(request, world):
    """A site whose task is in the forge's queue. `waiting` has the words for that."""
    if request.param == "github":
        site = GitHubSite(world, request.getfixturevalue("github"))
        site.repo.queue, site.waiting = True, "in the forge's merge queue"
        hand_over(site)
    else:
        site = GitLabSite(world, request.getfixturevalue("gitlab"))
        site.repo.settings |= {"merge_trains_enabled": True, "only_allow_merge_if_pipeline_succeeds": True}
        site.waiting = "the merge train"
        hand_over(site)
        advance_until(site, "its pipeline must pass")
        site.pull.merged_pipeline("success")
    advance_until(site, site.waiting)
    return site


def is_dequeue(request):
    return "cancel_merge" in request.path or b"dequeuePullRequest" in request.body


def test_stop_all_leaves_the_queue_and_advance_joins_it_again_unless_a_person_took_it_out(queued):
    site = queued
    assert stop(site, "--dry-run") == ["dry_run"] and site.pull.queued
    assert stop(site) == ["withdrawn"] and not site.pull.queued
    advance_until(site, site.waiting)
    if site.kind == "gitlab":  # The train's pipeline was cancelled, so an auto-merge waits for a new one.
        assert site.pull.auto_merge
        assert stop(site) == ["withdrawn"] and not site.pull.queued
        site.pull.pipeline["status"] = "success"
        advance_until(site, "on the merge train")
    assert site.pull.queued

    site.pull.leave_queue("MANUAL")
    assert stop(site) == []
    advance_until(site, "someone took it out of the merge queue")
    assert not site.pull.queued
    site.world.run("run", "t1", cwd=site.root)
    advance_until(site, site.waiting)
    site.pull.merge()
    assert stop(site) == ["merged"]
    advance_until(site, "every step has passed")
    assert len(seats(site.root, "t1")) == 2 and not load_work(site.root, "t1").shipment.merged.by_hand


def test_stop_all_says_what_it_could_not_take_out_and_a_lost_reply_is_no_veto(queued):
    site, outage = queued, SimpleNamespace(begun=False)

    def down_once_it_has_left(request):
        if is_dequeue(request):
            site.pull.leave_queue("MANUAL")
            outage.begun = True
        return Response({"message": "Down"}, 503) if outage.begun else None

    site.server.interfere = lambda request: Response({"message": "Not now"}, 403) if is_dequeue(request) else None
    said = site.world.run("stop", "--all", "--yes", cwd=site.root, code=1).stdout
    assert f"({site.pull.url}) may still be merged" in said and "Not now" in said and site.pull.queued

    site.server.interfere = down_once_it_has_left
    assert stop(site, code=1) == ["blocked"]
    site.server.interfere = lambda request: None
    advance_until(site, site.waiting)
    assert site.pull.queued and len(seats(site.root, "t1")) == 2


@pytest.mark.parametrize("queued", ["gitlab"], indirect=True)
def test_a_train_that_is_merging_cannot_be_left_and_its_own_reason_reaches_the_worker(queued):
    site = queued
    site.pull.merging = True
    assert stop(site, code=1) == ["blocked"]
    site.pull.merging = False
    site.pull.leave_queue("it conflicts with !7")
    wait_until(lambda: site.world.run("advance", cwd=site.root) and autopilot.heard(site.world, "worker-t1-2"), 60)
    assert "threw it out: it conflicts with !7." in autopilot.heard(site.world, "worker-t1-2")[0]


def test_stop_all_takes_out_what_was_enqueued_with_a_lost_reply(world, github):
    def lose_the_reply(request):
        if b"enqueuePullRequest" in request.body:
            site.pull.queued = True
        return Response({"message": "Down"}, 503) if site.repo.pulls and site.pull.queued else None

    site = GitHubSite(world, github)
    site.repo.queue, github.interfere = True, lose_the_reply
    hand_over(site)
    advance_until(site, "Down")
    github.interfere = lambda request: None
    assert stop(site) == ["withdrawn"] and not site.pull.queued


@pytest.mark.parametrize(
    ("ship", "conflict", "landed"),
    [({"method": "rebase"}, False, ["Ann: Second", "Ann: First"]), ({}, True, ["forge@example.test: Task t1 (t1)"])],
    ids=["rebased", "squashed after a conflict"],
)
def test_no_merge_commit_lands_on_a_fast_forward_only_base(world, gitlab, ship, conflict, landed):
    site = GitLabSite(world, gitlab)
    site.repo.settings["merge_method"], site.repo.approvals = "ff", 1
    commit = "echo {0} > {0}.txt && git add {0}.txt && GIT_AUTHOR_NAME=Ann git commit -qm {0}"
    script(world, "worker-t1-1", f"{commit.format('First')} && {commit.format('Second')} && report")
    script(world, "worker-t1-2", "git merge -q --no-edit -X ours origin/main && report")
    hand_over(site, ship)
    advance_until(site, "an approval is required")
    base = site.move_base("First.txt" if conflict else "theirs.txt")
    site.pull.review("bob")
    advance_until(site, "every step has passed")
    assert site.repo.bare.git("log", "--format=%an: %s", f"{base}..main").splitlines() == landed
    assert len(seats(site.root, "t1")) == (4 if conflict else 2) and load_work(site.root, "t1").pruned
