"""What to do about a gate that is shut: an ordered list of rules. Nothing here reads or writes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from lab.forges.model import Details
from lab.lifecycle import forge_waits, gate, steps
from lab.lifecycle.blame import cannot_verify
from lab.lifecycle.decisions import Ask, Decision, Do, Phase, Wait
from lab.lifecycle.view import Heads, View
from lab.settings.sections import Config
from lab.work import REVIEWER, Work
from lab.work.shipment import Condition


@dataclass(frozen=True)
class ShutGate:
    view: View
    work: Work
    heads: Heads
    phase: Phase
    missing: Mapping[str, Condition]
    unmended: bool
    """Whether a worker has had a complaint that still stands."""
    config: Config
    now: float

    @property
    def reasons(self) -> str:
        return "; ".join(f"{name}: {each.evidence}" for name, each in self.missing.items())

    @property
    def pull(self) -> Details | None:
        return self.view.forge if isinstance(self.view.forge, Details) else None

    @property
    def pull_is_unread(self) -> bool:
        published = self.work.shipment.pull
        return published is not None and published.number is not None and not self.pull

    @property
    def left(self) -> set[str]:
        """The missing conditions that the forge will not meet by itself."""
        return (
            set(self.missing) - {"checks", "rules"} - ({"pull_request", "objections"} if self.pull_is_unread else set())
        )

    @property
    def asks_captain(self) -> bool:
        return self.config.ship.approval != "forge"


def open_the_gate(shut: ShutGate) -> Decision:
    """Do what meets a missing condition, or say who can."""
    return next(filter(None, (rule(shut) for rule in _RULES)))


def held(reason: str) -> Ask:
    return Ask("held", reason, "captain", steps.Recheck(), "shipping_held")


def about_answer(view: View) -> str:
    case = gate.standing_approval(view)
    return f"The Captain has answered {case.id}." if case and case.answer else ""


def _wait_for_coworker(shut: ShutGate) -> Decision | None:
    return Wait(shut.phase, shut.reasons, "agent") if gate.busy(shut.view) else None


def _review_again(shut: ShutGate) -> Decision | None:
    if "review" not in shut.missing or REVIEWER not in shut.work.roles or shut.heads.head != shut.heads.tip:
        return None
    reason = f"Review it again: {shut.missing['review'].evidence}."
    return Do(shut.phase, reason, steps.NewAttempt(REVIEWER, reason, excused=True))


def _verify(shut: ShutGate) -> Decision | None:
    job = shut.view.verify
    if "verify" not in shut.missing or shut.missing.keys() & {"worktree", "review"}:
        return None
    if not job or job.status == "lost":
        return Do(shut.phase, f"`verify` has not run on {shut.heads.head}.", steps.Verify())
    if job.status == "running":
        return Wait("verifying", f"`verify` is running. Its log is {job.log}.", "job", until=0, job=job)
    return cannot_verify(shut.view, shut.phase, steps.Verify(again=True)) if job.is_inconclusive else None


def _publish(shut: ShutGate) -> Decision | None:
    heads, published = shut.heads, shut.work.shipment.pull
    if gate.holds_back(shut.view):
        return None
    unpushed = heads.unpushed or not (published and heads.tip in published.heads)
    if shut.phase == "unpublished" or (shut.config.ship.forge and unpushed and not heads.foreign):
        return Do("unpublished", "The forge lacks its newest commit or verdict.", steps.Publish())
    if shut.pull and shut.pull.pull.head != heads.head and not shut.unmended:
        return forge_waits.for_the_push(shut.view, shut.phase, shut.now)
    return None


def _hold_for_a_person(shut: ShutGate) -> Decision | None:
    if REVIEWER not in shut.work.roles:
        reason = "It has no reviewer, so a person merges it."
        return Ask("unreviewed", reason, "captain", steps.Recheck(), "shipping_held")
    return held(shut.reasons) if shut.unmended or shut.missing.keys() & {"worktree", "verify", "review"} else None


def _leave_draft_early(shut: ShutGate) -> Decision | None:
    is_draft = shut.pull and shut.pull.pull.draft
    return (
        forge_waits.leave_draft(shut.view, shut.phase)
        if shut.view.handover and is_draft and not gate.holds_back(shut.view)
        else None
    )


def _await_answer(shut: ShutGate) -> Decision | None:
    case = gate.standing_approval(shut.view) if shut.asks_captain and "approval" in shut.missing else None
    if case and not case.answer and (shut.left == {"approval"} or "objections" in shut.left):
        return Ask("awaiting_approval", "It awaits the Captain's approval.", "captain", steps.Approve(case.id), None)
    return None


def _read_pull(shut: ShutGate) -> Decision | None:
    if not shut.pull_is_unread:
        return None
    if shut.asks_captain:
        return Do(shut.phase, about_answer(shut.view) or "Its pull request is to be read.", steps.ReadForge())
    return Wait(shut.phase, "It can be merged once another account has approved it.", "forge", steps.ReadForge())


def _ask_approval(shut: ShutGate) -> Decision | None:
    if shut.left & {"pull_request", "conflicts"}:
        return held(shut.reasons)
    if shut.left != {"approval"} or not shut.asks_captain:
        return None
    if shut.view.part:
        return Wait("awaiting_approval", "It waits for the approval of its whole plan.", "dependency")
    return Do(shut.phase, about_answer(shut.view) or "The Captain is to be asked.", steps.AskApproval())


def _wait_for_forge(shut: ShutGate) -> Decision:
    if not shut.pull:
        return Wait(shut.phase, shut.reasons, "forge", steps.ReadForge())
    if shut.pull.pull.draft and "objections" not in shut.missing:
        return forge_waits.leave_draft(shut.view, shut.phase)
    missing = set(shut.missing)
    return forge_waits.on_the_forge(shut.view, shut.pull, shut.phase, missing, shut.reasons, shut.config, shut.now)


_RULES: tuple[Callable[[ShutGate], Decision | None], ...] = (
    _wait_for_coworker,
    _review_again,
    _verify,
    _publish,
    _hold_for_a_person,
    _leave_draft_early,
    _await_answer,
    _read_pull,
    _ask_approval,
    _wait_for_forge,
)
