"""`gate`: each condition for a merge, with its evidence, as the life cycle sees it."""

import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from lab import git
from lab.cases import Case, load_cases
from lab.errors import OverseerError, describe
from lab.forges.model import Details
from lab.lifecycle import gate as conditions
from lab.lifecycle import heads
from lab.lifecycle.assignments import verify_job
from lab.lifecycle.decide import course, decide, next_command
from lab.lifecycle.decisions import Do
from lab.lifecycle.gate import reviewed
from lab.lifecycle.look import look
from lab.lifecycle.scene import Scene
from lab.lifecycle.view import NOT_ASKED, View
from lab.settings import Settings
from lab.work import Work
from lab.work.shipment import Condition
from overseer.shipping import shippable
from overseer.shipping.forge import pull_id, read_pull, target_of

__all__ = ["reviewed"]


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
    return judge(settings, work, load_cases(settings.root).items, seen)


def judge(settings: Settings, work: Work, cases: Sequence[Case], seen: Details | str = NOT_ASKED) -> Gate:
    """Work out the gate from what has been read.

    `seen` is the pull request, or why it was not read. A merged task gives the gate as it stood then.
    """
    return gate_of(settings, look(Scene(settings, cases), work.task, work, forge=seen, gate=True))


def gate_of(settings: Settings, view: View) -> Gate:
    """Build the gate's report from a view that was taken with `gate=True`."""
    work, config, now = view.work, settings.config, time.time()
    assert work
    pull, merged = work.shipment.pull, work.shipment.merged
    place = str(work.base), pull.number if pull else None, pull.url or None if pull else None
    decision = decide(view, config, now)
    if merged:
        return Gate("merged", work.task, merged.head, *place, merged.conditions, None, next_command(view, decision))
    if not (view.heads and view.heads.tip):
        raise OverseerError(f"the branch {work.branch} does not exist", "Restore it, or run `overseer work-on`")
    found = conditions.conditions(view, config)
    status: Literal["ready", "blocked", "merged"] = "blocked" if any(each.blocks for each in found) else "ready"
    if isinstance(view.forge, Details) and view.forge.pull.state == "merged":
        status = "merged"
    without_obstacle = course(view, config, now) if work.shipment.obstacle else None
    if isinstance(without_obstacle, Do):
        decision = without_obstacle
    unseen = view.forge if isinstance(view.forge, str) and pull_id(work) else None
    return Gate(status, work.task, view.heads.head, *place, found, unseen, next_command(view, decision))


def merge_command(work: Work) -> str:
    return f"overseer merge --task {shlex.quote(work.task)}"


def branch_tip(settings: Settings, work: Work) -> str:
    tip = git.commit_of(settings.root, f"refs/heads/{work.branch}")
    if not tip:
        raise OverseerError(f"the branch {work.branch} does not exist", "Restore it, or run `overseer work-on`")
    return tip


def pushed_by_another(settings: Settings, work: Work, commit: str) -> bool:
    """Whether the remote's `commit` holds something that never was on our branch."""
    return heads.pushed_by_another(settings.root, work, commit, branch_tip(settings, work))


def at_work(settings: Settings, work: Work) -> str:
    """Who may still change the worktree; empty if nobody."""
    return conditions.busy(look(Scene(settings), work.task, work))


def verified(settings: Settings, work: Work, head: str) -> Condition:
    return conditions.verified(verify_job(settings, work, head), head, settings.config)
