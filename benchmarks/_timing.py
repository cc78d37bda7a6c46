"""Timing two things in turn, so that the machine's load weighs on both alike."""

import time
from statistics import median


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
