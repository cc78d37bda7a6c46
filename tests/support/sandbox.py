"""A project with default settings for the sandbox, and running shell commands as its coworker."""

import shlex
import time
from pathlib import Path

from lab import runs
from lab.runs import messages
from lab.work import load_work
from tests.support.trackers import write_task
from tests.support.world import wait_until

SHELL_AGENT = str(Path(__file__).with_name("shell_agent"))


def settings(**sections):
    return {
        "harnesses": {"shell": {"command": [SHELL_AGENT]}},
        "profiles": {"overseer-default": {"harness": "shell"}},
        "eyes": {"enabled": False},
        **sections,
    }


class Coworker:
    """The current coworker of a task. It runs each script that it is sent, and answers through its run's folder."""

    def __init__(self, world, root, task="t1", env=None):
        self.world, self.root, self.task = world, root, task
        if not load_work(root, task):
            write_task(root, task, f"# Task {task}")
            world.json("work-on", "--task", task, cwd=root, env=env)
        self.tree, self.branch = load_work(root, task).worktree, f"overseer/{task}"

    def attempt(self, script):
        """The script's exit status, and all that it printed."""
        run = runs.latest(self.root, load_work(self.root, self.task).current.id)
        name = f"result-{time.monotonic_ns()}"
        result = shlex.quote(str(run.folder / name))
        line = f"sh -ec {shlex.quote(script)} >{result}.out 2>&1 </dev/null"
        line += f"; echo $? >{result}.tmp; mv {result}.tmp {result}"
        messages.send(run.folder, f"#!shell\n{line}\nexit", "test")
        wait_until((run.folder / name).exists, 60, every=0.02)
        return int((run.folder / name).read_text()), (run.folder / f"{name}.out").read_text().strip()

    def run(self, script):
        status, printed = self.attempt(script)
        assert not status, printed
        return printed

    def commit(self, name="work.txt", text="Done."):
        return self.run(f"echo {shlex.quote(text)} >{name}; git add {name}; git commit -qm Work; git rev-parse HEAD")

    def succeed(self):
        """Report, and have that taken."""
        self.run("overseer report --result success --summary Done.")
        (outcome,) = self.world.json("process-reports", cwd=self.root)["reports"]
        assert outcome["status"] == "accepted", outcome

    def through_review(self):
        self.succeed()
        self.world.run("handoff", "--task", self.task, cwd=self.root)
        self.succeed()
