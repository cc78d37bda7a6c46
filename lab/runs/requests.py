"""Asking a run's courier to interrupt a turn or to compact. It takes a request by deleting the file of that name."""

from typing import Literal

from lab.runs import Run
from lab.runs.state import RunState
from lab.system.files import write_whole

Request = Literal["interrupt", "compact"]


def request(run: Run, state: RunState, name: Request) -> None:
    """Leave a request for a run's courier, and note after which message it was made."""
    write_whole(run.folder / f"{name}-after", _newest_message(state))
    run.mark(name)


def requested_at(run: Run, state: RunState, name: Request) -> float | None:
    """When this was last requested, if the run has been sent no message since."""
    note = run.folder / f"{name}-after"
    try:
        return note.stat().st_mtime if note.read_text() == _newest_message(state) else None
    except FileNotFoundError:
        return None


def was_interrupted(run: Run, state: RunState) -> bool:
    """Whether the agent is idle because its courier cut its last turn short at our request."""
    asked = state.agent == "idle" and requested_at(run, state, "interrupt") is not None
    return asked and not (run.folder / "interrupt").exists()


def _newest_message(state: RunState) -> str:
    return "".join(message.sent.id for message in state.recent[-1:])
