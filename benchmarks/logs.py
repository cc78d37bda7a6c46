"""How soon `logs` begins to print a conversation of 50 MB."""

import json
import subprocess

from benchmarks._timing import compare, own_world, timed
from lab import runs
from lab.runs import conversation
from tests.support import autopilot as auto
from tests.support.world import OVERSEER

BYTES = 50_000_000


def main():
    with own_world() as world:
        root = auto.project(world, "t1", approval="captain")
        world.run("run", "t1", cwd=root)
        auto.approval(root, "t1")
        line = json.dumps({"kind": "result", "text": "A line that a command printed.\n" * 30}) + "\n"
        with (next(iter(runs.history(root, "worker-t1-1"))).folder / conversation.FILE).open("a") as file:
            file.write(line * (BYTES // len(line)))

        def read(size):
            with subprocess.Popen([OVERSEER, "logs", "t1"], cwd=root, env=world.env, stdout=subprocess.PIPE) as logs:
                seconds = timed(lambda: logs.stdout.read(size))
                logs.kill()
                return seconds

        def status():
            return timed(lambda: world.call(OVERSEER, "status", cwd=root))

        compare("the first screen of a log of 50 MB", lambda: read(4000), "status", status, 2)
        print(f"  all of it: {read(-1):.1f} s")
