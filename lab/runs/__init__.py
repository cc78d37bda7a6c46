"""Runs: each is one launch of one agent, with a private folder. A seat holds at most one live run."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from lab.errors import OverseerError
from lab.roots import make_state_dir, state_dir
from lab.runs.process_table import LiveAgent, live_agents
from lab.system.files import DamagedRecord, locked, make_folders, names_in, read_record, write_record, write_whole
from lab.system.processes import Process

OVERSEER = "overseer"
"""The seat of a root's overseer. Any other seat is a coworker's."""


@dataclass(frozen=True)
class Run:
    folder: Path
    harness: str
    profile: str
    profile_digest: str
    guide_digest: str
    started_at: float
    process: Process
    server: str | None
    """The socket of its tmux server, if it has a pane."""
    pane: str | None
    workspace: str | None
    foreground: bool
    """Whether it runs in a person's own terminal. If that is a tmux pane, the pane is not ours."""
    resume: str | None
    """The id of the conversation that it was asked to resume."""

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def seat(self) -> str:
        return self.folder.parent.name

    @property
    def root(self) -> Path:
        return self.folder.parents[4]

    @property
    def began(self) -> bool:
        """Whether the agent's program was executed. It was not if the launching command was killed."""
        return not (self.folder / "launch").exists()

    @property
    def stopped(self) -> bool:
        """Whether it was ended on purpose."""
        return (self.folder / "stopped").exists()

    def mark(self, name: str) -> None:
        """Leave an empty marker file. The agent can write the folder, so a link there is replaced, not followed."""
        write_whole(self.folder / name, "")


def seat_dir(root: Path, seat: str = OVERSEER) -> Path:
    return state_dir(root) / "runs" / seat


def hold_seat(root: Path, seat: str = OVERSEER, timeout: float = 60) -> AbstractContextManager[None]:
    """Lock a seat. Hold the lock from reading its state until launching, messaging or stopping its agent."""
    make_state_dir(root)
    make_folders(seat_dir(root, seat))
    return locked(seat_dir(root, seat) / "lock", timeout)


def history(root: Path, seat: str = OVERSEER) -> Iterator[Run]:
    """Yield the seat's runs, newest first."""
    return filter(None, map(load, reversed(run_folders(root, seat))))


def latest(root: Path, seat: str = OVERSEER) -> Run | None:
    return next(history(root, seat), None)


def seats(root: Path) -> list[str]:
    return names_in(seat_dir(root).parent)


def enclosing_run() -> Run | None:
    folder = os.environ.get("OVERSEER_RUN")
    return load(Path(folder)) if folder else None


def refuse_sandbox() -> None:
    """Raise if this command runs in a sandbox. Call it before starting anything that must outlive the command."""
    run = enclosing_run()
    # On macOS, Codex's sandbox shares our pids but names itself.
    if os.environ.get("CODEX_SANDBOX") or (run and run.process.alive() is None):
        remedy = "Run it outside the sandbox: in Codex, as a command of its own, with escalated permissions"
        raise OverseerError("this command is in a sandbox, which all that it starts would inherit", remedy)


def load(folder: Path) -> Run | None:
    """Return the run in `folder`, or None if it was never launched. A damaged record is derived anew."""
    try:
        record = read_record(folder / "run.json")
        if record is None:
            return None
        fields: dict[str, Any] = record | {"folder": folder, "process": Process(**record["process"])}
        return Run(**fields)
    except (DamagedRecord, KeyError, TypeError):
        return derive(folder)


def derive(folder: Path) -> Run:
    """Describe a run by the process table instead of its record. Its harness and profile are empty, for unknown."""
    agent = next((each for each in live_agents() if each.folder == folder), None)
    return Run(
        folder=folder,
        harness="",
        profile="",
        profile_digest="",
        guide_digest="",
        started_at=(folder / "run.json").stat().st_mtime,
        process=agent.process if agent else Process(pid=0, started=0, boot="an earlier boot", namespace=""),
        server=agent.server if agent else None,
        pane=agent.pane if agent else None,
        workspace=None,
        foreground=bool(agent and agent.foreground),
        resume=None,
    )


def unrecorded(root: Path, live: Iterable[LiveAgent]) -> list[LiveAgent]:
    """Return the root's agents whose record was deleted. No agent is started before its record is written."""
    return [agent for agent in live if agent.belongs_to(root) and not os.path.exists(agent.folder / "run.json")]


def adopt_unrecorded(root: Path) -> None:
    """Give each agent whose run folder was deleted a new one, so that it can be woken and can report."""
    for agent in unrecorded(root, live_agents()):
        make_folders(agent.folder / "inbox")
        (agent.folder / "run.json").touch()
        save(derive(agent.folder))


def save(run: Run) -> None:
    write_record(run.folder / "run.json", {name: value for name, value in asdict(run).items() if name != "folder"})


def run_folders(root: Path, seat: str) -> list[Path]:
    return [seat_dir(root, seat) / name for name in names_in(seat_dir(root, seat)) if name[0].isdigit()]
