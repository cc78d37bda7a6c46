import sys
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path

import click

from lab.callers import as_autopilot, current_caller
from lab.errors import OverseerError, describe
from lab.hosts.calls import at_project
from lab.lifecycle.look_at_plan import look_at_plan
from lab.lifecycle.plans import unreached
from lab.lifecycle.scene import Scene
from lab.plans import branch_of, part_task, planner_task
from lab.plans.reach import part_root
from lab.plans.records import Plan, hold_plans, load_plan, save_plan
from lab.plans.text import MAX_BYTES, changed_lines
from lab.remote_roots import Elsewhere, beside, host_of
from lab.runs import refuse_sandbox
from lab.settings import Settings, load_settings
from lab.system.brokered import is_brokered, open_named
from lab.system.files import read_text
from lab.text import one_line
from lab.work.handovers import set_halted
from observe.status.plans import plan_status
from overseer.addressing import lab_roots
from overseer.autopilot.advancing import advance
from overseer.cli._arming import arm_eyes
from overseer.cli._hosts import send_as_input
from overseer.cli._output import (
    acting,
    current_root,
    format_option,
    print_json,
    print_result,
    print_status,
    say,
    warn,
)
from overseer.cli._target import Target
from overseer.engine import reconcile
from overseer.engine.plans import PlanSubject
from overseer.permissions import require
from overseer.plans import planner, showing, submitting, trying
from overseer.plans.locating import find_plan
from overseer.work.reporting import report


@click.group()
def command() -> None:
    """Turn a goal into tasks, which you approve and merge as one."""


@command.command()
@click.argument("goal")
@click.option(
    "--project", "projects", multiple=True, metavar="ID", help="In a lab: read only this project. Repeatable."
)
@acting("plan new")
def new(goal: str, projects: tuple[str, ...], dry_run: bool, output: str) -> None:
    """Have a planner read the code and propose a plan for GOAL. - is standard input."""
    settings = Target(current_root()).settings()
    root = settings.root
    plan = submitting.with_goal(root, _stdin() if goal == "-" else goal, projects)
    planner.check(settings, plan)
    if dry_run:
        print_status("dry_run", "A planner would read the code and propose a plan.", output, id=None)
        return
    refuse_sandbox()
    with hold_plans(root):
        plan = save_plan(root, submitting.with_goal(root, plan.goal, projects))
    set_going(settings, plan, output, "You are asked to approve it once it is written.")


@command.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True))
@click.option(
    "--revises",
    metavar="ID",
    help="The plan that it changes, also a running one. By default, one submitted from the same file.",
)
@acting()
def submit(file: str, revises: str | None, dry_run: bool, output: str) -> None:
    """Check the plan in FILE and ask the Captain to approve it. - is standard input."""
    own = submitting.planners_plan()
    try:
        root, earlier = own or (find_plan(current_root(), revises) if revises else (current_root(), None))
    except Elsewhere:
        if file != "-":
            send_as_input(file, read_text(Path(file), MAX_BYTES, open_named))
        raise
    require("plan submit", root, planner_task(own[1].id, own[1].planners) if own else None)
    settings, path = (
        Target(root).settings(),
        None if file == "-" else Path(file) if is_brokered() else Path(file).resolve(),
    )
    text = read_text(path, MAX_BYTES, open_named) if path else _stdin()
    with nullcontext() if dry_run else hold_plans(root):
        earlier = load_plan(root, earlier.id) if earlier else None
        if own and earlier and not earlier.awaits_planner and earlier.text != text:
            raise OverseerError(f"the plan {earlier.id} no longer awaits your revision", "End your turn")
        plan = submitting.with_text(settings, text, path, earlier, keep_copy=bool(own))
        if not dry_run:
            if not own:
                submitting.dismiss_planner(root, plan)
            submitting.keep(root, plan)
    warn(*plan.warnings)
    if dry_run:
        said = "The plan is valid, and the Captain would be asked."
        print_status("dry_run", said, output, id=None, case=None, warnings=plan.warnings)
        return
    set_going(settings, plan, output, "You have nothing left to do: end your turn." if own else "")
    if own:
        sys.stdout.flush()  # Once it has reported, the planner may be ended at any moment.
        report("success", f"Submitted the plan {plan.id}.")


