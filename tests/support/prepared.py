"""A task's worktree, prepared and pruned in the test's own process, with no agent."""

from lab import jobs
from lab.settings import load_settings
from lab.work import Work, load_work, save_work
from overseer import pruning
from overseer.work import worktree
from tests.support.trackers import write_task


def prepare(world, root, task="t1", **work):
    """Make `work` that section of the settings, and do what precedes a launch. Returns the worktree."""
    world.settings(root, {"work": work})
    settings = load_settings(root)
    if not load_work(root, task):
        start = world.git(root, "rev-parse", "HEAD")
        save_work(root, Work(task, "A task", False, *worktree.location(settings, task), "main", start, ("worker",)))
    ready = worktree.prepare(settings, load_work(root, task), again=True)
    while isinstance(ready, jobs.Job):
        jobs.wait(ready)
        ready = worktree.prepare(settings, load_work(root, task), again=False)
    return ready.worktree


def prune(root, task="t1"):
    write_task(root, task, status="done")
    return pruning.prune(root, task)


def kept_for(root, task="t1"):
    """The names that keep the worktree, by kind. With none, it is pruned."""
    return {reason.kind: list(reason.names) or reason.message for reason in prune(root, task).reasons}


def sh(script):
    return ["sh", "-c", script]
