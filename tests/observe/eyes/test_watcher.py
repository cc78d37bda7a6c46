"""The watcher on macOS, where FSEvents takes whole trees but only a few of them. The platform is faked."""

import resource
import threading
import time

import anyio
import pytest
import watchfiles

from observe.eyes import watcher
from observe.eyes.folders import locate
from observe.eyes.trigger import Trigger
from observe.reading import Watch
from tests.support.serving import until
from tests.support.world import write


@pytest.mark.parametrize(
    "limit, tops",
    [(3, {"/c/api/x", "/c/api/y", "/c/web"}), (2, {"/c/api", "/c/web"}), (1, {"/c"})],
)
def test_folders_are_covered_by_as_few_trees_as_allowed(limit, tops):
    assert watcher.covering_trees(["/c/api/x", "/c/api/x/deep", "/c/api/y", "/c/web"], limit) == tops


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
    monkeypatch.setattr(watcher, "_WATCHES_TREES", True)
    monkeypatch.setattr(watcher, "allow_open_files", lambda count: None)
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (256, 256))
    projects = [tmp_path.resolve() / f"p{number}" for number in range(50)]
    files = [[write(project / name / "a/file", "") for name in ("tasks", "cases")] for project in projects]

    async def serve():
        shared, events = watcher.Watcher(), [Trigger() for _ in projects]
        async with anyio.create_task_group() as group:
            group.start_soon(shared.run)
            for number, (event, own) in enumerate(zip(events, files, strict=True)):
                shared.listen(event, locate(Watch(file.parents[1]) for file in own), time.time() + 1)
                if number in (3, 9, 49):  # Each replaces the stream, which overlaps the one before.
                    await until(lambda own=own, event=event: write(own[0], "changed") and event.is_set())
            group.cancel_scope.cancel()
        assert not events[20].is_set()

    anyio.run(serve)
    assert 0 < max(most) <= 256 // 12
