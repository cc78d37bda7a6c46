"""`assignment:`, `coworker:`, `shipment:` and `autopilot` rows: the life cycle's answers, for the eyes."""

import math
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from lab import jobs, runs
from lab.cases import FOLDER, Case
from lab.cases.secret_runs import secret_dir
from lab.errors import OverseerError, describe
from lab.lifecycle.decisions import Ask, Decision, Over
from lab.lifecycle.scene import Scene
from lab.lifecycle.view import View
from lab.membership import lab_over
from lab.roots import SETTINGS_FILE, common_git_dir
from lab.settings import Settings
from lab.state.schema import store_dir
from lab.tasks import stores
from lab.text import count
from lab.work import Work, schedule, unpruned_work
from observe.reading import Fault, Reading, Watch
from observe.reports import Shipping, TaskReport, report_on
from observe.rows import Row, make_row
from observe.sources import plan_rows
from observe.sources._local import open_watch

NAME = "work"
_LISTED = 50


def work_rows(settings: Settings, work: Work, cases: Sequence[Case]) -> Iterator[Row]:
    """Return a task's rows, for a command that holds the task's lock or has just released it."""
    return rows_of(report_on(Scene(settings, cases), work.task, work, holding=True))


def rows_of(report: TaskReport) -> Iterator[Row]:
    work, decision, shipping = report.work, report.decision, report.shipping
    if not work or work.pruned:
        return
    # Taking a task back from the autopilot revises its rows, so that the overseer hears what is due.
    driver = ["autopilot"] if report.autopilot else []
    if shipping:
        yield _shipment_row(work, shipping, report.view.obstacle, driver)
    for each, stage, coworker in report.assignments:
        leads = each.id == work.subject
        command = report.next if leads else None
        shared: dict[str, object] = {"task": work.task, "role": each.role, "next": command}
        facts = shared | {"attempt": each.attempt, "progress": stage, "worktree": str(work.worktree)}
        facts |= {"branch": work.branch, "head": each.head, "failure": each.failure or None, "log": each.verify_log}
        in_roles = leads and not (work.finished or work.shipment.merged)
        facts |= {"autopilot": bool(driver), "waits_for": report.waits_for if in_roles else None}
        spent = stage == "planned" and leads and isinstance(decision, Ask) and decision.need == "attempts_spent"
        summary = f"{each.role} of {work.task}: {stage.replace('_', ' ')}" + (", but its attempts are spent" * spent)
        asks = bool(command) and not (shipping and command == shipping.command)
        # Whether a row is routine is recorded only with a new revision, so a call for judgement is part of it.
        calls = ["overseer"] if driver and isinstance(decision, Ask) and facts["waits_for"] == "overseer" else []
        meaning = [stage, spent, *driver, *calls]
        yield make_row(f"assignment:{each.id}", NAME, summary, facts, meaning=meaning, open=asks)
        if coworker:
            status, detail = coworker.condition.status, coworker.condition.detail
            troubled = status not in ("live", "ended")
            summary = f"{each.role} of {work.task}: {status}" + (f": {detail}" if troubled else "")
            facts = shared | {"status": status, "detail": detail or None}
            yield make_row(f"coworker:{each.id}", NAME, summary, facts, meaning=status, open=troubled)


def _shipment_row(work: Work, now: Shipping, obstacle: str, driver: list[str]) -> Row:
    pull, merge, step = work.shipment.pull, work.shipment.merged, now.step
    head = merge.head if merge else work.current.head if work.current and work.finished else None
    facts: dict[str, object] = {"task": work.task, "stage": now.stage, "detail": now.detail or None, "head": head}
    facts |= {"url": pull and (pull.url or None), "commit": merge and merge.commit, "next": now.command}
    facts |= {"step": step and step.run.name, "log": str(step.log) if step and step.log else None}
    summary = f"{work.task}: {now.stage.replace('_', ' ')}" + (f": {now.detail}" if now.detail else "")
    # With the number of attempts, so that a step which fails again is news again.
    meaning = [now.stage, head, obstacle, len(work.shipment.runs), step and step.state, *driver]
    asks = bool(now.command) and now.stage != "published"  # There, the pull request's own rows bring the news.
    return make_row(f"shipment:{work.task}", NAME, summary, facts, meaning=meaning, open=asks)