@command.command()
@click.argument("plan_id", metavar="ID")
@click.argument("text")
@acting("plan amend")
def amend(plan_id: str, text: str, dry_run: bool, output: str) -> None:
    """Have a planner add, change or drop tasks that have not landed. You approve the difference first.

    To write the change yourself, edit the plan's file. A TEXT of - is standard input.
    """
    root, plan = find_plan(current_root(), plan_id)
    settings, text = Target(root).settings(), _stdin() if text == "-" else text
    planner.check(settings, submitting.with_wish(settings, plan, text))
    if dry_run:
        print_status("dry_run", f"A planner would propose a change to the plan {plan.id}.", output, id=plan.id)
        return
    refuse_sandbox()
    with hold_plans(root):
        before = load_plan(root, plan.id) or plan
        if (plan := submitting.with_wish(settings, before, text)) != before:
            submitting.dismiss_planner(root, before)
            save_plan(root, plan)
    set_going(settings, plan, output, "You are asked to approve the change once it is written.")


def _stdin() -> str:
    data = sys.stdin.buffer.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise OverseerError(f"the text is larger than the limit of {MAX_BYTES:,} bytes", "Shorten it")
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n")


def set_going(settings: Settings, plan: Plan, output: str, more: str) -> None:
    """Take the plan's first steps, so that its case exists, and arm the eyes for the rest."""
    root = settings.root
    if current_caller().kind != "coworker":
        for each in lab_roots(root):
            set_halted(each, False)
    _steer_now(settings, plan.id)
    remarks = arm_eyes([root], f"the plan {plan.id} is saved, but nothing moves it")
    plan = load_plan(root, plan.id) or plan
    status = plan_status(Scene(settings), plan)
    state = "has begun" if status.status == "planning" else f"is {status.status.replace('_', ' ')}"
    said = [f"The plan {plan.id} {state}.", status.reason, more]
    said += [f"Next: `{status.command}`."] if status.command and not more else []
    text = " ".join(filter(None, (*said, *remarks)))
    fields = {"id": plan.id, "case": status.case, "branch": branch_of(plan.id), "file": plan.file or None}
    print_status(status.status, text, output, **fields, warnings=plan.warnings)


def _steer_now(settings: Settings, plan: str) -> None:
    with as_autopilot():
        for taken in reconcile(PlanSubject(settings, plan, afresh=True)).taken:
            if taken.error:
                cause = f"the plan {plan} is saved, but: {describe(taken.error)}"
                raise OverseerError(cause, "The autopilot tries that again")


@command.command()
@click.argument("plan_id", metavar="ID")
@format_option()
def show(plan_id: str, output: str) -> None:
    """Show a plan, with the phase of each of its tasks."""
    root, plan = find_plan(current_root(), plan_id)
    settings = Target(root).settings()
    if output == "json":
        print_json(showing.document(settings, plan))
        return
    status = showing.live_status(settings, plan)
    lines = [f"{plan.id}: {status.title}", f"{status.status.replace('_', ' ').capitalize()}. {status.reason}"]
    lines += [f"Cost: {status.cost} at list prices"] if status.cost else []
    lines += [f"Next: {status.command}"] if status.command else []
    lines += ["", *showing.tree_lines(status, reasons=not plan.ended_at)] if status.tasks else []
    lines += ["", plan.answers_text] if plan.answers else []
    if plan.amended_from:
        lines += ["", "The change that awaits you:", *changed_lines(plan.amended_from, plan.text)]
    if plan.text and not plan.draft:
        lines += ["", *(f"Warning: {warning}" for warning in plan.warnings), f"From {plan.file}:", plan.text.rstrip()]
    say("\n".join(lines))


