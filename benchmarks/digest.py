"""`digest` beside `status`, over 50 projects after a night of work."""

import os
from unittest import mock

from benchmarks._timing import compare, timed
from tests.support.shipping import Job
from tests.support.trackers import write_task
from tests.support.usage import append, call, past_run
from tests.support.world import new_world

PROJECTS, TASKS, APPROVALS, CALLS = 50, 10, 10, 50


def night(world, root, awaits_approval):
    """One task is merged and its worktree is gone, and another may await the Captain."""
    for number in range(TASKS):
        write_task(root, f"old{number}", status="done")
    merged = Job(world, root, "t1").configure(verify=())
    merged.merged()
    merged.ship()
    world.run("prune", "--task", "t1", "--yes", cwd=root)
    for seat in ("worker-t1-1", "reviewer-t1-1"):
        append(past_run(root, seat), *(call(usd=0.01) for _ in range(CALLS)))
    if awaits_approval:
        waiting = Job(world, root, "t2")
        waiting.reviewed()
        waiting.merge()


def main():
    with new_world() as world, mock.patch.dict(os.environ, world.env, clear=True):
        names = [f"p{number}" for number in range(PROJECTS)]
        lab = world.lab(*names)
        for number, name in enumerate(names):
            night(world, world.folder / name, number < APPROVALS)
        world.run("cost", cwd=lab)  # It copies the calls into the database, as the eyes do.
        digest = world.json("digest", cwd=lab)
        assert (len(digest["needs"]), len(digest["done"])) == (APPROVALS, PROJECTS), digest["needs"]

        def command(*args):
            return lambda: timed(lambda: world.run(*args, cwd=lab))

        title = f"{PROJECTS} projects, each with a merge and its cost, and {APPROVALS} approvals"
        compare(title, command("digest"), "status", command("status"), 1.5)
        compare(
            "the same as HTML, with the diffs", command("digest", "--format", "html"), "status", command("status"), 1.5
        )