def _commission_row(scene: Scene) -> Iterator[Row]:
    """Yield one row for all that the overseer has handed over. It is news once, when the last of that has ended."""
    own = [each for each in scene.handovers.values() if each.by == "overseer" and each.state != "released"]
    if not own:
        return
    running = [each.task for each in own if each.state == "open"]
    outcomes = {how: [each.task for each in own if each.outcome == how] for how in ("done", "cancelled")}
    facts = {"running": running[:_LISTED], **{how: tasks[:_LISTED] for how, tasks in outcomes.items()}}
    if running:
        summary = f"{count(len(running), 'task')} under way"
        yield make_row("autopilot", NAME, summary, facts, meaning="running", routine=True)
    else:
        ended = "; ".join(f"{how}: {', '.join(tasks)}" for how, tasks in outcomes.items() if tasks)
        meaning = max(each.ended_at or 0 for each in own)
        yield make_row("autopilot", NAME, f"all that you handed over has ended. {ended}", facts, meaning=meaning)


def look(settings: Settings) -> tuple[Reading, list[Watch]]:
    scene, now = Scene(settings), time.time()
    works: dict[str, Work | None] = {work.task: work for work in unpruned_work(settings.root)}
    known = set(map(str.lower, works))
    works |= {each.task: None for name, each in scene.handovers.items() if each.state == "open" and name not in known}
    plans, watches = plan_rows.look(scene, NAME)
    rows, fault = [*_commission_row(scene), *plans.rows], plans.fault
    due, holds_until, driving = (
        bool(scene.to_dispatch) or not plans.advance_at,
        plans.holds_until,
        plans.keeps_eyes,
    )
    for task_id, work in works.items():
        try:
            report = report_on(scene, task_id, work)
            rows += rows_of(report)
        except (OverseerError, OSError) as error:
            fault = Fault("io", describe(error))
            continue
        view, decision = report.view, report.decision
        driving |= report.autopilot and not view.halted_at
        due |= report.is_due
        # Neither a process's death nor the eyes' own poll of a pull request makes a file event.
        polled = view.handover is not None and view.notes.forge is not None and view.heads is not None
        # Nor is a task in another project watched.
        polled |= bool(view.facts and any("/" in each.task for each in view.facts.blockers))
        soon = now + settings.config.eyes.interval if polled or decision.until <= now else math.inf
        holds_until = min(holds_until, soon, decision.until if decision.until > now else math.inf)
        watches += _watches(settings.root, view, decision)
    dispatching = settings.config.work.dispatch == "auto" and not scene.halted_at
    if watches or driving or dispatching:
        watches += _shared_watches(settings.root)
    advance_at = math.inf
    if not (scene.halted_at or settings.stand_in):
        advance_at = 0 if due else schedule.due_at(settings, now)
        driving |= bool(schedule.scheduled(settings))
    reading = Reading(rows, fault, holds_until=holds_until, advance_at=advance_at, keeps_eyes=driving or dispatching)
    return reading, list(dict.fromkeys(watches))


def _watches(root: Path, view: View, decision: Decision) -> list[Watch]:
    """Where a change may alter the decision with no write to the task's record."""
    work = view.work
    if not work or isinstance(decision, Over):
        return []
    seats = [Watch(runs.seat_dir(root, each.id)) for each in work.assignments if each.state == "reserved"]
    secrets = [Watch(secret_dir(root, run.case)) for run in work.shipment.runs[-1:] if run.case]
    branches = []
    if view.heads:
        git_dir = common_git_dir(root)
        branches = [Watch(git_dir / "refs"), *[Watch(git_dir / "reftable")] * (git_dir / "reftable").is_dir()]
    return [*seats, *secrets, *branches, Watch(jobs.jobs_dir(root, work.key))]


def _shared_watches(root: Path) -> list[Watch]:
    trackers = [open_watch(folder) for store in stores(private=False) for folder in store.folders(root)]
    lab = lab_over(root)
    folders = [store_dir(lab), (lab / SETTINGS_FILE).parent] if lab else []
    return [open_watch(root / FOLDER), *trackers, *(Watch(folder, recursive=False) for folder in folders)]
