"""Long commands, run detached with a log, so that neither a tool's timeout nor a kill of the caller cuts them."""

import fcntl
import json
import os
import shlex
import subprocess
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from lab.errors import OverseerError
from lab.roots import make_state_dir, state_dir
from lab.runs import refuse_sandbox
from lab.system.environment import caller_environment
from lab.system.files import DamagedRecord, is_locked, make_folders, names_in, read_record, write_record, write_whole
from lab.system.installation import python_module
from lab.system.ports import port_environment
from lab.system.processes import end_family
from lab.text import one_line, printable

NEVER_STARTED = "never-started"
"""A marker file beside `result.json`."""
FLAKE = "flake"
"""The kind of event for a job that is `flaky`."""


@dataclass(frozen=True)
class Job:
    """One attempt at a list of commands. Every attempt's log is kept."""

    folder: Path
    status: Literal["running", "passed", "failed", "lost"]
    """`lost` if its runner died, as in a reboot: what the command did is unknown."""
    commands: Sequence[Sequence[str]]
    failure: str = ""
    ended_at: float | None = None
    cut_short: bool = False
    """It failed by a signal or by running out of time, and so did not say how far it got."""
    never_started: bool = False
    """It failed because a program could not be started, which says nothing about the work that it was to check."""
    killed: bool = False
    """It failed because it was killed from outside, as when memory runs out."""
    flaky: bool = False
    """It failed once, and passed when it was run again."""

    @property
    def is_inconclusive(self) -> bool:
        return self.never_started or self.killed

    @property
    def is_red(self) -> bool:
        """Whether it has found fault with what it checked."""
        return self.status == "failed" and not self.is_inconclusive

    @property
    def name(self) -> str:
        return self.folder.name.partition("-")[2]

    @property
    def log(self) -> Path:
        return self.folder / "log"

    @property
    def cause(self) -> str:
        return self.failure or f"`{shlex.join(self.commands[0])}` was cut short"

    @property
    def trouble(self) -> str:
        """Return one sentence on a job that failed or was lost."""
        return f"{self.cause}. Its log is {self.log}."

    @property
    def complaint(self) -> str:
        """Return the end of what a failed command printed, as one line, or how it ended if it printed nothing."""
        printed = one_line(self.last_lines(1500).partition("\n")[2])
        return (printed if len(printed) <= 600 else "…" + printed[-599:]) or self.cause

    def require(self, otherwise: str) -> None:
        """Raise unless it has passed. `otherwise` says what that means."""
        if self.status != "passed":
            raise OverseerError(f"{otherwise}: {self.complaint}", f"See {self.log}")

    def last_lines(self, size: int = 4000) -> str:
        return last_lines(self.log, size)


class Runner(NamedTuple):
    """A module that runs a job in its own way."""

    module: str
    order: Mapping[str, object]
    """More for the job's record."""
    lock: int
    """A descriptor that it holds for as long as it runs."""


def last_lines(path: Path, size: int) -> str:
    if not path.exists():  # Its runner could not start.
        return ""
    with path.open("rb") as log:
        log.seek(max(0, log.seek(0, os.SEEK_END) - size))
        return printable(log.read().decode(errors="replace")).strip()


def jobs_dir(root: Path, group: str) -> Path:
    return state_dir(root) / "jobs" / group


def all_jobs(root: Path, group: str) -> list[Job]:
    """Return the group's jobs, oldest first."""
    folder = jobs_dir(root, group)
    return list(filter(None, (read(folder / name) for name in names_in(folder))))


def matching(root: Path, group: str, wanted: Callable[[str], bool]) -> Iterator[Job]:
    """Yield the group's jobs whose name is wanted, newest first."""
    folder = jobs_dir(root, group)
    return filter(None, (read(folder / each) for each in reversed(names_in(folder)) if wanted(each.partition("-")[2])))


def latest(root: Path, group: str, name: str) -> Job | None:
    return next(matching(root, group, name.__eq__), None)


def settled(root: Path, group: str, name: str) -> Job | None:
    """Return the newest job of this name once it has ended. It may have outlived the command that started it."""
    job = latest(root, group, name)
    return job and wait(job)


