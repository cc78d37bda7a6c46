"""A project with one silent worker and 2,000 finished tasks, or 20,000, beside one with no history."""

import os
from contextlib import ExitStack
from typing import NamedTuple

from benchmarks._timing import compare, cpu_timed, idle_shares, sizes
from observe.status.eyes import read_status
from tests.support import autopilot
from tests.support.history import copy_finished, finish_one, watched_folders
from tests.support.world import OVERSEER, new_world, wait_until

FINISHED = 2000
SECTIONS = {"start": {"scope": "project"}, "eyes": {}}


class Project(NamedTuple):
    world: object
    root: object
    finished: int
    eyes: int

    def status(self):
        return cpu_timed(lambda: self.world.call(OVERSEER, "status", cwd=self.root))

    def kilobytes_a_task(self):
        """In blocks on the disk. The copies' logs are hard links, each of which is counted."""
        top = self.root / ".ace-local"
        paths = (f"{folder}/{name}" for folder, folders, files in os.walk(top) for name in (*folders, *files))
        return sum(os.lstat(path).st_blocks for path in paths) / 2 / self.finished


def project(world, finished):
    root = autopilot.project(world, approval="captain", sections=SECTIONS)
    if finished:
        finish_one(world, root)
        copy_finished(root, finished - 1)
        (root / ".ace-local/overseer/eyes/ledger.db").unlink()  # To the old one, the copies would be news.
        world.git(root, "add", ".ace-tasks")
        world.git(root, "commit", "-qm", "Keep the tasks")
    autopilot.write_task(root, "t1")
    autopilot.script(world, "worker-t1-1", "sleep 86400")
    world.run("status", cwd=root, code=None)  # This builds the index, once.
    eyes = world.json("start", cwd=root)["eyes"]["pid"]
    world.run("work-on", "--task", "t1", cwd=root)
    wait_until(lambda: read_status(root).observations, 600, every=1)
    return Project(world, root, finished, eyes)


def main():
    with ExitStack() as worlds:
        none, *others = (project(worlds.enter_context(new_world()), FINISHED * size) for size in (0, *sizes()))
        usual, *shares = idle_shares([each.eyes for each in (none, *others)])
        for each, share in zip(others, shares, strict=True):
            print(f"  {each.finished:,} finished tasks")
            print(f"  idle eyes: {share:.3%} of a core; no history: {usual:.3%}")
            print(f"    ratio {share / usual:.2f} (aim: 1.5 or less)")
            compare("CPU time of status", each.status, "no history", none.status, 2)
            print(f"  inotify watches: {watched_folders(each.eyes)}; no history: {watched_folders(none.eyes)}")
        for each in others:
            before = each.kilobytes_a_task()
            each.world.run("stop", "--all", "--yes", cwd=each.root)
            each.world.settings(each.root, autopilot.settings(sections=SECTIONS, keep_logs_days=0))
            each.world.run("prune", "--yes", cwd=each.root, code=None)
            after = each.kilobytes_a_task()
            print(f"  disk for each of {each.finished:,} tasks: {before:.0f} KB; {after:.0f} KB once its logs expire")
