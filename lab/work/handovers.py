"""Which tasks the autopilot drives, and whether `stop --all` has halted it."""

import math
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from lab import state
from lab.settings import Settings
from lab.work import load_work, work_key

By = Literal["captain", "overseer", "dispatch", "plan", "routine"]


@dataclass(frozen=True)
class Handover:
    task: str
    private: bool
    by: By
    """Who handed the task over. `dispatch` is the setting `work.dispatch: auto`."""
    at: float
    renewed_at: float
    """When `run` last named the task. What failed before then is tried afresh."""
    state: Literal["open", "released", "ended"] = "open"
    ended_at: float | None = None
    outcome: str = ""
    """`done` or `cancelled`, once it has ended."""
    offline: bool = False
    """Whether its branch starts from the copy of the base that is here, with the remote not asked."""


_HANDOVERS = state.Column("tasks", "handover", Handover)
_HOUR = 3600
_HALT = state.fact("halt", float)


def load_handover(root: Path, task_id: str) -> Handover | None:
    return _HANDOVERS.load(root, work_key(task_id))


def live_handovers(root: Path) -> list[Handover]:
    """List the handovers, oldest first, without those that ended over an hour ago and are nobody's to hear of."""
    return sorted(_HANDOVERS.select(root, "handed_until > ?", (time.time() // _HOUR - 1) * _HOUR), key=_age)


def forget_ended(root: Path, before: float) -> None:
    for handover in _HANDOVERS.select(root, "handed_until < ?", before):
        forget_handover(root, handover.task)


def open_handovers(root: Path) -> list[Handover]:
    """Oldest first."""
    return [each for each in live_handovers(root) if each.state == "open"]


def _age(handover: Handover) -> tuple[float, str]:
    return handover.at, handover.task


def save_handover(root: Path, handover: Handover) -> None:
    until = handover.ended_at if handover.state == "ended" and handover.by != "overseer" else math.inf
    _HANDOVERS.save(root, work_key(handover.task), handover, mode=handover.state, handed_until=until)


def end_handover(root: Path, task_id: str, outcome: str) -> None:
    """Note that a task under the autopilot is over. Any other is left alone."""
    if load_handover(root, task_id):
        with state.transaction(root):
            handover = load_handover(root, task_id)
            if handover and handover.state == "open":
                save_handover(root, replace(handover, state="ended", ended_at=time.time(), outcome=outcome))


def forget_handover(root: Path, task_id: str) -> None:
    _HANDOVERS.save(root, work_key(task_id), None, mode=None, handed_until=None)


def may_dispatch(root: Path, task_id: str, path: str) -> bool:
    """Whether `work.dispatch: auto` may take a pending task: not if someone has it, or a coworker has made it."""
    from lab.tasks.origins import made_by_coworker  # It loads the task stores, which a start does not need.

    known = load_handover(root, task_id)
    if (known and known.state != "ended") or made_by_coworker(root, task_id, path):
        return False
    # A task that is done, but whose file was set back by a checkout, must not be done twice.
    work = load_work(root, task_id)
    return not work or (not work.shipment.merged and (work.pruned or work.shipment.cancelled))


def has_autopilot_work(settings: Settings) -> bool:
    root = settings.root
    return settings.config.work.dispatch == "auto" or bool(open_handovers(root)) or has_open_plans(root)


def has_tasks_or_plans(root: Path) -> bool:
    """Whether any task was ever begun or handed over here, or any plan submitted."""
    return bool(state.query(root, "SELECT 1 WHERE EXISTS (SELECT 1 FROM tasks) OR EXISTS (SELECT 1 FROM plans)"))


def open_plan_ids(root: Path) -> list[str]:
    return [key for (key,) in state.query(root, "SELECT key FROM plans WHERE plan NOT NULL AND ended_at IS NULL")]


def has_open_plans(root: Path) -> bool:
    return bool(open_plan_ids(root))


def halted_at(root: Path) -> float | None:
    return _HALT.load(root)


def set_halted(root: Path, halted: bool) -> None:
    if halted or halted_at(root):
        _HALT.save(root, "", time.time() if halted else None)
