"""A subscription's limit is a wait, and the profile of a launch follows from limits and failures."""

import time
from dataclasses import replace

import pytest

from lab.errors import OverseerError
from lab.lifecycle.choosing import choose
from lab.runs.state import read_state
from lab.settings import load_settings
from lab.usage import Limit, clock, limits
from lab.work import load_work
from observe.ledger.holds import at_limit
from tests.support import autopilot as auto
from tests.support.agents import state
from tests.support.autopilot import await_end, await_phase, heard, needs, project, script, seats
from tests.support.spending import meet_limit
from tests.support.usage import append, past_run
from tests.support.world import wait_until

PLAIN = {"harness": "coworker"}


def casting(fast=None, **worker):
    profiles = {"overseer-default": PLAIN, "fast": PLAIN | (fast or {}), "other": PLAIN, "strong": PLAIN}
    return {"profiles": profiles, "roles": {"worker": {"profile": "fast", **worker}}}


def profiles(root, task):
    return [each.profile for each in load_work(root, task).assignments]


@pytest.mark.slow
def test_a_limit_holds_its_profile_across_the_lab_and_new_launches_fall_back(world):
    api = project(world, "t1", sections=casting(retry_profile="strong"), max_attempts=1)
    web = project(world, "t2", name="web", sections=casting())
    doc = project(world, "t3", name="doc", sections=casting({"fallback": "other"}))
    lab = world.lab("api", "web", "doc")
    script(world, "worker-t1-1", meet_limit(7200))
    script(world, "worker-t1-1.next", "usual")
    world.run("run", "t1", cwd=lab)
    await_phase(api, "t1", "working", "time")
    until = clock(state(api, "worker-t1-1").error.retry_at, time.time())
    wait_until(lambda: limits.standing(lab, time.time()))

    world.run("run", "t2", "t3", cwd=lab)
    assert await_end(doc, "t3") == ["done"] and profiles(doc, "t3")[0] == "other"
    assert f"waits until {until}" in await_phase(web, "t2", "queued", "time").reason
    assert world.run("status", cwd=lab).stdout.count(f", waits until {until}") == 2
    assert needs(world, lab) == [] and len(heard(world, "worker-t1-1")) == 1

    world.run("eyes", "resume", cwd=lab)
    assert await_end(api, "t1") == await_end(web, "t2") == ["done"]
    assert seats(api, "t1") == ["worker-t1-1", "reviewer-t1-1"] and profiles(web, "t2")[0] == "fast"


@pytest.mark.slow
def test_the_turn_goes_on_once_the_limit_has_ended(world):
    root = project(world, "t1", max_attempts=1)
    script(world, "worker-t1-1", meet_limit(7))
    script(world, "worker-t1-1.next", "usual")
    world.run("work-on", "--task", "t1", cwd=root)
    ends = wait_until(lambda: state(root, "worker-t1-1").error).retry_at
    again = wait_until(lambda: state(root, "worker-t1-1").recent[1:], 60)
    assert [each.sent.kind for each in again] == ["carry-on"] and again[0].sent.at >= ends


def test_a_harness_that_goes_on_by_itself_is_left_to_do_so(world):
    run, ends = past_run(world.repo("api")), time.time() + 3600
    append(run, {"event": "error", "retry_at": ends, "resumes": True})
    limited = read_state(run)
    assert at_limit(run, limited, ends - 1).until == ends
    assert at_limit(run, limited, ends + 1).until == ends + limits.RESUME_SECONDS
    assert not at_limit(run, limited, ends + limits.RESUME_SECONDS)
    assert not at_limit(run, replace(limited, error=replace(limited.error, resumes=False)), ends + 1)


@pytest.mark.parametrize("retry_at", ["03:00", True, -5, 1000, 2 * 10**12, 10**400, None])
def test_a_time_that_is_past_or_absurd_is_no_limit(world, retry_at):
    run = past_run(world.repo("api"))
    append(run, {"event": "error", "retry": True, "retry_at": retry_at})
    assert read_state(run).error.retry and not limits.met_by(run, read_state(run))


@pytest.mark.slow
def test_the_worker_moves_up_after_a_failure_and_the_reviewer_who_found_it_does_not(world):
    sections = casting(retry_profile="strong")
    sections["roles"]["reviewer"] = sections["roles"]["worker"]
    root = project(world, "t1", sections=sections)
    script(world, "reviewer-t1-1", "report error 'It lacks a test.'")
    world.run("run", "t1", cwd=root)
    assert await_end(root, "t1") == ["done"]
    assert profiles(root, "t1") == ["fast", "fast", "strong", "fast"]


def test_fallbacks_are_followed_in_turn_and_a_circle_waits_for_its_first_end(world):
    sections = casting({"fallback": "other"}, retry_profile="strong", critical_profile="other")
    sections["profiles"]["other"] = PLAIN | {"fallback": "fast"}
    settings = load_settings(project(world, sections=sections))

    def chosen(critical="", failed=False, **ends):
        met = {(name, "coworker"): Limit(name, "coworker", until, 0) for name, until in ends.items()}
        choice = choose(settings, "worker", critical, failed, met)
        return choice.agent.name, choice.limit and choice.limit.until

    assert [chosen(), chosen(fast=9), chosen(fast=9, other=5)] == [("fast", None), ("other", None), ("fast", 5)]
    assert [chosen(failed=True), chosen(failed=True, strong=3)] == [("strong", None), ("strong", 3)]
    assert chosen("it is critical", failed=True) == ("other", None)


@pytest.mark.parametrize("sections", [casting({"fallback": "othr"}), casting(retry_profile="othr")])
def test_a_mistyped_profile_is_refused_before_it_is_needed(world, sections):
    with pytest.raises(OverseerError, match="unknown profile 'othr'"):
        choose(load_settings(world.repo("api", auto.settings(sections=sections))), "worker", "", False, {})
