"""The eyes' part in the autopilot, with a shell script in the place of `overseer advance`."""

import math
import subprocess
import time

import anyio
import pytest

from observe.ledger.pending import pending_rows
from observe.ledger.records import make_eyes_dir
from observe.reading import Reading
from observe.rows import make_row
from observe.sources import SOURCES
from observe.sources._local import LocalSource
from overseer.daemon import advancing, children
from tests.support.desk import Desk, row
from tests.support.serving import serving, until

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def root(world):
    return world.repo("api", {"eyes": {"interval": 30 * 86400}})


def in_place_of_the_child(monkeypatch, script):
    def start(args, root, stdin, output):
        child = subprocess.Popen(["/bin/sh", "-c", script, *args], cwd=root, stdin=stdin, stdout=output, stderr=output)
        return child.pid, child.wait

    monkeypatch.setattr(children, "_start", start)


def offer(monkeypatch, look, script="true"):
    monkeypatch.setitem(SOURCES, "things", lambda root, settings: [LocalSource("things", look, list)])
    in_place_of_the_child(monkeypatch, script)


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


async def test_each_due_step_gets_one_child_and_a_later_one_waits_for_its_time(root, monkeypatch):
    later = math.inf

    def look():
        nonlocal later
        done = len(lines(root / "steps"))
        if done == 2:
            later = min(later, time.time() + 1)
        return Reading([row("steps", done)], advance_at=[0, 0, later, math.inf][done])

    offer(monkeypatch, look, 'echo "$0" >> steps')
    async with serving(root) as (served, _):
        await until(lambda: [each for each in pending_rows(root) if each.summary == "3"])
        assert lines(root / "steps") == ["advance"] * 3
        assert (root / "steps").stat().st_mtime >= later - 0.02
        assert not served.errors


@pytest.mark.parametrize("ending, cause", [("echo No room >&2; exit 1", "failing: No room"), ("true", "undone")])
async def test_a_child_that_does_not_help_is_slowed_and_shown(root, monkeypatch, ending, cause):
    monkeypatch.setattr(advancing, "RETRIES", advancing.doubling(0.1, 60))
    offer(monkeypatch, lambda: Reading(advance_at=math.inf if lines(root / "over") else 0), f"echo >> tries; {ending}")
    began = time.monotonic()
    async with serving(root) as (served, _):
        assert cause in await until(lambda: served.errors.get("advance"))
        assert len(lines(root / "tries")) <= 1 + math.log2(1 + (time.monotonic() - began) / 0.1)
        (root / "over").write_text("yes")
        served.read_again()
        await until(lambda: not served.errors)


async def test_roots_queue_for_the_labs_slots(world, monkeypatch):
    script = "echo in >> ../order; sleep 0.1; echo out >> ../order"
    in_place_of_the_child(monkeypatch, script)
    slots = anyio.Semaphore(1)
    async with anyio.create_task_group() as group:
        for name in "abc":
            (world.folder / name).mkdir()
            make_eyes_dir(world.folder / name)
            advancer = advancing.Advancer(world.folder / name, slots, list, print)
            advancer.note("things", Reading(advance_at=0), time.monotonic())
            group.start_soon(advancer.run)
        await until(lambda: len(lines(world.folder / "order")) == 6)
        group.cancel_scope.cancel()
    assert lines(world.folder / "order") == ["in", "out"] * 3


@pytest.mark.slow
async def test_a_reading_is_renewed_when_it_expires_and_one_that_is_always_expired_is_not(root, monkeypatch):
    reads, expiry = [], time.time() + 3

    def look():
        reads.append(time.time())
        return Reading(holds_until=expiry if reads[-1] < expiry else 0, keeps_eyes=True)

    offer(monkeypatch, look)
    async with serving(root) as (served, _):
        await until(lambda: reads[-1] >= expiry)
        await anyio.sleep(1)
        settled = len(reads)
        await anyio.sleep(1.5)
        assert len(reads) == settled
        assert served.keeps_eyes


def test_a_routine_row_and_its_end_are_no_news_to_the_overseer(tmp_path):
    def step(value, routine):
        return make_row("step", "things", value, {"value": value}, open=True, routine=routine)

    desk = Desk(tmp_path).launch()
    assert step("a", True).revision == step("a", False).revision
    for rows in ([step("a", True)], [step("b", True)], []):
        desk.see(*rows)
        assert (desk.pending(), desk.wake()) == ({}, None)
    desk.see(step("c", True))
    for rows in ([step("stuck", False)], []):
        desk.see(*rows)
        assert "step" in desk.wake()


def test_a_routine_case_still_wakes_the_coworker_that_asked(tmp_path):
    desk = Desk(tmp_path, "t1-worker-1").launch()
    desk.see()
    desk.see(make_row("hitl:q", "things", "answered", {"asked_by": desk.seat, "answer": "A"}, routine=True))
    assert "hitl:q" in desk.wake()
