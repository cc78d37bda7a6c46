"""`publish`: push the task's branch, open its pull request once, and post each verdict once."""

from contextlib import nullcontext

from lab.cases import Case
from lab.lifecycle import steps
from lab.lifecycle.look import look
from lab.lifecycle.scene import Scene
from lab.settings import Settings
from lab.work import Work, hold_work, load_work
from lab.work.shipment import Condition
from observe.reports import TaskReport
from overseer.engine import reconcile, verbs
from overseer.landing.forge import pull_id, target_of
from overseer.landing.pushing import branch_tip
from overseer.shipping.results import Premature, Result, result, shipping, subject_of


def publish(settings: Settings, name: str, *, dry_run: bool = False) -> Result:
    with (
        shipping(settings, name, "publish", dry_run) as found,
        nullcontext() if dry_run else hold_work(settings.root, found.task),
    ):
        work = load_work(settings.root, found.task) or found
        if work.shipment.merged:
            return result(settings, work, "merged", "It is already merged. Nothing was published.")
        target = target_of(settings, work)
        if not target:
            remedy = f"`overseer merge --task {work.task}` merges into the local {work.base}"
            raise Premature("ship.server is not set, so there is nowhere to publish", remedy)
        head = branch_tip(settings, work)
        reported = any(each.state == "succeeded" and each.head == head for each in work.assignments)
        if not reported and _proofs(settings, work)["review"].blocks:
            remedy = f"Let its roles finish, or run `overseer handoff --task {work.task} --role reviewer --reason TEXT`"
            raise Premature(f"no accepted report covers {head}, the tip of {work.branch}", remedy)
        if dry_run:
            doing = f"update {pull_id(work)}" if pull_id(work) else f"open a draft pull request in {target.repo}"
            return result(settings, work, "dry_run", f"Would push {head} to {work.branch} and {doing}.", head=head)

        done = reconcile(subject_of(settings, work, verbs.PUBLISH)).taken[-1].result
        work = load_work(settings.root, work.task) or work
        if done == "Merged":
            said = f"Someone has merged {pull_id(work)}. Nothing was published."
            return result(settings, work, "merged", said, next=steps.Merge().command(work.task))
        unmet = {name for name, each in _proofs(settings, work).items() if each.blocks} & {
            "verify",
            "review",
            "approval",
        }
        asks = settings.config.ship.approval != "forge" and unmet == {"approval"}
        case = reconcile(subject_of(settings, work, verbs.ASK_APPROVAL)).taken[-1].result if asks else None
        waiting = case.id if isinstance(case, Case) and not case.answer else None
        said = f"{done} {pull_id(work)} at {head}."
        said += f" The case {waiting} asks the Captain to approve it." if waiting else ""
        return result(settings, work, "published", said, head=head, case=waiting)


def _proofs(settings: Settings, work: Work) -> dict[str, Condition]:
    report = TaskReport(settings, look(Scene(settings), work.task, work, gate=True))
    return {each.name: each for each in report.conditions}
