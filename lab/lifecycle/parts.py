"""What a plan changes about the life cycle of its tasks and of its branch. Nothing here reads or writes."""

from lab.lifecycle import gate, rules
from lab.lifecycle.complaints import declined_key, was_sent
from lab.lifecycle.decisions import Decision, Over
from lab.lifecycle.view import View
from lab.plans.parts import Report, Stage
from lab.settings.sections import Config


def report_of(view: View, decision: Decision, config: Config) -> Report:
    """What a part tells the plan's home while it waits, or once it is over."""
    plan, work, heads = view.plan, view.work, view.heads
    assert plan
    declined, merged = plan.order.declined, work.shipment.merged if work else None
    return Report(
        stage=_stage(view, decision, config),
        members=plan.members,
        head=merged.head if merged else rules.lineage(view)[-1] if heads else "",
        base=str(work.base) if work else "",
        checkout=str(work.worktree) if work else "",
        url=work.shipment.pull.url if work and work.shipment.pull else "",
        asks=config.ship.approval != "forge",
        unreviewed=gate.by_hand(view),
        found=view.evidence if heads or not plan.reported or not merged else plan.reported.found,
        in_the_way=plan.in_the_way,
        heard=declined.case if declined and was_sent(view, declined_key(declined.case)) else "",
    )


def _stage(view: View, decision: Decision, config: Config) -> Stage:
    if view.work and view.work.shipment.merged:
        return "done" if isinstance(decision, Over) else "merged"
    if isinstance(decision, Over):
        return "cancelled"
    if decision.phase == "approved":
        return "approved"
    if not view.heads or decision.phase in ("held", "queued"):
        return "working"
    missing = {each.name for each in gate.conditions(view, config) if each.blocks}
    return "ready" if missing - {"checks", "objections", "rules"} == {"approval"} else "working"
