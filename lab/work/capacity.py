"""Whether one more coworker may be launched: the pause, the slots and the day's budget."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from lab import membership
from lab.files import locked, read_record, write_record
from lab.roots import is_lab, make_state_dir
from lab.settings import Settings, load_settings
from lab.work import Assignment, Work, all_work, work_dir

_DAY = 86400


def lab_over(root: Path) -> Path | None:
    """The lab whose pause and limits cover `root`, which may be that lab."""
    return membership.lab_of(root) or (root if is_lab(root) else None)


def hold_capacity(root: Path) -> AbstractContextManager[None]:
    """The lock to hold from asking for `refusals` until the reservation is saved. A lab has one for all."""
    return locked(make_state_dir(lab_over(root) or root) / "capacity.lock")


def pause_of(root: Path) -> str | None:
    """Why `root` itself is paused, which may be empty; None if it is not."""
    record = read_record(work_dir(root) / ".paused.json")
    return None if record is None else str(record["reason"])


def set_pause(root: Path, reason: str | None) -> None:
    with hold_capacity(root):
        (make_state_dir(root) / "work").mkdir(exist_ok=True)
        if reason is None:
            (work_dir(root) / ".paused.json").unlink(missing_ok=True)
        else:
            write_record(work_dir(root) / ".paused.json", {"reason": reason}, durable=True)


def refusals(settings: Settings, asking: Work | None = None) -> list[str]:
    """Every reason why no launch can be reserved now. `asking` is a task's record without the one to launch."""
    root, limits = settings.root, settings.config.work
    lab = lab_over(root)
    reasons = [
        f"the {'lab' if each == lab else 'project'} is paused{why and f' ({why})'}: run `overseer resume` in {each}"
        for each in dict.fromkeys((lab or root, root))
        if (why := pause_of(each)) is not None
    ]
    works = {work.key: work for work in (*all_work(root), asking) if work}
    own = [(root, each) for work in works.values() for each in work.assignments]
    reasons += _past("the lab" if lab == root else "the project", own, limits.max_active, limits.max_launches_per_day)
    shared = (settings if lab == root else load_settings(lab)) if lab else None
    if shared and shared.own:
        slots, budget = (
            getattr(shared.config.work, name) if shared.own.get("work", name) is not None else None
            for name in ("max_active", "max_launches_per_day")
        )
        if slots is not None or budget is not None:
            others = {shared.root, *membership.members(shared.root)} - {root}
            theirs = [(other, each) for other in others for work in all_work(other) for each in work.assignments]
            reasons += _past("the lab", own + theirs, slots, budget)
    return list(dict.fromkeys(reasons))


def _past(who: str, known: Sequence[tuple[Path, Assignment]], slots: int | None, budget: int | None) -> Iterator[str]:
    if slots is not None and sum(holds_slot(root, each) for root, each in known) >= slots:
        yield f"{who} has no free slot (work.max_active is {slots})"
    since = time.time() - _DAY
    if budget is not None and sum((each.reserved_at or 0) > since for _, each in known) >= budget:
        yield f"{who} has spent its budget for 24 hours (work.max_launches_per_day is {budget})"


def holds_slot(root: Path, assignment: Assignment) -> bool:
    """From its reservation until its report is taken or its agent is known to be dead."""
    if assignment.state != "reserved":
        return False
    from lab import runs  # Here, so that observing a project with no coworkers does not pay for it.

    run = runs.latest(root, assignment.id)
    return not (run and run.began and run.process.alive() is False)
