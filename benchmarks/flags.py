"""What an inspection costs beside a `status`, and how many ordinary commits its flags stop.

REPOS names checkouts, with spaces between. Their last commits are replayed, under the checks that `init` proposes.
"""

import os
from collections import Counter
from pathlib import Path
from statistics import median

from benchmarks._timing import compare, timed
from lab.inspection import Subject, inspect
from lab.repository.candidates import candidate_of
from lab.settings.sections import Config
from lab.system import git
from overseer.setup.toolchains import detect
from tests.support.autopilot import project
from tests.support.work import commit
from tests.support.world import OVERSEER, new_world

COMMITS = 100
BASE = "refs/heads/replayed"


def flags_of(root, config, base, head):
    return inspect(Subject(root, config, BASE, head, base, candidate_of(root, BASE, base, head, base))).flags


def replay(root):
    """Yield the seconds that each commit took, and its flags that would ask."""
    found = detect(root)
    config = Config.model_validate({"work": {"setup": found.setup, "verify": found.verify or [["true"]]}})
    for line in git.git(root, "rev-list", "--no-merges", "--parents", f"-{COMMITS}", "HEAD").splitlines():
        (head, base), flags = line.split(), []
        seconds = timed(lambda: flags.extend(flags_of(root, config, base, head)))  # noqa: B023
        stopping = [flag for flag in flags if flag.asks and flag.kind != "guarded_path"]
        if stopping:
            print(f"    {root.name} {head[:8]} {stopping[0]}")
        yield seconds, {flag.kind for flag in stopping}


def main():
    with new_world() as world:
        root = project(world, "t1")
        base = [commit(world, root, f"old-{number}.py") for number in range(60)][-1]
        head = [commit(world, root, f"new-{number}.py", "x = 1\n" * 100) for number in range(5)][-1]
        config = Config.model_validate({"work": {"verify": [["make", "test"]]}})
        compare(
            "inspecting five files, with the rules loaded",
            lambda: timed(lambda: flags_of(root, config, base, head)),
            "status",
            lambda: timed(lambda: world.call(OVERSEER, "status", cwd=root)),
            0.5,
        )
    if results := [each for root in os.environ.get("REPOS", "").split() for each in replay(Path(root).resolve())]:
        times, kinds = zip(*results, strict=True)
        print(f"  {sum(map(bool, kinds))} of {len(kinds)} commits are stopped (aim: 1 in 20 or fewer)")
        print(f"    {dict(Counter(kind for each in kinds for kind in each))}; median {median(times) * 1000:.0f} ms")
