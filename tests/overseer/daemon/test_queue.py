"""The `queue` row, and the eyes following all that it depends on."""

import time

import pytest

from lab.work import load_work, save_work
from tests.support.agents import kill_agent, scripted
from tests.support.eyes import QUICK, await_wake, named
from tests.support.store import make_store_newer
from tests.support.trackers import look, rows, write_task
from tests.support.work import project, worked

EVENTS_ONLY = QUICK | {"interval": 30 * 86400}


def queue(root):
    return rows(root)["queue"]


def test_it_names_what_can_start_or_go_on_and_only_that_revises_it(world):
    root = project(world, "t1", "t2", max_attempts=1)
    write_task(root, "t3", dependencies=["t1"])
    before = queue(root)
    write_task(root, "t2", "# Reworded", priority="high")
    assert (queue(root).facts["ready"], queue(root).revision, before.open) == (["t2", "t1"], before.revision, False)

    worked(world, root, "t1")
    assert queue(root).summary == "1 task can start, 1 can be handed off"
    write_task(root, "t1", status="done")
    assert (queue(root).facts["ready"], queue(root).facts["handoffs"]) == (["t2", "t3"], [])

    world.settings(root, scripted(work={"dispatch": "ready"}))
    for number in range(58):
        write_task(root, f"more{number}")
    assert (queue(root).open, len(queue(root).facts["ready"]), queue(root).facts["count"]) == (True, 50, 60)


def test_a_store_that_cannot_be_read_makes_it_unknown(world):
    root = project(world, "t1")
    make_store_newer(root)
    health = look(root).health
    assert (health["tasks"]["status"], health["work"]["status"]) == ("degraded", "degraded")
    assert [need["kind"] for need in world.json("status", cwd=root, code=None)["needs"]] == ["degraded"]


def started_lab(world, eyes, **limits):
    """Two projects with a task each. Returns them with the lab, once web has heard of its task."""
    api, web = (project(world, "t1", name=name, sections={"eyes": eyes}) for name in ("api", "web"))
    lab = world.lab("api", "web", settings=scripted(eyes=eyes, work=limits))
    world.run("start", "--reconcile", cwd=lab)
    assert list(named(await_wake(world, 1, "web"))) == ["task:t1"]
    return lab, api, web


def test_file_events_alone_follow_the_labs_pause_limits_and_launches(world):
    lab, api, _ = started_lab(world, EVENTS_ONLY)
    world.run("pause", cwd=lab)
    assert "held: the lab is paused" in await_wake(world, 2, "web")
    world.run("resume", cwd=lab)
    assert "1 task can start" in await_wake(world, 3, "web")
    world.settings(lab, scripted(eyes=EVENTS_ONLY, work={"max_active": 1}))
    world.run("work-on", "--task", "t1", cwd=api)
    assert "held: the lab has no free slot" in await_wake(world, 4, "web")
    world.settings(lab, scripted(eyes=EVENTS_ONLY, work={"max_active": 2}))
    assert "1 task can start" in await_wake(world, 5, "web")


@pytest.mark.slow
def test_the_interval_finds_a_death_elsewhere_and_a_budget_that_reopens(world):
    lab, api, _ = started_lab(world, QUICK | {"interval": 1}, max_active=1)
    world.run("work-on", "--task", "t1", cwd=api)
    assert "no free slot" in await_wake(world, 2, "web")
    time.sleep(4)  # Until the sweeps trust web's folders.
    kill_agent(api, "worker-t1-1")
    assert "1 task can start" in await_wake(world, 3, "web")

    world.settings(lab, scripted(eyes=QUICK | {"interval": 1}, work={"max_launches_per_day": 1}))
    assert "spent its budget" in await_wake(world, 4, "web")
    save_work(api, load_work(api, "t1").with_assignment("worker-t1-1", reserved_at=time.time() - 86400 + 6))
    world.run("resume", cwd=lab)  # Any command that changes the lab's capacity has the row read again.
    assert "1 task can start" in await_wake(world, 5, "web")
