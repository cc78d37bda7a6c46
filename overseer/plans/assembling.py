"""The steps of a plan's part: making its branch and tasks, assembling the whole, and reporting to the plan's home.

The caller holds the part's work.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from lab import jobs, state
from lab.cases import load_cases
from lab.errors import OverseerError
from lab.lifecycle import gate
from lab.lifecycle.assignments import SETUP
from lab.lifecycle.concerns import assumptions
from lab.lifecycle.view import InPlan, View
from lab.plans.costs import part_cost
from lab.plans.parts import Report, fix_key, load_made, part_of, save_report
from lab.plans.text import PlannedTask
from lab.repository import merges
from lab.repository.remotes import base_ref, base_remote
from lab.roots import is_git_top
from lab.settings import Settings
from lab.system import git
from lab.tasks.changes import set_status
from lab.text import one_line
from lab.work import ASSEMBLY, REVIEWER, Assignment, Work, hold_work, load_work, save_work
from lab.work.checkout import changed_files
from lab.work.half_checkouts import clear_half_checkout
from lab.work.notes import load_notes
from overseer.changes import as_stat, change_of
from overseer.landing import local
from overseer.landing.queue import hold_queue
from overseer.plans import members
from overseer.plans.unseen import refuted_findings
from overseer.work import Refusal, launching, task_of, worktree
from overseer.work.attempts import plan_attempt
from overseer.work.base import base_branch, fetch_branch, starting_point
from overseer.work.roles import planned_from

_MERGE_IN = "merge-base-in"
"""The job that merges the base into the plan's branch, in the plan's worktree."""


def make_tasks(settings: Settings, view: View) -> None:
    """Make whatever is missing of the plan's branch, its checkout, its tasks and the task that fixes the whole."""
    root, plan = settings.root, view.plan
    assert plan
    work = view.work or _new_work(settings, view.task, plan.order.title)
    launching.end_trial(root, work)
    if not is_git_top(work.worktree) and (checkout := worktree.check_out(settings, work)[1]):
        checkout.require(worktree.NOT_MADE)
    wanted = list(plan.order.tasks)
    if work.upcoming and work.upcoming.role == ASSEMBLY and work.upcoming.reason:
        wanted.append(_fix(work, work.upcoming))
    made = dict(load_made(root, plan.order.plan))
    for planned in wanted:
        if planned.key not in made:
            task = members.create(root, plan.order.plan, planned, made)
            made[planned.key] = task.id
            with hold_work(root, task.id), state.transaction(root):
                members.hand_over(root, plan.order.plan, [task], made)
    own = task_of(root, work)
    if own.status == "pending":
        set_status(root, own, "in-progress")


def _new_work(settings: Settings, task_id: str, title: str) -> Work:
    path, branch = worktree.location(settings, task_id)
    base = base_branch(settings)
    work = Work(task_id, title, True, path, branch, base, starting_point(settings, base), (ASSEMBLY, REVIEWER))
    if reasons := list(worktree.in_the_way(settings.root, work)):
        raise Refusal(f"{task_id} cannot start", reasons)
    return save_work(settings.root, planned_from(work, ASSEMBLY))


def _fix(work: Work, upcoming: Assignment) -> PlannedTask:
    text = f"All the tasks of the plan have landed on {work.branch}, and the whole was sent back. Mend this:"
    return PlannedTask(fix_key(upcoming.attempt), one_line(f"Fix: {work.title}", 200), f"{text}\n\n{upcoming.reason}")


def assemble(settings: Settings, view: View, work: Work, again: bool) -> None:
    """Do the reserved assembly: merge the base in, run `setup`, and report the result as a worker would.

    From there the life cycle verifies it and has it reviewed, as it does any task's commit.
    """
    root, assignment = settings.root, work.current
    assert assignment and view.plan
    with launching.giving_back(root, work):
        launching.end_trial(root, work)
        clear_half_checkout(work.worktree, jobs.latest(root, work.key, _MERGE_IN))
        if files := changed_files(work):
            cause = f"{work.worktree} has uncommitted changes: {one_line(', '.join(files), 300)}"
            raise OverseerError(cause, "Commit or restore them")
        setup = jobs.latest(root, work.key, SETUP)
        if not (setup and setup.status == "running"):
            conflict = _merge_base_in(settings, work)
            if conflict:
                before = work.assignments[: work.assignments.index(assignment)]
                once_more = bool(before) and before[-1].failed_by == "conflict"
                plan_attempt(root, work.failed(assignment.id, conflict, "conflict"), ASSEMBLY, conflict, once_more)
                return
        ready = worktree.prepare(settings, work, again)
    if isinstance(ready, Work):
        head = git.commit_of(root, f"refs/heads/{work.branch}")
        said = {"head": head, "summary": "\n".join(_contents(settings, view.plan, ready)), "profile": None}
        lasts = (getattr(load_work(root, each.task), "current", None) for each in view.plan.members)
        made_by = "code" if all(last and last.made_by == "code" for last in lasts) else "agent"
        save_work(root, ready.with_assignment(assignment.id, state="reported", made_by=made_by, **said))


