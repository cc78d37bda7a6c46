"""A lab's hosts: the delay to the board, `status` with a frozen host, and the lab's own cost for 500 projects.

The first two use real sshd on loopback. Each host is a name for the same server, with a link of its own.
"""

import json
import signal
import sys
import time
from itertools import count
from pathlib import Path

from benchmarks._timing import compare, timed
from benchmarks.board import on_terminal, read_until
from lab.remote_roots import hosts_dir
from tests.support.hosts import lab_with, link_state, servers
from tests.support.sshd import PROGRAMS, running_box
from tests.support.trackers import write_case, write_task
from tests.support.world import OVERSEER, new_world, wait_until, write

TASKS = 10


def repositories(world, prefix, number):
    roots = [world.repo(f"{prefix}{each}") for each in range(number)]
    for root in roots:
        for task in range(TASKS):
            write_task(root, f"t{task}", status="done")
    return roots


def delay(world, box):
    """From writing a question's file until the board has painted it."""
    (here,), (there,) = repositories(world, "near", 1), repositories(box.world, "far", 1)
    lab, numbers = lab_with(world, {"box": [there]}, [here.name]), count(100)
    write_case(there, "q", title="Ready?")
    with on_terminal(world, [OVERSEER, "board"], lab) as (_, terminal):
        read_until(terminal, b"Ready?")

        def ask(root):
            time.sleep(1.5)
            title = f"Question{next(numbers)}"
            return timed(lambda: (write_case(root, title.lower(), title=title), read_until(terminal, title.encode())))

        compare(
            "a change on a host, to the board", lambda: ask(there), "a local one", lambda: ask(here), 1.5, rounds=11
        )


def status(world, box):
    names = [f"box{number}" for number in range(5)]
    world.settings(world.home, {"hosts": dict.fromkeys(names, box.entry)})
    spread = lab_with(world, {name: repositories(box.world, f"{name}-", 10) for name in names})
    local = world.lab(*(root.name for root in repositories(world, "p", 50)), name="local")

    def read(lab):
        return lambda: timed(lambda: world.run("status", "--format", "json", cwd=lab))

    world.run("hosts", cwd=spread)
    time.sleep(5)
    compare("status over 5 hosts of 10 projects", read(spread), "over 50 local ones", read(local), 1.5, rounds=9)
    servers(box.world)[-1].send_signal(signal.SIGSTOP)
    print(f"  the first status after a host has frozen: {read(spread)() * 1000:.0f} ms")
    box.freeze_listener()  # So that the host stays frozen when its link is given up.
    compare("the same with one host frozen", read(spread), "over 50 local ones", read(local), 1.5, rounds=9)


def scale(world):
    """The simulated hosts push a real project's status, 20 times each, and answer pings."""
    with new_world() as remote:
        (root,) = repositories(remote, "sample", 1)
        variables = [f"{name}={value}" for name, value in remote.env.items()]
        world.settings(world.home, {"hosts": {"box": {"command": ["env", *variables, OVERSEER]}}})
        lab = lab_with(world, {"box": [root]})
        world.run("hosts", cwd=lab)
        sample = json.loads((hosts_dir(lab) / "mirrors/box.json").read_text())["projects"][root.name]
        world.run("stop", "--all", cwd=lab)
    script = [sys.executable, "-I", str(Path(__file__).with_name("_simulated_host.py"))]
    command = [*script, str(write(world.folder / "sample.json", json.dumps(sample)))]
    names = [f"host{number}" for number in range(25)]
    world.settings(world.home, {"hosts": {name: {"command": command} for name in names}, "eyes": {"grace": 3600}})
    lab = lab_with(world, {name: [Path(f"/code/{name}-{each}") for each in range(20)] for name in names})
    world.run("eyes", "start", cwd=lab)
    wait_until(lambda: all(link_state(lab, name) == "up" for name in names), 120)
    ours = [each for each in world.processes() if {"overseer.link", "overseer.daemon"} & set(each.cmdline())]
    assert len(ours) == 2, ours
    time.sleep(20)

    def used():
        return sum(sum(each.cpu_times()[:2]) for each in ours)

    seconds, before = 60, used()
    time.sleep(seconds)
    share, memory = (used() - before) / seconds, sum(each.memory_info().rss for each in ours) / 2**20
    print(f"  the keeper and the eyes, idle over 500 projects on 25 hosts: {share:.2%} of a core (aim: 1% or less)")
    print(f"    and {memory:.0f} MiB, without one ssh for each host")


def main():
    if not PROGRAMS.exists():
        print("  OpenSSH is not installed: `make test-real` installs it")
    for measure in (delay, status) if PROGRAMS.exists() else ():
        with new_world() as world, running_box(world) as box:
            measure(world, box)
    with new_world() as world:
        scale(world)
