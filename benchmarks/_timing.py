"""Timing two things in turn, so that the machine's load weighs on both alike."""

import os
import resource
import time
from contextlib import contextmanager
from statistics import median
from unittest import mock

import psutil

from tests.support.world import new_world

INTERVAL = 15
"""The default of `eyes.interval`."""


def timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def compare(title, ours, beside, theirs, aim, rounds=7):
    """`ours` and `theirs` each run once and return the seconds to count. The first round warms up."""
    times = [(ours(), theirs()) for _ in range(rounds + 1)][1:]
    mine, other = (median(column) for column in zip(*times, strict=True))
    print(f"  {title}: {mine * 1000:.0f} ms; {beside}: {other * 1000:.0f} ms")
    print(f"    ratio {mine / other:.2f} (aim: {aim} or less)")


def cpu_timed(action):
    """The CPU time of the processes that `action` runs and waits for, which other load changes little."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    action()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def cpu_of(pid):
    """The CPU time so far of a process and of the children that it has waited for. Linux has a clock for each pid."""
    return time.clock_gettime(~pid << 3 | 2) + sum(psutil.Process(pid).cpu_times()[2:4])


def sizes():
    """The multiples of the usual size to measure. SIZES=1 leaves out the slow tenfold."""
    return [int(size) for size in os.environ.get("SIZES", "1,10").split(",")]


def idle_shares(pids):
    """The share of a core that each of these idle eyes uses, all over the same seconds."""
    time.sleep(3 * INTERVAL + 3)  # The first checks after a change read everything again.
    seconds = float(os.environ.get("IDLE_SECONDS", 4 * INTERVAL))
    before = list(map(cpu_of, pids))
    time.sleep(seconds)
    return [(cpu_of(pid) - began) / seconds for pid, began in zip(pids, before, strict=True)]


@contextmanager
def own_world():
    """A world whose environment this process has too, so that code called here reads the same settings."""
    with new_world() as world, mock.patch.dict(os.environ, world.env, clear=True):
        yield world
