import threading

import anyio
import pytest

from lab.errors import OverseerError
from lab.system.git import GitTimeout
from observe.observation import observe_now, read_source
from observe.reading import Reading
from observe.sources import SOURCES
from observe.sources._local import LocalSource
from tests.support.trackers import look, write_task


@pytest.mark.parametrize(
    ("error", "kind"),
    [(OSError("no"), "io"), (OverseerError("no"), "io"), (GitTimeout("no"), "timeout"), (KeyError("no"), "malformed")],
)
def test_a_read_never_raises(error, kind):
    def fail():
        raise error

    [row] = anyio.run(read_source, LocalSource("a", fail, list)).rows
    assert (row.key, row.facts["class"], row.open) == ("source-health:a", kind, True)
    assert "no" in row.facts["error"]


def test_a_stuck_read_times_out_is_not_repeated_and_recovers():
    release, entered, looks = threading.Event(), threading.Event(), []

    def stuck():
        looks.append(1)
        entered.set()
        release.wait()
        return Reading()

    source = LocalSource("a", stuck, list, deadline=60)
    assert [anyio.run(read_source, source, 0.01).fault.kind for _ in range(3)] == ["timeout"] * 3
    assert entered.wait(30) and len(looks) == 1
    release.set()
    assert anyio.run(read_source, source) == Reading()


def test_sources_are_read_side_by_side(world, monkeypatch):
    meeting = threading.Barrier(2, timeout=30)

    def meet():
        meeting.wait()
        return Reading()

    monkeypatch.setitem(SOURCES, "pair", lambda *_: [LocalSource(name, meet, list, deadline=60) for name in "ab"])
    health = look(world.folder).health
    assert health["a"] == health["b"] == {"status": "ok"}


def test_without_an_event_loop_a_stuck_or_failing_source_spoils_no_other(world, monkeypatch):
    release = threading.Event()
    odd = [LocalSource("stuck", release.wait, list, deadline=0.05), LocalSource("failing", lambda: {}["no"], list)]
    monkeypatch.setitem(SOURCES, "odd", lambda *_: odd)
    write_task(world.folder, "a")
    try:
        rows = {row.key: row.facts.get("class") for row in observe_now(world.folder).rows}
    finally:
        release.set()
    assert rows == {
        "queue": None,
        "source-health:failing": "malformed",
        "source-health:stuck": "timeout",
        "task:a": None,
    }


def test_broken_settings_leave_the_local_sources(world):
    write_task(world.folder, "a")
    path = world.settings(world.folder, "eyes:\n  intervl: 3\n")
    seen = look(world.folder)
    assert [row.key for row in seen.rows] == ["source-health:settings", "task:a"]
    assert seen.health["settings"]["class"] == "config"
    assert seen.health["settings"]["error"].startswith(f"{path}:2: unknown key 'intervl'")


def test_sources_that_cannot_be_listed_degrade_alone(world, monkeypatch):
    def fail(*_):
        raise OverseerError("no")

    monkeypatch.setitem(SOURCES, "more", fail)
    assert [(row.key, row.facts.get("class")) for row in look(world.folder).rows] == [
        ("queue", None),
        ("source-health:more", "config"),
    ]
