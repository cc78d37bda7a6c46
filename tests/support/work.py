"""A project whose coworkers are the scripted agent, and acting in their name."""

from pathlib import Path

from lab import runs
from lab.work import load_work
from tests.support.agents import await_agent, scripted
from tests.support.trackers import write_task
from tests.support.world import write


def project(world, *tasks, name="api", sections=None, **work):
    """A repository with these pending tasks, uncommitted, and `work` as that section of its settings."""
    root = world.repo(name, scripted(work=work, **(sections or {})))
    for task in tasks:
        write_task(root, task, f"# Task {task}")
    return root


def current(root, task):
    return load_work(root, task).current


def as_seat(root, seat):
    """The environment in which a command is that agent's own."""
    return {"OVERSEER_RUN": str(runs.latest(root, seat).folder)}


def commit(world, folder, name="work.txt", text="Done.\n"):
    write(Path(folder) / name, text)
    world.git(folder, "add", name)
    world.git(folder, "commit", "-qm", f"Write {name}")
    return world.git(folder, "rev-parse", "HEAD")


def report(world, root, task, result="success", summary="Done.", seat=None, **options):
    """Report as the task's current coworker."""
    work = load_work(root, task)
    env = as_seat(root, seat or work.current.id)
    return world.json("report", "--result", result, "--summary", summary, cwd=work.worktree, env=env, **options)


def await_idle(root, task):
    await_agent(root, "idle", current(root, task).id)


def worked(world, root, task, name="work.txt", text="Done.\n"):
    """Take a task through its worker. Returns the commit."""
    head = commit(world, world.json("work-on", "--task", task, cwd=root)["worktree"], name, text)
    report(world, root, task)
    world.run("process-reports", cwd=root)
    return head


def reviewed(world, root, task, name="work.txt", text="Done.\n"):
    """Take a task through its worker and its reviewer. Returns the commit."""
    head = worked(world, root, task, name, text)
    world.run("handoff", "--task", task, cwd=root)
    report(world, root, task, summary="Looks right.")
    world.run("process-reports", cwd=root)
    return head


def killed_at(world, step, *args, cwd, env=None):
    """Run `overseer ARGS`, and kill it before its `step`th change. False if it ended before it came that far."""
    status, stdout, stderr = world.fork(*args, cwd=cwd, env={"TEST_KILL_AT": str(step), **(env or {})})
    assert status in (0, -9), stdout + stderr
    return status == -9
