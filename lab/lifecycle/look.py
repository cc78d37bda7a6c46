"""Reading one task's facts into a `View`. It writes nothing and uses no network."""

import time
from contextlib import suppress
from dataclasses import replace

from lab import jobs
from lab.capacity import slots
from lab.cases import Case
from lab.errors import OverseerError
from lab.forges.model import Details
from lab.lifecycle import assignments
from lab.lifecycle.choosing import choose, follows_failure
from lab.lifecycle.heads import holds_merge, read_heads, with_inspection
from lab.lifecycle.members import with_plan
from lab.lifecycle.scene import Scene
from lab.lifecycle.turns import has_passed_in_batch, turn_ahead
from lab.lifecycle.view import NOT_ASKED, RedBase, View
from lab.plans.parts import part_of
from lab.repository.remotes import base_ref
from lab.system import git
from lab.system.stamps import modified_at
from lab.verifying.results import check_name, evidence_of, red_base_of
from lab.work import ASSEMBLY, Assignment, Work, load_work
from lab.work.errands import ends_unmerged, errand_of, load_errand
from lab.work.half_checkouts import TRIAL_CHECKOUT, needs_clearing
from lab.work.notes import SHIPPING, Notes, load_notes
from lab.work.ship_rules import settings_for


def look(
    scene: Scene,
    task_id: str,
    work: Work | None = None,
    *,
    forge: Details | str | None = None,
    holding: bool = False,
    gate: bool = False,
    private: bool = False,
) -> View:
    """Read all that `decide` needs about a task.

    `work` and `forge` are for a caller that has just read them, and `holding` for one that holds the task's lock.
    Git is asked only once the task's roles have succeeded, or for the `gate`. `private` names the tree of a task that
    has neither work nor a handover.
    """
    root, handover = scene.root, scene.handover(task_id)
    work = work or scene.works.get(task_id.lower()) or load_work(root, task_id)
    if work and work.shipment.done_at and not (handover and work.pruned):
        notes = load_notes(root, work.task) if handover else Notes()
        halted_at, errand = scene.halted_at if handover else None, errand_of(root, work)
        cases = _cases_of(scene, work.task) if handover or holding else ()
        done = View(work.task, None, work, notes, handover, halted_at, scene.digest, errand=errand, cases=cases)
        return with_plan(scene, done)

    task_id = work.task if work else task_id
    private = work.private if work else private or bool(handover and handover.private)
    begun = bool(work and work.current and not work.pruned)
    view = View(
        task=task_id,
        facts=scene.task_facts(task_id, private, begun),
        work=work,
        notes=load_notes(root, task_id),
        handover=handover,
        halted_at=scene.halted_at if handover else None,
        settings=scene.digest,
        has_overseer=scene.has_overseer,
        untrusted=scene.settings.awaiting_trust is not None,
        errand=load_errand(root, task_id) if private else None,
        cases=_cases_of(scene, task_id) if work else (),
    )
    if not work or work.pruned:
        return with_plan(scene, _with_spending(scene, replace(view, holds=tuple(scene.holds))))
    view = replace(view, obstacle=_obstacle(work, view.notes))
    view = _with_assignment(scene, view, work, holding)
    if work.shipment.merged:
        stands = view.facts is not None and view.facts.status == "done" and not work.shipment.done_at
        dropped_from = "" if stands else dropped_from_base(scene, work)
        view = replace(view, last_step=assignments.last_step(root, work), dropped_from=dropped_from)
        view = replace(view, setup=assignments.ship_setup(root, work))
    elif work.branch and (gate or (work.finished and not ends_unmerged(view.errand, work))):
        view = _with_heads(scene, view, work, forge, thorough=holding or gate)
    if view.heads or view.progress in ("reported", "checked") or work.shipment.merged:
        view = replace(view, short_of_memory=scene.short_of_memory, red_base=_red_base(scene, view, work))
    return with_plan(scene, replace(view, changed_at=_changed_at(view, work)))


def _red_base(scene: Scene, view: View, work: Work) -> RedBase | None:
    """The task that is to mend a red base is blamed as any other."""
    job = next((each for each in (view.trial, view.verify) if each), None)
    found = red_base_of(job.folder) if job and job.is_red else None
    if not (job and found) or (view.facts and view.facts.mends_base):
        return None
    settings, part, (commit, log) = scene.settings, part_of(scene.root, work), found
    tip = scene.tip_of(base_ref(settings, str(work.base)))
    trunk = scene.tip_of(base_ref(settings, str(part.base))) if part else None
    inspected = view.notes.inspection
    has_moved = tip not in (None, commit) and not (inspected and (inspected.start, inspected.base) == (commit, tip))
    is_behind = bool(trunk and tip and not git.is_ancestor(scene.root, trunk, tip))
    return RedBase(str((part or work).base), commit, log, job.ended_at or 0, has_moved, is_behind, scene.mender)


