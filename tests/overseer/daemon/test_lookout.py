"""One root's loop in the test's own process, where file events and sources can be made to fail."""

import errno
import os
import threading
from pathlib import Path

import anyio
import pytest

from observe.reading import Reading
from observe.sources import SOURCES, sessions
from observe.sources._local import LocalSource
from overseer.daemon import listing
from overseer.daemon import lookout as module
from overseer.eyes import readers
from tests.support.agents import scripted
from tests.support.desk import Desk, row
from tests.support.eyes import named
from tests.support.serving import serving, until
from tests.support.trackers import write_task
from tests.support.work import project
from tests.support.world import write

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def reads(monkeypatch):
    names, read_source = [], readers.read_source
    monkeypatch.setattr(readers, "read_source", lambda source: names.append(source.name) or read_source(source))
    return names


async def test_the_interval_alone_finds_an_edit_that_keeps_size_and_mtime(world, monkeypatch, reads):
    def no_watches(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(pytest.importorskip("asyncinotify").Inotify, "add_watch", no_watches)
    desk = Desk(world.repo("api", {"eyes": {"interval": 0.1, "settle": 0}})).launch()
    path = write_task(desk.root, "t1", "# One", status="done")
    async with serving(desk.root) as (lookout, watcher):
        assert "watch limit" in await until(lambda: watcher.error)
        await until(lambda: lookout.observations > len(reads) + 30)
        while True:  # Until the sweeps have come to trust what they see.
            before, goal = len(reads), lookout.observations + 3
            await until(lambda goal=goal: lookout.observations >= goal)
            if len(reads) == before:
                break
        was = path.stat()
        path.write_text(path.read_text().replace("One", "Two"))
        os.utime(path, ns=(was.st_atime_ns, was.st_mtime_ns))
        assert '"done: Two"' in await until(desk.take)


async def test_a_change_reads_only_its_source_and_waits_for_no_forge(world, monkeypatch, reads):
    class Forge:
        name, deadline, remote, read = "remote:slow", 3000, True, staticmethod(anyio.sleep_forever)

    forge = Forge()
    monkeypatch.setitem(SOURCES, "remote", lambda root, settings: [forge])
    desk = Desk(world.repo("api", {"eyes": {"interval": 30 * 86400}})).launch()
    write_task(desk.root, "t1", status="done")
    async with serving(desk.root):
        for status, derived in (("pending", ["queue"]), ("blocked", ["queue"]), ("draft", [])):
            reads.clear()
            write_task(desk.root, "t1", status=status)
            assert list(named(await until(desk.take))) == ["task:t1", *derived]
        assert set(reads) == {"tasks", "overseer-tasks"}


async def test_the_wake_after_a_lab_agents_turn_is_up_to_date_though_no_event_told_of_its_projects(world, monkeypatch):
    monkeypatch.setattr(sessions, "_watches", lambda lab: [])
    desk = Desk(world.lab("api", settings={"eyes": {"interval": 30 * 86400}})).launch()
    desk.signal("working")
    async with serving(desk.root):
        Desk(world.folder / "api").launch()
        desk.signal("idle")
        assert '"api: alive"' in await until(desk.take)


async def test_the_work_tree_is_not_watched(world, monkeypatch):
    inotify = pytest.importorskip("asyncinotify").Inotify
    asked, add = [], inotify.add_watch
    monkeypatch.setattr(inotify, "add_watch", lambda own, path, mask: asked.append(Path(path)) or add(own, path, mask))
    root = world.repo("api")
    world.git(root, "worktree", "add", "-q", world.folder / "tree")
    sources = [write(top / "src/main.py", "").parent for top in (root, world.folder / "tree")]
    task = write_task(root, "t1")
    async with serving(root):
        await until(lambda: task.parent in asked)
    assert not set(sources) & set(asked)


@pytest.mark.slow
async def test_a_job_that_is_killed_is_noticed_though_no_file_changes(world, monkeypatch):
    monkeypatch.setattr(module, "_TRUSTED_SWEEPS", 10**9)
    root = project(world, "t1", setup=[["sleep", "600"]])
    world.run("work-on", "--task", "t1", "--no-wait", cwd=root)
    world.settings(root, scripted(eyes={"interval": 0.1, "settle": 0}))
    desk = Desk(root).launch()
    async with serving(root):
        await until(desk.take)
        await anyio.sleep(3)  # Until the sweeps trust the folders.
        world.end()
        assert "worker of t1: setup failed" in await until(desk.take)


@pytest.mark.parametrize("mid_visit", [False, True])
async def test_a_wake_waits_for_a_read_that_is_under_way(world, monkeypatch, mid_visit):
    values, may_read, may_visit = ["old"], threading.Event(), threading.Event()
    source = LocalSource("things", lambda: may_read.wait() and Reading([row("thing", values[-1])]), list, 3000)
    monkeypatch.setitem(SOURCES, "things", lambda root, settings: [source])
    monkeypatch.setattr(readers, "PATIENCE", 3000)
    desk = Desk(world.repo("api", {"eyes": {"settle": 0}})).launch("working")
    may_read.set()
    async with serving(desk.root) as (lookout, _):
        if mid_visit:  # The sources have caught up, and the agent has yet to be looked at.
            entered, visit_all = threading.Event(), module.visit_all

            def held(*args):
                entered.set()
                may_visit.wait()
                return visit_all(*args)

            monkeypatch.setattr(module, "visit_all", held)
            desk.signal("working")
            await until(entered.is_set)
        may_read.clear()
        values.append("new")
        lookout.read_again("things")
        desk.signal("idle")
        may_visit.set()
        await anyio.sleep(1)
        may_read.set()
        assert '"new"' in await until(desk.take)


async def test_settings_caught_half_saved_are_not_the_last_good_ones(world, monkeypatch):
    root, list_sources = world.repo("api", {"eyes": {"mute": ["queue"]}}), listing.list_sources
    saving = threading.Event()

    def during_a_save(root):
        if not saving.is_set():
            return list_sources(root)
        saving.clear()
        world.settings(root, "")
        half_saved = list_sources(root)
        world.settings(root, "eyes: [")
        return half_saved

    monkeypatch.setattr(listing, "list_sources", during_a_save)
    desk = Desk(root).launch()
    async with serving(root) as (lookout, _):
        saving.set()
        write(root / ".ace/overseer/config.yml~", "")
        assert "source-health:settings" in await until(desk.take)
        assert list(lookout.config.mute) == ["queue"]
