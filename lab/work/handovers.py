"""Which tasks the autopilot drives, and whether `stop --all` has halted it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Literal

from lab.file_index import Entries, Summary, read_records
from lab.files import DamagedRecord, locked, make_folders, names_in
from lab.records import load_record, save_record
from lab.roots import make_state_dir, state_dir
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


@dataclass(frozen=True)
class _Halt:
    at: float


def autopilot_dir(root: Path) -> Path:
    return state_dir(root) / "autopilot"


def handovers_dir(root: Path) -> Path:
    return autopilot_dir(root) / "tasks"


@contextmanager
def hold_handovers(root: Path) -> Iterator[None]:
    """The lock to hold from reading a handover until its change is saved. It is never held for long."""
    make_state_dir(root)
    make_folders(handovers_dir(root))
    with locked(state_dir(root) / "handovers.lock"):
        yield


def load_handover(root: Path, task_id: str) -> Handover | None:
    """Load a task's handover to the autopilot.

    A damaged record counts as `released`, so that its task moves only when told to.
    """
    try:
        return load_record(_file(root, task_id), Handover)
    except DamagedRecord:
        return Handover(task_id, False, "captain", 0, 0, "released")


def all_handovers(root: Path) -> list[Handover]:
    """List the handovers, oldest first. Damaged ones are left out, so that they hold up no other task."""
    read, entries = _scan(root)
    return sorted([*entries.derive("ended", _ended), *(each for each in read if isinstance(each, Handover))], key=_age)


def damaged_handovers(root: Path) -> list[Path]:
    return [each for each in _scan(root)[0] if isinstance(each, Path)]


def open_handovers(root: Path) -> list[Handover]:
    """Oldest first."""
    found = (each for each in _scan(root)[0] if isinstance(each, Handover) and each.state == "open")
    return sorted(found, key=_age)


def _scan(root: Path) -> tuple[list[Handover | Path | None], Entries]:
    """Read the handovers, with its path for a damaged one. Those that have ended come from an index."""

    def read(path: Path) -> Handover | Path | None:
        try:
            return load_record(path, Handover)
        except DamagedRecord:
            return path

    def summarise(each: Handover | Path | None) -> Summary | None:
        return list(vars(each).values()) if isinstance(each, Handover) and each.state == "ended" else None

    return read_records(handovers_dir(root), " ".join(each.name for each in fields(Handover)), read, summarise)


def _ended(entries: Entries) -> list[Handover]:
    return sorted((Handover(*values) for _, values in entries.summaries()), key=_age)


def _age(handover: Handover) -> tuple[float, str]:
    return handover.at, handover.task


def save_handover(root: Path, handover: Handover) -> None:
    save_record(_file(root, handover.task), handover)


def end_handover(root: Path, task_id: str, outcome: str) -> None:
    """Note that a task under the autopilot is over. Any other is left alone."""
    if load_handover(root, task_id):
        with hold_handovers(root):
            handover = load_handover(root, task_id)
            if handover and handover.state == "open":
                save_handover(root, replace(handover, state="ended", ended_at=time.time(), outcome=outcome))


def forget_handover(root: Path, task_id: str) -> None:
    _file(root, task_id).unlink(missing_ok=True)


def may_dispatch(root: Path, task_id: str) -> bool:
    """Whether `work.dispatch: auto` may take a pending task: not if someone has it, or a coworker has made it."""
    from lab.tasks.origins import made_by_coworker  # It loads the task stores, which a start does not need.

    known = load_handover(root, task_id)
    if (known and known.state != "ended") or made_by_coworker(root, task_id):
        return False
    # A task that is done, but whose file was set back by a checkout, must not be done twice.
    work = load_work(root, task_id)
    return not work or (not work.shipment.merged and (work.pruned or work.shipment.cancelled))


def has_autopilot_work(settings: Settings) -> bool:
    root = settings.root
    return settings.config.work.dispatch == "auto" or bool(open_handovers(root)) or has_open_plans(root)


def has_open_plans(root: Path) -> bool:
    return bool(names_in(autopilot_dir(root) / "plans/open"))


def halted_at(root: Path) -> float | None:
    path = autopilot_dir(root) / "halted.json"
    try:
        halt = load_record(path, _Halt)
    except DamagedRecord:
        return path.stat().st_mtime
    return halt.at if halt else None


def set_halted(root: Path, halted: bool) -> None:
    if halted:
        make_state_dir(root)
        save_record(autopilot_dir(root) / "halted.json", _Halt(time.time()))
    else:
        (autopilot_dir(root) / "halted.json").unlink(missing_ok=True)


def _file(root: Path, task_id: str) -> Path:
    return handovers_dir(root) / f"{work_key(task_id)}.json"
