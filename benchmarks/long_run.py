"""The eyes' CPU time for one wake of an agent that has had 10,000 turns, or 100,000, beside a fresh one."""

import json
import time
from functools import partial

from benchmarks._timing import compare, cpu_of, sizes
from tests.support.desk import Desk
from tests.support.trackers import write_task
from tests.support.world import new_world, wait_until

TURNS = 10_000


def agent_after(world, turns):
    """Return an idle agent, played by this process, and the pid of its eyes."""
    desk = Desk(world.repo(f"after-{turns}")).launch()
    with (desk.run.folder / "sent.jsonl").open("a") as sent, (desk.run.folder / "signals.jsonl").open("a") as signals:
        for number in range(2, turns + 2):
            name = f"msg-{number:06}-00000000"
            print(json.dumps({"id": name, "kind": "wake", "at": time.time(), "timeout": 60}), file=sent)
            for signal in ({"event": "accepted", "message": name}, {"event": "working"}, {"event": "idle"}):
                print(json.dumps(signal), file=signals)
    return desk, world.json("eyes", "start", cwd=desk.root)["pid"]


def one_wake(desk, pid):
    """From the change until the receipt is recorded and the needs have been looked at."""
    before = cpu_of(pid)
    write_task(desk.root, "t1", f"# Edit at {time.time()}")
    wait_until(desk.take)
    time.sleep(1.5)
    return cpu_of(pid) - before


def main():
    with new_world() as world:
        fresh = partial(one_wake, *agent_after(world, 0))
        for turns in (TURNS * size for size in sizes()):
            compare(f"after {turns:,} turns", partial(one_wake, *agent_after(world, turns)), "fresh", fresh, 1.2)
