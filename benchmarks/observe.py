"""The CPU time of a warm `observe`, beside the imports that it needs, and beside itself at ten times the size."""

import json
import sys

from benchmarks._timing import compare, cpu_timed
from tests.support.trackers import write_case, write_task
from tests.support.world import OVERSEER, new_world

IMPORTS = "import click, yaml, anyio, pydantic\nclass Model(pydantic.BaseModel): name: str"
# In a small process of its own, since a child's peak starts from its parent's size.
PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
TEXT = "The form checks each field as it is left, and says what to mend.\n" * 15


def project(world, name, scale):
    root = world.repo(name)
    trees = [world.folder / f"{name}-{number}" for number in range(20 * scale)]
    for tree in trees:
        world.git(root, "worktree", "add", "-q", tree)
    for number in range(1000 * scale):
        fields = {"priority": "medium", "created_at": f"2026-04-07 11:43:34.{number}", "tags": ["auth"]}
        needs = [f"8r6.t.{number - 1}"] if number % 3 else []
        write_task(root, f"8r6.t.{number}", f"# Task {number}\n\n{TEXT}", dependencies=needs, **fields)
    for number in range(100 * scale):
        write_case(trees[number % len(trees)], f"q{number}")
    assert len(json.loads(world.call(OVERSEER, "observe", cwd=root))["rows"]) == 1120 * scale + 2
    return root


def main():
    with new_world() as world:
        small, large = project(world, "small", 1), project(world, "large", 10)

        def observe(root):
            return lambda: cpu_timed(lambda: world.call(OVERSEER, "observe", cwd=root))

        def imports():
            return cpu_timed(lambda: world.call(sys.executable, "-c", IMPORTS))

        compare("1,000 tasks, 20 worktrees, 100 cases", observe(small), "bare imports", imports, 1.5, rounds=15)
        compare("ten times that", observe(large), "once", observe(small), 4)
        once, tenfold = (
            int(world.call(sys.executable, "-c", PEAK, OVERSEER, "observe", cwd=r)) for r in (small, large)
        )
        print(f"  peak memory at ten times the size\n    ratio {tenfold / once:.2f} (aim: 3 or less)")
