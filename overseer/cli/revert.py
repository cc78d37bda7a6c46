import click

from lab.errors import OverseerError
from lab.plans.parts import part_of
from lab.repository.remotes import base_ref
from lab.settings import Settings
from lab.system import git
from lab.tasks import load_tasks
from lab.tasks.changes import create_task
from lab.text import one_line
from overseer.cli._output import acting, current_root, print_status
from overseer.cli._target import Target, targeting
from overseer.cli.plan import set_going
from overseer.cli.run import choose, hand_over
from overseer.landing import reverting
from overseer.plans import submitting
from overseer.plans.locating import locate_plan
from overseer.work import find_work

_ASKS = "It is checked, and then you are asked to approve it."


@click.command()
@click.argument("task")
@acting("revert")
def command(task: str, dry_run: bool, output: str) -> None:
    """Undo a merged task or plan, with a new commit that you approve.

    If later work is in the way, a worker resolves that.
    """
    if found := locate_plan(current_root(), task.rpartition("/")[2]):
        settings = Target(found[0]).settings()
        plan = submitting.reverting_plan(settings, found[1], dry_run)
        if dry_run:
            print_status("dry_run", f"Would revert the plan {found[1].id}.", output, id=None)
        else:
            set_going(settings, plan, output, _ASKS)
        return
    with targeting(task) as target:
        undone, new = _reverting_task(target.settings(), target.task, dry_run)
    fields = {"reverts": undone, "project": target.project or None}
    if dry_run:
        print_status("dry_run", f"Would revert {target.name(undone)}. {_ASKS}", output, task=None, **fields)
        return
    remarks = hand_over(choose(current_root(), (target.name(new),)), offline=False)
    text = " ".join([f"{target.name(new)} reverts {target.name(undone)}.", _ASKS, *remarks])
    print_status("running", text, output, task=new, **fields)


def _reverting_task(settings: Settings, name: str, dry_run: bool) -> tuple[str, str]:
    """Return the ids of the merged task and of the one that reverts it, which is made unless it is under way."""
    root, work = settings.root, find_work(settings.root, name, "overseer run {}")
    change, part = reverting.merged_change(settings, work.task), part_of(root, work)
    if part and not part.shipment.merged:
        cause = f"{work.task} has only landed on its plan's branch"
        raise OverseerError(cause, f"`overseer plan amend {work.lands_in} TEXT` adds a task that undoes it")
    for each in load_tasks(root).by_id.values():
        if each.page.text("reverts") == work.task and not each.finished:
            return work.task, each.id
    base = str((part or work).base)
    tip = None if settings.config.ship.forge else git.commit_of(root, base_ref(settings, base))
    if tip and (result := reverting.undone(root, change, tip)).tree == result.base_tree:
        raise OverseerError(f"{base} holds nothing of {work.task} any more, so there is nothing to revert")
    text = f"Undo what {work.task} changed, and keep all later work."
    made = create_task(root, one_line(f"Revert: {work.title}", 200), text, {"reverts": work.task}, dry_run=dry_run)
    return work.task, made.task.id
