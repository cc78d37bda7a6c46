"""Giving a task a clean record when an earlier task had its id. The earlier one keeps all it had, under another id."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lab import runs, state
from lab.cases import load_cases
from lab.cases.files import hold_cases, update_case
from lab.roots import state_dir
from lab.tasks.task import Task
from lab.usage import store
from lab.work import Work, hold_work, save_work
from lab.work.handovers import forget_handover
from lab.work.identity import earlier_work, retired_id
from overseer.work.attempts import give_up


def retire_earlier_work(root: Path, task: Task) -> None:
    """Do nothing unless the id has been reused. The old record goes last, so a kill leaves this to be done again."""
    if not earlier_work(root, task):
        return
    with hold_work(root, task.id):
        old = earlier_work(root, task)
        if not old:
            return
        if not old.closed:
            old = give_up(root, replace(old, shipment=replace(old.shipment, cancelled=True)))
        kept = _renamed(old)
        _move_seats(root, old, kept)
        _move_records(root, old, kept)
        with hold_cases(root):
            for case in load_cases(root).items:
                if case.task.lower() == old.task.lower():
                    update_case(case, {"task": kept.task})
        with state.transaction(root):
            forget_handover(root, old.task)
            state.rekey(root, old.key, kept.key)
            save_work(root, kept)


def _renamed(old: Work) -> Work:
    kept = replace(old, task=retired_id(old))
    assignments = (
        replace(
            each,
            id=f"{each.role}-{kept.key}-{each.attempt}",
            verify_log=each.verify_log and each.verify_log.replace(f"/jobs/{old.key}/", f"/jobs/{kept.key}/"),
        )
        for each in old.assignments
    )
    return replace(kept, assignments=tuple(assignments))


def _move_seats(root: Path, old: Work, kept: Work) -> None:
    for before, after in zip(old.assignments, kept.assignments, strict=True):
        with store.renaming(root, before.id, after.id, kept.task), suppress(FileNotFoundError):
            runs.seat_dir(root, before.id).rename(runs.seat_dir(root, after.id))


def _move_records(root: Path, old: Work, kept: Work) -> None:
    """Rename the task's jobs and its final records."""
    for pattern in (f"jobs/{old.key}", f"records/{old.key}-{'[0-9a-f]' * 12}.json"):
        for path in list(state_dir(root).glob(pattern)):
            path.rename(path.with_name(kept.key + path.name.removeprefix(old.key)))
