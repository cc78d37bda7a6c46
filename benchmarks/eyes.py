"""The eyes over 50 projects and over 500, with the default settings: how soon they wake, how seldom, and idling.

IDLE_SECONDS=600 shows that the cost stays flat.
"""

import time
from statistics import median, quantiles

import psutil

from benchmarks._timing import INTERVAL, idle_shares, sizes
from benchmarks.start import SETTINGS, names
from lab import runs
from lab.runs.messages import json_lines
from observe.ledger import records
from tests.support.trackers import write_task
from tests.support.world import new_world, wait_until

PROJECTS, TASKS, SAMPLES = 50, 10, 49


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


def measure(count):
    with new_world() as world:
        lab, roots = world.lab(*names(count), settings=SETTINGS), [world.folder / name for name in names(count)]
        for root in roots:
            for number in range(TASKS):
                write_task(root, f"t{number}", status="done")
        eyes = psutil.Process(world.json("start", "--scope", "lab", cwd=lab)["eyes"]["pid"])
        wait_until(lambda: len(records.progress_of(records.live_server(lab)).observations) > count, 600, every=0.5)
        print(f"  {count} projects")
        messages, memory = sum(len(sent(root)) for root in (lab, *roots)), eyes.memory_info().rss
        [share] = idle_shares([eyes.pid])
        messages = sum(len(sent(root)) for root in (lab, *roots)) - messages
        print(f"    idle: {messages} messages (aim: 0), {share:.2%} of a core (aim: {0.003 * count / PROJECTS:.1%})")
        print(f"    {memory / 1e6:.0f} MB before, {eyes.memory_info().rss / 1e6:.0f} MB after (aim: flat)")
        times = [latency(root) for root in roots[:SAMPLES]]
        slow = quantiles(times, n=20)[-1]
        print(f"    change to inbox: median {median(times) * 1000:.0f} ms, 95th percentile {slow * 1000:.0f} ms")
        print(f"    {0.95 * INTERVAL / slow:.0f} times sooner than a {INTERVAL} s poll (aim: 25 or more)")
        print(f"    wakes for 200 edits in one burst: {burst(roots[-1])} (aim: 1)")


def main():
    for size in sizes():
        measure(PROJECTS * size)