def catch_up(settings: Settings, task: Work) -> None:
    """Merge the base into the branch of the plan that a task belongs to."""
    part = part_of(settings.root, task)
    assert part
    with hold_work(settings.root, part.task), hold_queue(settings.root):
        if conflict := _merge_base_in(settings, part):
            raise OverseerError(conflict)


def _merge_base_in(settings: Settings, work: Work) -> str:
    """Merge the base into the plan's branch. If that conflicts, return what to tell a worker."""
    root, name = settings.root, str(work.base)
    if settings.config.ship.forge:
        fetch_branch(root, name, base_remote(settings))
    base, tip = git.commit_of(root, base_ref(settings, name)), git.commit_of(root, f"refs/heads/{work.branch}")
    if not (base and tip):
        raise OverseerError(f"the branch {work.branch if base else name} does not exist", "Restore it")
    if git.is_ancestor(root, base, tip):
        return ""
    if files := merges.merged(root, tip, base).conflicts:
        listed = one_line(", ".join(files), 300)
        remedy = f"Run `git merge {base}`, resolve the conflicts, and commit."
        return f"The plan's branch conflicts with {name}: {listed}. {remedy}"
    into_plan = replace(work, base=work.branch, title=f"{name} into {work.title}")
    local.move_base(settings, into_plan, local.merged_commit(settings, into_plan, base, tip), _MERGE_IN)
    return ""


def _contents(settings: Settings, plan: InPlan, work: Work) -> Iterator[str]:
    """The part's tasks, and what they assumed."""
    root = settings.root
    critical = {task.key for task in plan.order.tasks if task.critical}
    for each in plan.members:
        marks = " (critical)" * (each.key in critical) + " (cancelled, and left out)" * (each.state == "cancelled")
        yield f"- {each.task}: {each.title}{marks}. {one_line(each.report, 600)}".rstrip()
        yield from (f"  - message: {one_line(str(said), 600)}" for said in load_notes(root, each.task).messages)
    own = {work.task, *(each.task for each in plan.members)}
    for case in assumptions([case for case in load_cases(root).items if case.task in own]):
        yield f"- assumed by {case.task}: {case.title} {one_line(case.assumption, 1000)}"


def report(settings: Settings, view: View, news: Report) -> None:
    """Save the part's report for the plan's home. One that is ready gets what the approval is to say."""
    root, plan, work = settings.root, view.plan, view.work
    assert plan
    if work and view.heads and news.stage in ("ready", "approved"):
        change = change_of(settings, work, news.head)
        lines = list(_contents(settings, plan, load_work(root, work.task) or work))
        tasks = [work.task, *(each.task for each in plan.members if each.task)]
        refuted = refuted_findings(root, tasks)
        lines += [f"- refuted in {one_line(text, 1000)}" for text in refuted]
        proofs = (
            each for each in gate.conditions(view, settings.config) if each.name in ("verify", "review", "checks")
        )
        lines += [f"- {each.name}: {each.evidence.replace(news.head, news.head[:8])}" for each in proofs]
        lines += [f"- the reviewer said: {one_line(each.summary, 1000)}" for each in work.verdicts[-1:]]
        steps = ", ".join(step.name for step in settings.config.ship.steps)
        lines += [f"- after the merge these steps run: {steps}"] if steps else []
        news = replace(news, fork=change.base, evidence="\n".join([*lines, "", *as_stat(change.patches(root), 20)]))
    with suppress(OverseerError, OSError):  # Usage that cannot be read is a need of its own, and holds up no plan.
        news = replace(news, cost=part_cost(settings, plan.order.plan))
    save_report(root, plan.order.plan, news)
