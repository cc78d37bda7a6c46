"""From a reviewed commit to a task that is merged, released and recorded: publish, gate, merge, ship, record."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from lab.errors import OverseerError, describe
from lab.files import Busy
from lab.forges.model import ForgeError
from lab.settings import Settings
from lab.work import Work, hold_work, load_work, save_work
from lab.work.finished import cases_for
from lab.work.progress import next_of
from lab.work.shipment import Condition
from overseer.delegation import find_work
from overseer.delegation.launching import task_of
from overseer.delegation.telling import told
from overseer.permissions import require

Status = Literal["published", "merged", "done", "running", "waiting", "rework", "blocked", "dry_run"]


@dataclass(frozen=True, kw_only=True)
class Result:
    """What `publish`, `merge` and `ship` report. The field names are public."""

    status: Status
    task: str
    message: str
    head: str | None = None
    number: int | None = None
    url: str | None = None
    commit: str | None = None
    """The merged commit."""
    case: str | None = None
    """The case that awaits the Captain."""
    missing: tuple[Condition, ...] = ()
    steps: tuple[dict[str, object], ...] = ()
    next: str | None = None


def result(settings: Settings, work: Work, status: Status, message: str, **more: Any) -> Result:
    pull, merged = work.shipment.pull, work.shipment.merged
    known: dict[str, Any] = {"number": pull.number, "url": pull.url or None} if pull else {}
    known |= {"head": merged.head, "commit": merged.commit} if merged else {}
    known["next"] = next_of(settings, work, cases_for(settings.root, work.task))
    return Result(status=status, task=work.task, message=message, **known | more)


def shippable(root: Path, name: str) -> Work:
    work = find_work(root, name)
    if not work.branch:
        raise OverseerError(f"{work.task} is a bootstrap or only reads, so it has no branch to ship")
    return work


@contextmanager
def shipping(settings: Settings, name: str, doing: str, dry_run: bool) -> Iterator[Work]:
    """Hold the task's work. A failure that will not pass by itself is saved, for `status` to show the Captain."""
    require(doing)
    root = settings.root
    work = shippable(root, name)
    with nullcontext() if dry_run else hold_work(root, work.task):
        work = load_work(root, work.task) or work
        if not work.shipment.done_at:
            task = task_of(root, work)
            if task.finished and not (task.status == "done" and work.shipment.merged):
                remedy = f"To take it up again, run `overseer task update {task.id} --status in-progress`"
                raise OverseerError(f"{task.id} is {task.status}", remedy)
            if work.pruned:
                raise OverseerError("this task has no worktree any more", "Begin again with `overseer work-on`")
        afresh = replace(work, shipment=replace(work.shipment, obstacle="", cancelled=False))
        if dry_run:
            yield afresh
            return
        obstacle = ""
        try:
            yield save_work(root, afresh) if work.shipment.cancelled else afresh
        except (OverseerError, OSError) as error:
            obstacle = work.shipment.obstacle if isinstance(error, Busy | Premature) else _lasting(error)
            raise
        finally:
            work = load_work(root, work.task) or work
            told(settings, note(root, work, obstacle=obstacle) if obstacle != work.shipment.obstacle else work)


class Outdated(OverseerError):
    """The pull request or the base changed between the look and the merge. Nothing was merged."""


class Premature(OverseerError):
    """The command came before its turn. That is no news for the Captain."""


def _lasting(error: OverseerError | OSError) -> str:
    """Describe an error without the times and addresses by which one outage would look like many."""
    passing = isinstance(error, ForgeError) and error.kind in ("rate_limit", "timeout", "unreachable")
    return "The forge did not answer. Trying again is safe." if passing else describe(error)


def note(root: Path, work: Work, **changes: Any) -> Work:
    """Save a change to the shipment. The caller holds the work."""
    return save_work(root, replace(work, shipment=replace(work.shipment, **changes)))