def read(folder: Path) -> Job | None:
    """Read a job from its folder. Return None if it was killed before its first command could start."""
    running = is_locked(folder / "lock")  # Asked first: the runner writes its result before it lets go.
    try:
        order = read_record(folder / "job.json")
    except DamagedRecord:  # After a power cut, nothing says that it did not start.
        running = running and not (folder / "result.json").exists()
        return Job(folder, "running" if running else "lost", [["a command whose record is damaged"]])
    if not order:
        return None
    try:
        result = read_record(folder / "result.json")
    except DamagedRecord:
        return Job(folder, "lost", order["commands"])
    if result:
        if not result["failure"]:
            return Job(folder, "passed", order["commands"], **result)
        return Job(folder, "failed", order["commands"], **result, never_started=(folder / NEVER_STARTED).exists())
    if running or (folder / "log").exists():
        return Job(folder, "running" if running else "lost", order["commands"])
    return None


def start(
    root: Path,
    group: str,
    name: str,
    commands: Sequence[Sequence[str]],
    cwd: Path,
    timeout: float,
    env: Mapping[str, str] | None = None,
    event: str = "",
    *,
    sandbox: Sequence[str] = (),
    withheld: Collection[str] | None = None,
    secrets: Mapping[str, str] | None = None,
    runner: Runner | None = None,
) -> Job:
    """Run `commands` in order until one fails, each for at most `timeout`. The caller keeps others from the group.

    A job in a worktree gets that worktree's ports. One named `setup…` records the files that it writes.
    With an `event`, its end goes into the timeline of the task whose key is `group`, under that name.
    `sandbox` is the command that confines it. A check that has none is marked, and lacks the `withheld` variables.
    The `secrets`, each a value with its name, are masked in its log, as are its own variables that are named as such.
    """
    refuse_sandbox()
    make_state_dir(root)
    ports = port_environment(cwd) if cwd != root else {}
    order = {"commands": commands, "cwd": cwd, "timeout": timeout, "event": event, "sandbox": sandbox}
    order["marked"] = withheld is not None
    inherited = {name: value for name, value in caller_environment().items() if name not in (withheld or ())}
    folder, locks = _new_folder(root, group, name), [runner.lock] if runner else []
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # The runner inherits it, so there is no moment at which nobody holds it.
        write_record(
            folder / "job.json",
            {**order, **(runner.order if runner else {}), "record_outputs": name.startswith("setup")},
        )
        locks.append(lock.fileno())
        process = subprocess.Popen(
            python_module(runner.module if runner else "lab.jobs.runner", str(folder), *map(str, locks)),
            env={**inherited, **ports, **(env or {}), "OVERSEER_JOB": str(folder)},
            pass_fds=locks,
            start_new_session=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
    assert process.stdin
    with suppress(BrokenPipeError), process.stdin:
        process.stdin.write(json.dumps(secrets or {}).encode())
    threading.Thread(target=process.wait, daemon=True).start()  # It forks once it has loaded, and nothing need wait.
    return Job(folder, "running", commands)


def _new_folder(root: Path, group: str, name: str) -> Path:
    parent = jobs_dir(root, group)
    folder = parent / f"{len(names_in(parent)) + 1:04}-{name}"
    make_folders(parent)
    folder.mkdir()
    return folder


def note_passed(root: Path, group: str, name: str, commands: Sequence[Sequence[str]], why: str) -> Job:
    """Record a job that need not run."""
    folder, now = _new_folder(root, group, name), time.time()
    write_whole(folder / "log", f"{why}\n")
    write_record(folder / "result.json", {"failure": "", "ended_at": now})
    write_record(folder / "job.json", {"commands": commands})
    return Job(folder, "passed", commands, ended_at=now)


def wait(job: Job) -> Job:
    began = time.monotonic()
    while job.status == "running":
        time.sleep(min(0.005 + (time.monotonic() - began) / 10, 0.05))
        job = read(job.folder) or replace(
            job, status="failed", failure="its runner could not start", never_started=True
        )
    return job


def end_all(root: Path, group: str) -> list[int]:
    """End a group's jobs, and whatever they left running."""
    return end_family((), "OVERSEER_JOB", jobs_dir(root, group))
