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

import click

from lab.cases import load_cases
from lab.errors import OverseerError
from lab.roots import SETTINGS_FILE, TOPOLOGY_FILE
from lab.system.environment import caller_environment
from lab.system.installation import python_module

PROJECTS = ("api", "web")
# Whichever agent oversees, the coworkers are the clerk, so that the tour does not hang on what a model decides.
_DELEGATION = """profiles:
  stand-in: {harness: clerk, args: [--pretend]}
roles:
  worker: {profile: stand-in}
  reviewer: {profile: stand-in}
work:
  verify: [[test, -s, NOTES.md]]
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
  - {key: client, project: web, title: Back off, text: Wait as Retry-After says.}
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

    def open_approvals(self) -> int:
        cases = load_cases(self.folder / "lab", ()).items
        return sum(case.kind == "approval" and case.open and not case.answer for case in cases)

    def run(self, *argv: str, at: str, stdout: int | None = subprocess.PIPE) -> subprocess.CompletedProcess[str]:
        return subprocess.run(argv, cwd=self.folder / at, env=self.env, stdout=stdout, text=True)

    def wait(self, what: str, has_come: Callable[[], bool]) -> None:
        deadline = time.monotonic() + self.patience
        while not has_come():
            if time.monotonic() > deadline:
                raise OverseerError(f"the demo waited {self.patience:g} s for {what}")
            time.sleep(0.1)


@contextmanager
def throwaway_lab(harness: str) -> Iterator[Stage]:
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    # A socket's path may be only about 100 bytes long.
    parent = tempfile.gettempdir() if len(tempfile.gettempdir()) < 40 else "/tmp"
    with tempfile.TemporaryDirectory(prefix="overseer-demo-", dir=parent, ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        stage = Stage(folder, _environment(folder, harness), 120 if harness == "clerk" else 300)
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
    listed = "".join(f"    - {{id: {project}, path: ../{project}}}\n" for project in PROJECTS)
    write("lab" / TOPOLOGY_FILE, f"schema_version: 1\ntopology:\n  projects:\n{listed}")
    write("lab" / SETTINGS_FILE, _LAB.format(harness=harness, plan=json.dumps(str(stage.folder / "plan.yml"))))
    write(Path("plan.yml"), _PLAN)
    for project in PROJECTS:
        write(project / SETTINGS_FILE, _DELEGATION)
        git(project, "init", "-q")
        git(project, "add", ".")
        git(project, "commit", "-qm", "Begin")
    stage.run(*python_module("overseer", "trust", "--yes"), at="lab")
