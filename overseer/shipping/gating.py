"""`gate`: each condition for a merge, with its evidence, as the life cycle sees it."""

import time
from dataclasses import dataclass
from typing import Literal

from lab.errors import OverseerError, describe
from lab.forges.model import Details
from lab.lifecycle.decide import course, next_command
from lab.lifecycle.decisions import Do
from lab.lifecycle.look import look
from lab.lifecycle.scene import Scene
from lab.lifecycle.view import NOT_ASKED, View
from lab.settings import Settings
from lab.work.shipment import Condition
from observe.reports import TaskReport
from overseer.landing.forge import pull_id, read_pull, target_of
from overseer.shipping.results import shippable


@dataclass(frozen=True)
class Gate:
    """The field names are public."""

    status: Literal["ready", "blocked", "merged"]
    task: str
    head: str
    base: str
    number: int | None
    url: str | None
    conditions: tuple[Condition, ...]
    unseen: str | None
    """Why the forge's part is unknown."""
    next: str | None

    @property
    def missing(self) -> tuple[Condition, ...]:
        return tuple(each for each in self.conditions if each.blocks)


def gate(settings: Settings, name: str, *, offline: bool = False) -> Gate:
    """Check each condition for a task's merge.

    With `offline` it uses no network, and what only the forge knows is `unknown`.
    """
    work = shippable(settings.root, name)
    seen: Details | str = NOT_ASKED
    id = pull_id(work)
    if id and not (offline or work.shipment.merged):
        try:
            target = target_of(settings, work)
            assert target
            seen = read_pull(settings, work, target, id)
        except (OverseerError, OSError) as error:
            seen = describe(error)
    return gate_of(settings, look(Scene(settings), work.task, work, forge=seen, gate=True))


def gate_of(settings: Settings, view: View) -> Gate:
    """Build the gate's report from a view that was taken with `gate=True`."""
    work, report = view.work, TaskReport(settings, view)
    assert work
    pull, merged = work.shipment.pull, work.shipment.merged
    place = str(work.base), pull.number if pull else None, pull.url or None if pull else None
    if merged and view.dropped_from and not work.shipment.done_at:
        lost = Condition("rules", "missing", f"{view.dropped_from} does not hold its merge")
        return Gate("blocked", work.task, merged.head, *place, (lost,), None, report.next)
    if merged:
        return Gate("merged", work.task, merged.head, *place, report.conditions, None, report.next)
    if not (view.heads and view.heads.tip):
        raise OverseerError(f"the branch {work.branch} does not exist", "Restore it, or run `overseer work-on`")
    found = report.conditions
    status: Literal["ready", "blocked", "merged"] = "blocked" if any(each.blocks for each in found) else "ready"
    if isinstance(view.forge, Details) and view.forge.pull.state == "merged":
        status = "merged"
    afresh = course(view, settings.config, time.time()) if view.obstacle else None
    command = next_command(view, afresh) if isinstance(afresh, Do) else report.next
    unseen = view.forge if isinstance(view.forge, str) and pull_id(work) else None
    return Gate(status, work.task, view.heads.head, *place, found, unseen, command)