def dropped_from_base(scene: Scene, work: Work) -> str:
    """Only a local merge can be checked without the network. A plan's tasks are checked against their plan."""
    merge = work.shipment.merged
    if not merge or work.shipment.pull or work.lands_in or scene.settings.config.ship.forge:
        return ""
    tip = scene.tip_of(f"refs/heads/{work.base}")
    return str(work.base) if tip and not holds_merge(scene.root, tip, merge) else ""


def _obstacle(work: Work | None, notes: Notes) -> str:
    failure = notes.failure
    return failure.cause if work and failure and (failure.step, failure.subject) == (SHIPPING, work.subject) else ""


def _cases_of(scene: Scene, task_id: str) -> tuple[Case, ...]:
    return tuple(case for case in scene.cases if case.task.lower() == task_id.lower())


def _with_assignment(scene: Scene, view: View, work: Work, holding: bool) -> View:
    root, current = scene.root, work.current
    if current:
        progress = assignments.read_progress(root, work, current, scene.cases, holding)
        view = replace(view, progress=progress, coworker=assignments.read_coworker(root, current, scene.cases))
        if current.state == "reported":
            view = _with_report_job(view, current)
    if work.finished or work.shipment.merged:
        return view
    setup = assignments.as_it_ended(jobs.latest(root, work.key, assignments.SETUP))
    gone = work.reserved if view.coworker and not view.coworker.alive else None
    launching = work.upcoming or (gone if view.handover else None)
    if launching and launching.reserved_at:  # It has had its share of the day's budget.
        unreserved = work.with_assignment(launching.id, state="planned", reserved_at=None)
        holds = slots.holds(scene.settings, unreserved, scene.day_budgets)
    else:
        holds = scene.holds if launching or not current or current.state == "cancelled" else []
    return _with_spending(scene, replace(view, setup=setup, holds=tuple(holds)))


def _with_report_job(view: View, current: Assignment) -> View:
    job = assignments.report_job(current)
    return replace(view, verify=job, log_tail=job.last_lines() if job and job.status == "failed" else "")


def _with_spending(scene: Scene, view: View) -> View:
    """Add budgets and subscription limits to the view of a task that still has a role to play."""
    work = view.work
    current = work.reserved if work else None
    budgets = [scene.task_budget(work) if work else None, *(scene.day_budgets if current else ())]
    view = replace(view, budgets=tuple(budget for budget in budgets if budget and budget.spent))
    launch_holds = scene.launch_holds if view.handover else {}
    if not (scene.limits or launch_holds):
        return view
    run = assignments.launched_run(scene.root, current) if current else None
    view = replace(view, limit=scene.limits.get((run.profile, run.harness)) if run else None)
    due = current or (work.upcoming if work else None)
    after_failure = bool(work and due and follows_failure(work, due))
    role, critical = due.role if due else scene.settings.config.work.roles[0], view.facts.critical if view.facts else ""
    with suppress(OverseerError):  # The launch reports a profile that is wrong.
        choice = choose(scene.settings, role, critical, after_failure, scene.limits)
        if limit := choice.limit:
            return replace(view, holds=(*view.holds, slots.Hold(limit.reason(time.time()), limit.until)))
        launch_hold = launch_holds.get((choice.agent.name, choice.agent.profile.harness)) if role != ASSEMBLY else None
        return replace(view, fallback=choice.agent.name if view.limit else "", launch_hold=launch_hold)
    return view


def _with_heads(scene: Scene, view: View, work: Work, forge: Details | str | None, thorough: bool) -> View:
    settings, answer = settings_for(scene.settings, work), view.notes.forge
    if forge is None:
        forge = answer.details if answer and view.handover and work.shipment.pull else NOT_ASKED
    heads = with_inspection(settings, work, read_heads(settings, work, forge, thorough), view.notes.inspection)
    verify = assignments.verify_job(settings, work, heads.head) if settings.config.work.verify else None
    trial = assignments.check_job(scene.root, work, check_name(settings.config.work, heads.tree) if heads.tree else "")
    failed = next((job for job in (verify, trial) if job and job.status == "failed"), None)
    return replace(
        view,
        heads=heads,
        forge=forge,
        verify=verify,
        trial=trial,
        evidence=evidence_of(scene.root, view.notes, heads.head),
        half_checkout=bool(heads.checkout) and needs_clearing(jobs.latest(scene.root, work.key, TRIAL_CHECKOUT)),
        log_tail=failed.last_lines() if failed else "",
        turn=turn_ahead(scene, work, heads),
        has_passed_in_batch=has_passed_in_batch(scene, work, view.notes.trial, heads),
    )


def _changed_at(view: View, work: Work) -> float | None:
    times = [moment for each in work.assignments for moment in (each.reserved_at, each.ended_at)]
    times += [job.ended_at for job in (view.setup, view.verify, view.trial) if job]
    times += [work.shipment.merge.at if work.shipment.merge else None, *(modified_at(case.path) for case in view.cases)]
    times += [modified_at(view.last_step.log)] if view.last_step and view.last_step.log else []
    return max(filter(None, times), default=None)
