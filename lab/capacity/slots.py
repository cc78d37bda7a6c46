"""Whether one more coworker may be launched: the pause, the slots and the day's budgets."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from lab import membership, state
from lab.capacity.budgets import day_budgets
from lab.errors import OverseerError
from lab.membership import lab_over
from lab.remote_roots import hosts_dir, is_satellite
from lab.roots import make_state_dir
from lab.settings import Settings, load_settings
from lab.system.files import locked
from lab.usage import Budget
from lab.work import Assignment, Work, unpruned_work
from lab.work.finished import finished_launches

_DAY = 86400
PAUSE = state.fact("pause", str)


class Hold(NamedTuple):
    reason: str
    until: float
    """When it may end with no command run. A slot may come free at any moment, by a death."""
    by_launches: bool = False
    """Whether it is the day's limit on launches."""


@contextmanager
def hold_capacity(root: Path) -> Iterator[None]:
    """The lock to hold from asking for `refusals` until the reservation is saved. A lab has one for all."""
    lab = lab_over(root)
    with locked(make_state_dir(lab or root) / "capacity.lock"), _across_hosts(lab):
        yield
    if lab:
        state.announce_change(lab)  # For the other projects' `queue` rows, which would else have to watch each other.


def _across_hosts(lab: Path | None) -> AbstractContextManager[None]:
    if not (lab and is_satellite(lab)):
        return nullcontext()
    from lab.capacity.loads import lab_lock

    return lab_lock(lab)


def pause_of(root: Path) -> str | None:
    """Why `root` itself is paused, which may be empty; None if it is not."""
    return PAUSE.load(root)


def set_pause(root: Path, reason: str | None) -> None:
    with hold_capacity(root):
        PAUSE.save(root, "", reason)


def refusals(settings: Settings, asking: Work | None = None) -> list[str]:
    """Every reason why no launch can be reserved now. `asking` is a task's record without the one to launch."""
    return [hold.reason for hold in holds(settings, asking)]


def holds(settings: Settings, asking: Work | None = None, budgets: Sequence[Budget] | None = None) -> list[Hold]:
    """List the reasons why no coworker may be launched now.

    `budgets` are the day's, for a caller that has read them.
    """
    root, limits = settings.root, settings.config.work
    lab = lab_over(root)
    names = {lab or root: "project", root: "project"} | ({lab: "lab"} if lab else {})
    reasons = [
        Hold(f"the {name} is paused{why and f' ({why})'}: run `overseer resume` in {each}", math.inf)
        for each, name in names.items()
        if (why := pause_of(each)) is not None
    ]
    works = {work.key: work for work in (*unpruned_work(root), asking) if work}
    since = time.time() - _DAY
    finished = finished_launches(root, since, but=asking.key if asking else "")
    own = [(root, each) for work in works.values() for each in work.assignments]
    who = "the lab" if lab == root else "the project"
    reasons += _past(who, own, limits.max_active, limits.max_launches_per_day, launches=finished)
    shared = (settings if lab == root else load_settings(lab)) if lab else None
    if shared and shared.own:
        slots, budget = (
            getattr(shared.config.work, name) if shared.own.get("work", name) is not None else None
            for name in ("max_active", "max_launches_per_day")
        )
        if slots is not None or budget is not None:
            others = {shared.root, *membership.members(shared.root)} - {root}
            for other in others:
                with suppress(OverseerError, OSError):  # That project's need, which must not stop this one's launches.
                    own += [(other, each) for work in unpruned_work(other) for each in work.assignments]
                    finished += finished_launches(other, since)
            held, launches = _on_other_machines(shared.root, slots)
            reasons += _past("the lab", own, slots, budget, held, [*finished, *launches])
    budgets = day_budgets(settings) if budgets is None else budgets
    reasons += [Hold(each.spent_reason, each.until or math.inf) for each in budgets if each.spent]
    return list({hold.reason: hold for hold in reasons}.values())


def _on_other_machines(lab: Path, slots: int | None) -> tuple[int, Sequence[float]]:
    """Count the slots that the lab's other machines hold, and date their launches."""
    if not hosts_dir(lab).is_dir():
        return 0, ()
    from lab.capacity.loads import load_elsewhere

    load = load_elsewhere(lab, slots)
    return load.active, load.launches


def _past(
    who: str,
    known: Sequence[tuple[Path, Assignment]],
    slots: int | None,
    budget: int | None,
    held: int = 0,
    launches: Sequence[float] = (),
) -> Iterator[Hold]:
    if slots is not None and held + sum(holds_slot(root, each) for root, each in known) >= slots:
        yield Hold(f"{who} has no free slot (work.max_active is {slots})", 0 if slots else math.inf)
    since = time.time() - _DAY
    spent = sorted(at for at in (*launches, *(each.launched_at for _, each in known)) if at and at > since)
    if budget is not None and len(spent) >= budget:
        reason = f"{who} has spent its budget for 24 hours (work.max_launches_per_day is {budget})"
        yield Hold(reason, spent[-budget] + _DAY if budget else math.inf, by_launches=True)


def holds_slot(root: Path, assignment: Assignment) -> bool:
    """Whether it counts against `max_active`: from its reservation until its report is taken or its agent dies."""
    if assignment.state != "reserved":
        return False
    from lab import runs  # Here, so that observing a project with no coworkers does not pay for it.

    try:
        run = runs.latest(root, assignment.id)
    except (OverseerError, OSError):
        return True
    return not (run and run.began and run.process.alive() is False)
