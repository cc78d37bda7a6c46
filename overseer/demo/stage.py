"""The demo's throwaway lab, on a tmux server of its own."""

import json
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from lab.errors import OverseerError
from lab.roots import SETTINGS_FILE, TOPOLOGY_FILE
from lab.system.environment import caller_environment
from lab.system.installation import python_module

TASKS = {
    "api": [("8r6.t.a01", "Add a health endpoint", "pending"), ("8r6.t.a02", "Limit login attempts", "draft")],
    "web": [("8r6.t.w01", "Add a dark theme", "in-progress")],
    "docs": [("8r6.t.d01", "Write the install guide", "done")],
}
# Whichever agent oversees, the coworkers are the clerk, so that the tour does not hang on what a model decides.
_DELEGATION = """profiles:
  stand-in: {harness: clerk, args: [--pretend]}
roles:
  worker: {profile: stand-in}
  reviewer: {profile: stand-in}
work:
  verify: [[test, -s, CLERK.md]]
ship:
  steps: [{name: accept, command: [grep, clerk, CLERK.md]}]
"""
_LAB = """start: {{profile: demo}}
profiles:
  demo: {{harness: {harness}}}
  planner: {{harness: clerk, args: [--pretend, {plan}]}}
roles:
  goal-planner: {{profile: planner}}
"""
_PLAN = """title: Rate limits
goal: The API answers 429 to a flood, and the web client backs off.
tasks:
  - {key: count, project: api, title: Count requests, text: Count them for each key.}
  - {key: reply, project: api, title: Answer 429, text: Send Retry-After too., after: [count]}
  - {key: client, project: web, title: Back off, text: Wait as Retry-After says., after: [count]}
"""
_QUESTION = """---
id: 8qr5kx
title: Which session store?
kind: decision
status: pending
questions: [Redis or Postgres?]
---

# Which session store?

## Answer
"""


@dataclass(frozen=True)
class Stage:
    folder: Path
    env: dict[str, str]
    patience: float
    """How long the tour waits for anything, which may be a whole plan."""

    def show(self, *args: str, at: str = "lab") -> None:
        """Run an `overseer` command in view."""
        click.secho(f"{at} $ overseer {shlex.join(args)}", fg="cyan")
        if self.run(*python_module("overseer", *args), at=at, stdout=None).returncode:
            raise OverseerError(f"the demo stopped because `overseer {args[0]}` did not succeed")

    def ask(self, *args: str, at: str = "lab") -> Any:
        done = self.run(*python_module("overseer", *args, "--format", "json"), at=at)
        if done.returncode:
            raise OverseerError(f"the demo stopped because `overseer {args[0]}` did not succeed: {done.stdout}")
        return json.loads(done.stdout)

    def run(self, *argv: str, at: str, stdout: int | None = subprocess.PIPE) -> subprocess.CompletedProcess[str]:
        return subprocess.run(argv, cwd=self.folder / at, env=self.env, stdout=stdout, text=True)

    def wait(self, what: str, has_come: Callable[[], bool]) -> None:
        deadline = time.monotonic() + self.patience
        while not has_come():
            if time.monotonic() > deadline:
                raise OverseerError(f"the demo waited {self.patience:g} s for {what}")
            time.sleep(0.5)

    def task_file(self, project: str, task_id: str) -> Path:
        return self.folder / project / ".ace-tasks" / task_id / f"{task_id}.s.md"


@contextmanager
def throwaway_lab(harness: str) -> Iterator[Stage]:
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    # A socket's path may be only about 100 bytes long.
    parent = tempfile.gettempdir() if len(tempfile.gettempdir()) < 40 else "/tmp"
    with tempfile.TemporaryDirectory(prefix="overseer-demo-", dir=parent, ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        stage = Stage(folder, _environment(folder, harness), 60 if harness == "clerk" else 300)
        _build(stage, harness)
        try:
            yield stage
        finally:
            stage.run(*python_module("overseer", "stop", "--all", "--yes"), at="lab")
            subprocess.run(["tmux", "kill-server"], env=stage.env, capture_output=True)


def _environment(folder: Path, harness: str) -> dict[str, str]:
    env = {name: value for name, value in caller_environment().items() if name not in ("TMUX", "TMUX_PANE")}
    if harness == "clerk":  # A real agent needs the user's own home, for its login.
        env = {name: value for name, value in env.items() if not name.startswith("XDG_")} | {"HOME": str(folder)}
    return env | {"TMUX_TMPDIR": str(folder), "GIT_CONFIG_GLOBAL": str(folder / "gitconfig")}


def _build(stage: Stage, harness: str) -> None:
    def write(path: Path, text: str) -> None:
        (stage.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (stage.folder / path).write_text(text)

    def git(project: str, *args: str) -> None:
        if stage.run("git", *args, at=project).returncode:
            raise OverseerError(f"the demo stopped because `git {args[0]}` did not succeed")

    write(Path("gitconfig"), "[user]\nname = Overseer demo\nemail = demo@example.test\n[init]\ndefaultBranch = main\n")
    listed = "".join(f"    - {{id: {project}, path: ../{project}}}\n" for project in TASKS)
    write("lab" / TOPOLOGY_FILE, f"schema_version: 1\ntopology:\n  projects:\n{listed}")
    write("lab" / SETTINGS_FILE, _LAB.format(harness=harness, plan=json.dumps(str(stage.folder / "plan.yml"))))
    write(Path("plan.yml"), _PLAN)
    write("api" / SETTINGS_FILE, _DELEGATION)
    write("web" / SETTINGS_FILE, _DELEGATION)
    for project, tasks in TASKS.items():
        for task_id, title, status in tasks:
            write(stage.task_file(project, task_id), f"---\nid: {task_id}\nstatus: {status}\n---\n\n# {title}\n")
        write(Path(project, ".gitignore"), ".ace-local/\n")
        git(project, "init", "-q")
        git(project, "add", ".")
        git(project, "commit", "-qm", "Plan the first tasks")
    stage.run(*python_module("overseer", "trust", "--yes"), at="lab")
    git("web", "worktree", "add", "-q", "-b", "dark-theme", "../web.worktrees/dark-theme")
    write(Path("api/.ace-local/hitl/8qr5kx-session-store/8qr5kx-session-store.hitl.s.md"), _QUESTION)
