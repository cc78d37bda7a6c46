"""Whether one more coworker may be launched: the pause, the slots, the memory and the day's budgets."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from lab import membership, state
from lab.capacity import memory
from lab.capacity.budgets import day_budgets, limit_set_in
from lab.errors import OverseerError
from lab.membership import lab_over
from lab.remote_roots import hosts_dir, is_satellite
from lab.roots import make_state_dir
from lab.settings import Settings, load_settings
from lab.system.files import locked
from lab.usage import DAY, Budget
from lab.work import Assignment, Work, unpruned_work
from lab.work.finished import finished_launches

PAUSE = state.fact("pause", str)


class Hold(NamedTuple):
    reason: str
    until: float
    """When it may end with no command run. A slot may come free at any moment, by a death."""
    by_launches: bool = False
    """Whether it is the day's limit on launches."""


class Use(NamedTuple):
    active: int
    """The slots that are held."""
    launches: list[float]
    """When each coworker of the last 24 hours was launched."""


@contextmanager
def hold_capacity(root: Path) -> Iterator[None]:
    """The lock to hold from asking for `refusals` until the reservation is saved. A lab has one for all."""
    lab = lab_over(root)
    with locked(make_state_dir(lab or root) / "capacity.lock"), ExitStack() as across_hosts:
        if lab and is_satellite(lab):
            from lab.capacity.loads import lab_lock

            across_hosts.enter_context(lab_lock(lab))
        yield
    if lab:
        state.announce_change(lab)  # For the other projects' `queue` rows, which would else have to watch each other.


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
    shared = settings if lab in (root, None) else load_settings(lab or root)
    reasons += [Hold(str(each.bar).rstrip("."), math.inf) for each in (settings, shared) if each.bar]
    own = _use_of(root, asking)
    who = "the lab" if lab == root else "the project"
    reasons += _over_limits(who, own, limits.max_active, limits.max_launches_per_day)
    if lab:
        slots, most_launches = limit_set_in(shared, "max_active"), limit_set_in(shared, "max_launches_per_day")
        if slots is not None or most_launches is not None:
            others = {lab, *membership.members(lab)} - {root}
            use = total_use(others, own, _on_other_machines(lab, slots))
            reasons += _over_limits("the lab", use, slots, most_launches)
    if shortage := memory.shortage(settings, asking):
        reasons.append(Hold(shortage, 0))
    budgets = day_budgets(settings) if budgets is None else budgets
    reasons += [Hold(each.spent_reason, each.until or math.inf) for each in budgets if each.spent]
    return list({hold.reason: hold for hold in reasons}.values())


def total_use(roots: Iterable[Path], *known: Use) -> Use:
    """Add what `roots` use to what is `known`. A fault in one is its own need, and must not stop another's launches."""
    uses = list(known)
    for root in roots:
        with suppress(OverseerError, OSError):
            uses.append(_use_of(root))
    return Use(sum(use.active for use in uses), [at for use in uses for at in use.launches])


def _use_of(root: Path, asking: Work | None = None) -> Use:
    works = {work.key: work for work in (*unpruned_work(root), asking) if work}
    assignments = [assignment for work in works.values() for assignment in work.assignments]
    since = time.time() - DAY
    launches = [each.launched_at for each in assignments if each.launched_at and each.launched_at > since]
    launches += finished_launches(root, since, but=asking.key if asking else "")
    return Use(sum(holds_slot(root, assignment) for assignment in assignments), launches)


def _on_other_machines(lab: Path, slots: int | None) -> Use:
    if not hosts_dir(lab).is_dir():
        return Use(0, [])
    from lab.capacity.loads import load_elsewhere

    load, since = load_elsewhere(lab, slots), time.time() - DAY
    return Use(load.active, [at for at in load.launches if at > since])


def _over_limits(who: str, use: Use, slots: int | None, most_launches: int | None) -> Iterator[Hold]:
    if slots is not None and use.active >= slots:
        yield Hold(f"{who} has no free slot (work.max_active is {slots})", 0 if slots else math.inf)
    if most_launches is not None and len(use.launches) >= most_launches:
        reason = f"{who} has spent its budget for 24 hours (work.max_launches_per_day is {most_launches})"
        until = sorted(use.launches)[-most_launches] + DAY if most_launches else math.inf
        yield Hold(reason, until, by_launches=True)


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
