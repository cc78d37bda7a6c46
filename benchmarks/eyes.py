"""The eyes over 50 projects, with the default settings: how soon they wake, how seldom, and what idling costs.

IDLE_SECONDS=600 shows that the cost stays flat.
"""

import os
import time
from statistics import quantiles

import psutil

from lab import runs
from lab.runs.messages import json_lines
from tests.support.agents import scripted
from tests.support.trackers import write_task
from tests.support.world import new_world, wait_until

PROJECTS, TASKS, POLL = 50, 10, 15


def sent(root):
    return json_lines(runs.latest(root).folder / "sent.jsonl")


def latency(root):
    before, began = len(sent(root)), time.time()
    write_task(root, "t0", status="pending")
    return wait_until(lambda: sent(root)[before:])[0]["at"] - began


def burst(root):
    before = len(sent(root))
    for number in range(200):
        write_task(root, f"t{number % TASKS}", f"# Edit {number}")
        time.sleep(0.005)
    time.sleep(5)
    return len(sent(root)) - before


def idle(eyes, roots):
    def used():
        return sum(eyes.cpu_times()[:4])  # With the git processes that it ran.

    time.sleep(2 * POLL + 3)  # The first checks after a change read everything again.
    seconds = float(os.environ.get("IDLE_SECONDS", 4 * POLL))
    messages, cpu, memory = sum(len(sent(root)) for root in roots), used(), eyes.memory_info().rss
    time.sleep(seconds)
    share, messages = (used() - cpu) / seconds, sum(len(sent(root)) for root in roots) - messages
    print(f"  idle for {seconds:g} s: {messages} messages (aim: 0), {share:.2%} of a core (aim: 0.5% or less)")
    print(f"    {memory / 1e6:.0f} MB before, {eyes.memory_info().rss / 1e6:.0f} MB after (aim: 120 or less, flat)")


def main():
    with new_world() as world:
        names = [f"p{number}" for number in range(PROJECTS)]
        lab, roots = world.lab(*names, settings=scripted(eyes={})), [world.folder / name for name in names]
        for root in roots:
            for number in range(TASKS):
                write_task(root, f"t{number}", status="done")
        eyes = psutil.Process(world.json("start", "--scope", "lab", cwd=lab)["eyes"]["pid"])
        times = [latency(root) for root in roots]
        slow = quantiles(times, n=20)[-1]
        print(f"  change to inbox, 95th percentile: {slow * 1000:.0f} ms (aim: 600 or less)")
        print(f"    {0.95 * POLL / slow:.0f} times sooner than a {POLL} s poll (aim: 25 or more)")
        print(f"  wakes for 200 edits in one burst: {burst(roots[0])} (aim: 1)")
        idle(eyes, [lab, *roots])
