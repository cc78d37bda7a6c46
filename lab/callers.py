"""Who is running this command: the Captain, an overseer, a coworker, a job or the autopilot."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from lab.runs import Run

Kind = Literal["captain", "overseer", "coworker", "job", "autopilot"]

CARRIED = "OVERSEER_CARRIED"
"""Names the caller of a command that was carried here from a lab on another machine."""

_autopilot_blocks: list[None] = []
"""One entry for each open `as_autopilot` block, in any thread."""


class Caller(NamedTuple):
    kind: Kind
    root: Path | None = None
    """The root that started the run or job. None for a person, the autopilot, or a run whose record is gone."""
    name: str = ""
    """An agent's seat, or a job's group."""


def current_caller() -> Caller:
    """Work out who is running this command.

    A run whose record is gone counts as a coworker with no task, which may do the least.
    """
    if is_autopilot():
        return Caller("autopilot")
    job = os.environ.get("OVERSEER_JOB")
    if job:
        folders = Path(job).parents  # ROOT/.ace-local/overseer/jobs/GROUP/ATTEMPT
        return Caller("job", folders[4], folders[0].name) if len(folders) > 4 else Caller("job")
    if not os.environ.get("OVERSEER_RUN"):
        carried = _carried()
        return carried if carried and carried.kind != "captain" else _started_by_agent() or carried or Caller("captain")
    from lab import runs

    run = runs.enclosing_run()
    if not run:
        return Caller("coworker")
    return Caller("overseer" if run.seat == runs.OVERSEER else "coworker", run.root, run.seat)


def _started_by_agent() -> Caller | None:
    """Tell a process that an agent or a job started, although its variables have been cleared. It may do the least."""
    import resource

    import psutil

    from lab.system import keeper
    from lab.system.processes import environment_of

    if sys.platform == "linux" and 0 <= resource.getrlimit(keeper.MARK_LIMIT)[1] <= keeper.MARK:
        return Caller("coworker")
    with suppress(psutil.Error):
        for env in map(environment_of, psutil.Process().parents()):
            if keeper.BROKER in env:  # Inside a sandbox, only an installation of the agent's own can be reached.
                break
            if env.get("OVERSEER_JOB") or env.get("OVERSEER_RUN"):
                return Caller("job" if env.get("OVERSEER_JOB") else "coworker")
    return None


def calling_run() -> "Run | None":
    """The run that this command was called from; None for a person, a job or the autopilot."""
    if is_autopilot() or not os.environ.get("OVERSEER_RUN"):
        return None
    from lab import runs

    return runs.enclosing_run()


def carried_caller(kind: Kind, satellite: Path, name: str) -> str:
    """Return the value of CARRIED. The caller's root is the satellite, so no task or case here is its own."""
    return json.dumps([kind, str(satellite), name])


def _carried() -> Caller | None:
    if not os.environ.get(CARRIED):
        return None
    kind, satellite, name = json.loads(os.environ[CARRIED])
    return Caller(kind, Path(satellite) if name else None, name)


def is_autopilot() -> bool:
    return bool(_autopilot_blocks)


@contextmanager
def as_autopilot() -> Iterator[None]:
    """Make this whole process the autopilot, which is in no run. The processes that it starts do not inherit that."""
    _autopilot_blocks.append(None)
    try:
        yield
    finally:
        _autopilot_blocks.pop()
