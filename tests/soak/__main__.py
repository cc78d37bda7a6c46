"""`make soak`: edits, delegation and plans under random faults, then one reconcile, then the checks.

The seed fixes the order of the faults and the edits. Which instant each one hits is up to the machine.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, nullcontext
from functools import partial
from pathlib import Path
from random import Random

from tests.soak import captain, checks, plans
from tests.soak.faults import Faults, own_disk
from tests.soak.site import DRIVERS, KINDS, Site
from tests.support.loopback import serve
from tests.support.world import World

UNSHARE = ["unshare", "--map-root-user", "--mount"]
_PATIENCE = 180
"""Seconds that a fault may wait for its victim. The lab has five times as long to come to rest."""


def torment(site, seed, number, can_fill, pace):
    faults, edits, tasks = Faults(site, Random(seed), can_fill), Random(f"edits {seed}"), Random(f"tasks {seed}")
    goals = Random(f"plans {seed}")
    for done in range(number):
        # The last ones would meet too few faults to be worth the wait.
        if len(plans.unshipped(site)) < 1 + len(site.edited) // 10 and done <= max(number - 20, 0):
            plans.commission(site, goals, KINDS)
        for driver in DRIVERS:  # Each has its own supply, or the slowest would soon hold all the open tasks.
            names = [name for name in site.edited if site.drivers[name] == driver]
            if names and len(site.open_tasks(*names)) < 2 + len(names) // 5:
                site.commission(tasks, tasks.choice(names))
        kind, luck = faults.choose()
        steps = site.steps()
        for _ in range(faults.random.randrange(3)):
            site.edit(edits)
            faults.pause(0.3)
        # Work must get on between faults, however slow the machine, or none would meet its later stages.
        faults.wait_for(lambda steps=steps: site.steps() > steps, pace)
        struck = faults.wait_for(partial(faults.strike, kind, luck), _PATIENCE)
        assert struck, f"no {kind} came back to be struck: see {site.evidence}"
        if done % 50 == 49:
            print(f"  {done + 1} faults; {len(site.released())} of {len(site.commissioned)} tasks shipped", flush=True)
    faults.heal(everything=True)
    print("Faults:", ", ".join(f"{times} {kind}" for kind, times in faults.done.most_common()), flush=True)


def breaches(site, wanted):
    return [f"{check.__name__}: {breach}" for check in wanted for breach in check(site)]


def settled_breaches(site, wanted, patience=60):
    """What is still wrong once the agents have had nothing to do for a good while. Nothing, as soon as all is well."""
    began = last_news = time.monotonic()
    news = None
    while (found := breaches(site, wanted)) and time.monotonic() < min(last_news + patience, began + 5 * _PATIENCE):
        time.sleep(2)
        if news != (news := (len(site.log("heard")), site.steps())):
            last_news = time.monotonic()
    return found


def observed(site):
    rows = (
        (name, row) for name in site.names for row in site.world.json("observe", cwd=site.world.folder / name)["rows"]
    )
    return [(name, row["key"], row["revision"], row["summary"]) for name, row in rows]


def soak(site, options):
    first = captain.command(site, *captain.START, cwd=site.lab)
    assert not first.returncode, first.stdout + first.stderr
    with ExitStack() as chores:
        for seconds, chore in ((2, captain.hand_over), (2, captain.propose), (3, captain.decide), (7, captain.prune)):
            chores.enter_context(captain.every(seconds, chore, site))
        with captain.every(5, captain.start, site), captain.every(13, captain.start, site):  # At times both at once.
            torment(site, options.seed, options.faults, options.own_mounts, options.pace)
        last = captain.command(site, *captain.START, cwd=site.lab)
        found = [f"the last reconcile failed: {last.stdout}{last.stderr}"] if last.returncode else []
        site.observed = observed(site)
        settled_breaches(site, checks.WHILE_RUNNING)
    found += site.mishandled + settled_breaches(site, checks.WHILE_RUNNING, patience=10)
    site.world.run("stop", "--all", "--yes", cwd=site.lab)
    found += settled_breaches(site, [checks.no_process_left], patience=10)
    summarise(site)
    return found


def summarise(site):
    edits, launches, heard = sum(map(len, site.titles.values())), site.log("launched"), site.log("heard")
    tasks = f"{len(site.commissioned)} tasks"
    print(f"{edits} edits, {tasks}, {len(site.plans)} plans, {len(launches)} launches, {len(heard)} messages")
    why = Counter(entry.get("why") for entry in site.log("merged", "mended"))
    print(f"Rework: {why[None]} red commits, {why['red']} red merges, {why['conflict']} conflicts")
    blunders = Counter(entry["why"] for entry in site.log("blundered"))
    print("Blunders:", ", ".join(f"{times} {kind}" for kind, times in blunders.most_common()))
    print("The person met these needs:", ", ".join(f"{times} {kind}" for kind, times in site.needs_met.most_common()))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=500)
    parser.add_argument("--projects", type=int, default=20)
    parser.add_argument("--pace", type=float, default=2, help="the most seconds that a fault waits for work to move on")
    parser.add_argument("--own-mounts", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.own_mounts:
        if shutil.which("unshare") and not subprocess.run([*UNSHARE, "true"], capture_output=True).returncode:
            os.execvp("unshare", [*UNSHARE, sys.executable, "-m", "tests.soak", *sys.argv[1:], "--own-mounts"])
        print("No mount namespace can be made here, so the disk is never filled.")

    print(f"Seed {options.seed}: {options.faults} faults over {options.projects} projects", flush=True)
    began, evidence = time.monotonic(), Path(tempfile.mkdtemp(prefix="overseer-soak-"))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ov-", dir="/tmp"))).resolve()
        stack.enter_context(own_disk(folder, 256 + options.faults // 2) if options.own_mounts else nullcontext())
        site = Site(World(folder), evidence, options.projects)
        site.build(stack.enter_context(serve(site.answer)))
        stack.callback(site.world.end)
        found = None
        try:
            found = soak(site, options)
        finally:
            if found != []:
                subprocess.run(["cp", "-a", folder, evidence / "world"])
    print(*found, f"{len(found)} breaches in {time.monotonic() - began:.0f} s", sep="\n")
    if found:
        sys.exit(f"The agents' record, the faults and a copy of the lab are in {evidence}")
    shutil.rmtree(evidence)


main()