@command.command("list")
@format_option()
def list_plans(output: str) -> None:
    """List the plans. In a lab, also those of its projects."""
    entries, lines, troubles = [], [], []
    for root, project in lab_roots(current_root()).items():
        statuses, unread = showing.all_statuses(root)
        troubles += unread
        for status in statuses:
            entries.append(asdict(status) | {"project": project or None})
            where = f"{project}: " if project else ""
            lines.append(f"{status.id}  {status.status.replace('_', ' '):<17}  {where}{one_line(status.title, 80)}")
    warn(*troubles)
    none = "No plan can be read." if troubles else 'No plans yet. `overseer plan new "GOAL"` begins one.'
    print_result({"plans": entries, "count": len(entries)}, "\n".join(lines) or none, output)
    sys.exit(bool(troubles))


@command.command("try")
@click.argument("plan_id", metavar="ID")
@click.option("--project", metavar="ID", help="Only this project's part.")
@acting("plan try")
def try_plan(plan_id: str, project: str | None, dry_run: bool, output: str) -> None:
    """Print the path of a prepared checkout of the plan's head. A commit made there joins the plan, unreviewed."""
    home, plan = find_plan(current_root(), plan_id)
    if not plan.draft:
        raise OverseerError(f"the plan {plan.id} has not been approved, so it has no branch")
    if project not in (None, *plan.draft.projects):
        raise OverseerError(f"the plan {plan.id} has no part in '{one_line(project or '', 80)}'")
    merged = look_at_plan(Scene(load_settings(home)), plan).merged
    checkouts = []
    for name in [project] if project else [each for each in plan.draft.projects if each not in merged]:
        path, head = at_project(home, name, trying.checkout_of, plan.id, dry_run)
        checkouts.append({"project": name or None, "path": str(beside(part_root(home, name), path)), "head": head})
    if not checkouts:
        raise OverseerError(f"the plan {plan.id} is merged already")
    fields = {"status": "dry_run" if dry_run else "ready", "id": plan.id, "path": checkouts[0]["path"]}
    print_result(fields | {"checkouts": checkouts}, "\n".join(str(each["path"]) for each in checkouts), output)


@command.command()
@click.argument("plan_id", metavar="ID")
@acting("plan cancel")
def cancel(plan_id: str, dry_run: bool, output: str) -> None:
    """Give a plan up: cancel its tasks and end their agents. Its branch and every file stay."""
    root, plan = find_plan(current_root(), plan_id)
    settings = Target(root).settings()
    with nullcontext() if dry_run else hold_plans(root):
        plan = load_plan(root, plan.id) or plan
        view = look_at_plan(Scene(settings), plan)
        if plan.draft and len(view.merged) == len(plan.draft.projects):
            raise OverseerError(
                f"the plan {plan.id} is merged, so there is nothing to cancel", f"See `overseer revert {plan.id}`"
            )
        if not (dry_run or plan.ended_at):
            save_plan(root, replace(plan, cancelled=True))
    if not dry_run:
        submitting.dismiss_planner(root, plan)
        _steer_now(settings, plan.id)
        _end_agents(settings, plan)
        for host in unreached(look_at_plan(Scene(settings), load_plan(root, plan.id) or plan)):
            warn(f"{host} works on until its link is back")
    text = f"{'Would cancel' if dry_run else 'Cancelled'} the plan {plan.id}."
    text += f" Its branch {branch_of(plan.id)} stays." if plan.draft else ""
    text += f" Its merge in {', '.join(view.merged)} stands." if view.merged else ""
    print_status("dry_run" if dry_run else "cancelled", text, output, id=plan.id)


def _end_agents(settings: Settings, plan: Plan) -> None:
    """The eyes would do it too, but only in a moment."""
    status = plan_status(Scene(settings), plan)
    names = [(None, planner_task(plan.id, plan.planners)), *((task.project, task.task) for task in status.tasks)]
    with as_autopilot():
        for project, task in (*names, *((part.project, part_task(plan.id)) for part in status.parts)):
            root = part_root(settings.root, project or "")
            if task and not host_of(root):  # A host's eyes have been told.
                advance(root, task)
