"""What the sandbox adds to the CPU time of a clean task, from `run` to its prune."""

import psutil

from benchmarks._timing import compare
from tests.support.autopilot import await_end, project
from tests.support.world import new_world

TASKS = ("t1", "t2", "t3")


def busy():
    """The whole machine's CPU time so far, since the eyes and the agents are nobody's children."""
    times = psutil.cpu_times()
    return times.user + times.nice + times.system


def cpu_for_a_task(**sandbox):
    with new_world() as world:
        world.confine(**world.sandbox | sandbox)
        root = project(world, *TASKS)
        began = busy()
        for task in TASKS:
            world.run("run", task, cwd=root)
            assert await_end(root, task) == ["done"]
        return (busy() - began) / len(TASKS)


def main():
    compare("a clean task", cpu_for_a_task, "with `mode: off`", lambda: cpu_for_a_task(mode="off"), 1.1, rounds=5)
