"""Find agents without their records, by the run folder that each has in its environment."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from lab.roots import state_dir
from lab.system.processes import Process, environment_of, identify


@dataclass(frozen=True)
class LiveAgent:
    folder: Path
    """Its run folder, which may no longer exist."""
    process: Process
    foreground: bool
    server: str | None
    pane: str | None
    path: str
    """Its PATH."""

    @property
    def seat(self) -> str:
        return self.folder.parent.name

    def belongs_to(self, root: Path) -> bool:
        return self.folder.parent.parent == state_dir(root) / "runs"


def live_agents() -> list[LiveAgent]:
    """Return the agents of every root that can be seen from here.

    A run's agent is its oldest process with a terminal. What a dead agent leaves behind has lost the pane's terminal.
    """
    found: dict[Path, LiveAgent] = {}
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            agent = _agent(pid) if _has_terminal(pid) else None
            if agent:
                rivals = (found.get(agent.folder, agent), agent)
                found[agent.folder] = min(rivals, key=lambda each: (each.process.started, each.process.pid))
    return list(found.values())


def _agent(pid: int) -> LiveAgent | None:
    env = environment_of(psutil.Process(pid))
    if not env.get("OVERSEER_RUN"):
        return None
    process = identify(pid)
    if not process:
        return None
    server, pane = tmux_place(env)
    return LiveAgent(Path(env["OVERSEER_RUN"]), process, os.getsid(pid) != pid, server, pane, env.get("PATH", ""))


def tmux_place(env: Mapping[str, str]) -> tuple[str | None, str | None]:
    """Return the socket of the tmux server and the id of the pane that a process with this environment is in."""
    server = env.get("TMUX", "").rsplit(",", 2)[0] or None
    return server, env.get("TMUX_PANE") if server else None


def _has_terminal(pid: int) -> bool:
    if not psutil.LINUX:
        return psutil.Process(pid).terminal() is not None
    # On Linux, psutil misses each terminal that was opened since it first looked.
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as stat:
        return stat.read(1024).rpartition(b")")[2].split()[4:5] != [b"0"]


def folders_in_use() -> set[Path]:
    """Return the run folder of every process that has one, be it an agent or something that an agent started."""
    named = (environment_of(process).get("OVERSEER_RUN") for process in psutil.process_iter())
    return {Path(folder) for folder in named if folder}
