"""`routines:` begins each at its time, and a missed time once."""

import math
import time
from datetime import datetime

import pytest

from lab import membership
from lab.errors import OverseerError
from lab.settings import load_settings
from lab.work import schedule
from lab.work.errands import all_errands
from overseer.autopilot.advancing import advance
from tests.support import autopilot as auto
from tests.support.autopilot import await_end, project
from tests.support.scouting import scripts
from tests.support.world import wait_until

DAY = 86400


@pytest.fixture
def berlin(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


def at(text):
    return datetime.fromisoformat(text).timestamp()


def with_routines(world, root, text):
    world.settings(root, f"routines: {text}\n")
    return load_settings(root)


def test_a_new_time_counts_from_now_and_many_missed_ones_are_due_once(world, berlin):
    root, now = world.repo("api"), at("2026-06-01 12:00")
    assert schedule.due_at(load_settings(root), now) == math.inf
    settings = with_routines(world, root, "{scout: 02:00, learn: 'OFF'}")
    assert (schedule.due_at(settings, now), schedule.due_routines(settings, now)) == (0, [])
    schedule.note_schedule(settings, now)
    assert schedule.due_at(settings, now) == at("2026-06-02 02:00")

    now += 9 * DAY
    assert schedule.due_routines(settings, now) == ["scout"]
    schedule.note_schedule(settings, now, begun="scout")
    assert schedule.due_at(settings, now) == at("2026-06-11 02:00")
    assert schedule.due_routines(with_routines(world, root, "{scout: 1pm}"), now + 7200) == []
    with pytest.raises(OverseerError, match="a time of day"):
        with_routines(world, root, "{scout: nightly}")


@pytest.mark.parametrize("first", ["2026-03-27 12:00", "2026-10-23 12:00"])
def test_a_time_that_the_clock_skips_or_shows_twice_comes_once_that_day(berlin, first):
    moments = [at(first)]
    for _ in range(4):
        moments.append(schedule.next_time("02:30", moments[-1] + 60))
    day = datetime.fromisoformat(first).day
    assert [datetime.fromtimestamp(each).day for each in moments] == list(range(day, day + 5))


def test_the_eyes_begin_a_labs_missed_routines_once_in_each_project_that_has_not_opted_out(world):
    later = time.strftime("%H:%M", time.localtime(time.time() + DAY / 2))
    api, web = project(world), project(world, name="web", sections={"routines": {"scout": "off"}})
    lab = world.lab("api", "web", settings=auto.lab_settings(sections={"routines": {"scout": later, "learn": later}}))
    scripts(world, [], [])
    schedule.note_schedule(load_settings(lab), time.time() - 5 * DAY)
    world.run("eyes", "start", cwd=lab)
    wait_until(lambda: all_errands(api), 120)
    await_end(api, "scout-1")
    assert advance(lab) == []
    assert ([each.task for each in all_errands(api)], all_errands(web)) == (["scout-1"], [])


def test_a_time_in_the_users_file_is_kept_by_the_lab_alone(world):
    lab, alone = world.lab("api"), world.repo("alone")
    world.settings(world.home, "routines: {scout: 02:00}\n")
    membership.adopt(lab, world.folder / "api", "api")
    kept = [schedule.scheduled(load_settings(root)) for root in (lab, world.folder / "api", alone)]
    assert kept == [{"scout": "02:00"}, {}, {"scout": "02:00"}]
