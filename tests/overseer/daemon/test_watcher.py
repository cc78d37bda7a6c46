"""File events: real inotify on Linux, and the few whole trees that FSEvents takes on macOS, which is faked."""

import os
import resource
import shutil
import sys
import threading
import time
from pathlib import Path

import anyio
import pytest
import watchfiles

from observe.reading import Watch
from observe.watch import fsevents, watcher
from observe.watch.folders import locate
from observe.watch.trigger import Trigger
from tests.support.history import watched_inodes
from tests.support.serving import until
from tests.support.world import write


@pytest.mark.parametrize(
    "limit, tops",
    [(3, {"/c/api/x", "/c/api/y", "/c/web"}), (2, {"/c/api", "/c/web"}), (1, {"/c"})],
)
def test_folders_are_covered_by_as_few_trees_as_allowed(limit, tops):
    assert fsevents.covering_trees(["/c/api/x", "/c/api/x/deep", "/c/api/y", "/c/web"], limit) == tops


def test_fifty_projects_stay_within_the_paths_that_256_open_files_allow(tmp_path, monkeypatch):
    watch, lock, live, most = watchfiles.watch, threading.Lock(), [], [0]

    def counted(*folders, **options):
        with lock:
            live.append(len(folders))
            most.append(sum(live))
        try:
            yield from watch(*folders, **options)
        finally:
            with lock:
                live.remove(len(folders))

    monkeypatch.setattr(watchfiles, "watch", counted)
    monkeypatch.setattr(watcher, "_Watches", fsevents.TreeWatches)
    monkeypatch.setattr(fsevents, "allow_open_files", lambda count: None)
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (256, 256))
    projects = [tmp_path.resolve() / f"p{number}" for number in range(50)]
    files = [[write(project / name / "a/file", "") for name in ("tasks", "cases")] for project in projects]

    async def serve():
        shared, events = watcher.Watcher(), [Trigger() for _ in projects]
        async with anyio.create_task_group() as group:
            group.start_soon(shared.run)
            for number, (event, own) in enumerate(zip(events, files, strict=True)):
                shared.listen(event.set, locate(Watch(file.parents[1]) for file in own), time.time() + 1)
                if number in (3, 9, 49):  # Each replaces the stream, which overlaps the one before.
                    await until(lambda own=own, event=event: write(own[0], "changed") and event.is_set())
            group.cancel_scope.cancel()
        assert not events[20].is_set()

    anyio.run(serve)
    assert 0 < max(most) <= 256 // 12


def renamed(top):
    top.rename(top.with_name("old"))
    write(top / "a/file", "")


def deleted(top):
    shutil.rmtree(top)
    write(top / "a/file", "")


def replaced_during_an_overflow(top):
    with (top / "one").open("wb", 0) as one, (top / "two").open("wb", 0) as two:
        for _ in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) // 2 + 1):
            one.write(b"x")
            two.write(b"x")
    renamed(top)


@pytest.mark.skipif(sys.platform != "linux", reason="inotify is Linux's")
@pytest.mark.parametrize("replace", [renamed, deleted, replaced_during_an_overflow])
def test_a_folder_that_is_replaced_is_watched_again_and_no_watch_is_left_behind(tmp_path, replace):
    file = write(tmp_path.resolve() / "tasks/a/file", "")
    top = file.parents[1]

    def watched():
        inodes = watched_inodes(os.getpid())
        return {folder for folder in tmp_path.resolve().rglob("*") if folder.stat().st_ino in inodes}

    async def serve():
        shared, event = watcher.Watcher(), Trigger()
        async with anyio.create_task_group() as group:
            group.start_soon(shared.run)
            shared.listen(event.set, locate([Watch(top)]), time.time() + 3600)  # Only an event can set it.
            await until(lambda: watched() == {top, file.parent})
            replace(top)
            await until(event.is_set)
            while event.is_set():
                await event.wait()
                await anyio.sleep(0.5)
            await until(lambda: watched() == {top, file.parent})
            write(file, "changed")
            await until(event.is_set)
            shared.forget(event.set)
            await until(lambda: not watched())
            group.cancel_scope.cancel()

    anyio.run(serve)
