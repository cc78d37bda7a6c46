"""How a root's agents and their work stand."""

import math
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lab import runs
from lab.lifecycle.assignments import launched_run
from lab.lifecycle.decide import next_command
from lab.lifecycle.decisions import Do, Wait
from lab.lifecycle.scene import Scene
from lab.runs import Run
from lab.runs.requests import was_interrupted
from lab.runs.state import read_state
from lab.terminal import TerminalError, terminal
from lab.usage.limits import met_by
from lab.work import Work
from observe.ledger.pending import is_known
from observe.model import Agent, AssignmentStatus, ShippingStatus, WorkStatus
from observe.reports import AssignmentReport, Shipping, TaskReport, report_on
from observe.sources.work_rows import rows_of


def overseer_of(root: Path) -> Agent:
    run = runs.latest(root)
    return agent_of(run) if run else Agent(runs.OVERSEER, "not_started")


def agent_of(run: Run) -> Agent:
    state = read_state(run)
    silent = state.agent == "unknown" and state.first_turn == "unconfirmed"
    dialog = _dialog(run) if silent else None
    prompt = state.first_prompt
    error = prompt.reason if prompt and prompt.status == "failed" else state.error.detail if state.error else ""
    due = prompt.due if prompt else run.started_at + 60
    limit = met_by(run, state) if state.agent == "idle" else None
    return Agent(
        seat=run.seat,
        state="stopped" if run.stopped and state.agent == "dead" else "blocked" if dialog else state.agent,
        since=state.since,
        detail=dialog or state.detail,
        first_turn=state.first_turn,
        starting=state.agent != "dead" and state.first_turn == "unconfirmed" and time.time() < due,
        error=error,
        retry=bool(state.error and state.error.retry),
        run=run.id,
        harness=run.harness,
        profile=run.profile,
        server=run.server,
        pane=run.pane,
        waits_until=limit.until if limit else None,
        interrupted=was_interrupted(run, state),
    )


def _dialog(run: Run) -> str | None:
    """Return the trust or login dialog on an agent's screen, if any.

    It comes before the courier starts, so no signal tells of it.
    """
    from lab.harnesses import dialog_on

    with suppress(TerminalError):
        if run.pane and run.process.alive():
            return dialog_on(run.harness, terminal(run.server).screen(run.pane))
    return None


def attended(report: TaskReport, overseer: Agent | None) -> TaskReport:
    """Add to a report what the overseer is doing about a step that waits for its command."""
    if report.autopilot or not (report.work and isinstance(report.decision, Do)):
        return report
    if overseer and overseer.state == "working":
        return replace(report, view=replace(report.view, overseer_working=True))
    due = [row for row in rows_of(report) if row.open]
    left_undone = bool(due) and all(is_known(report.root, "", row) for row in due)
    return replace(report, view=replace(report.view, left_undone=left_undone))


def status_of(
    scene: Scene, task: str, work: Work | None, task_status: str | None, overseer: Agent | None
) -> WorkStatus:
    """Build a task's status. With no `work`, the task was handed over and has not begun."""
    report = attended(report_on(scene, task, work), overseer)
    view, ask, shipping = report.view, report.need, report.shipping
    decision = ask or report.decision
    listed = {each.assignment.id: _assignment(report, each) for each in report.assignments}
    named = None if work else scene.tasks.get(task)
    held = (
        isinstance(decision, Wait) and decision.waits_for == "time" and bool(view.holds or view.budgets or view.limit)
    )
    return WorkStatus(
        task=task,
        title=work.title if work else named.title if named else task,
        task_status=task_status,
        worktree=work.worktree if work else None,
        branch=work.branch if work else None,
        base=work.base if work else None,
        assignments=tuple(listed.values()),
        current=listed[work.current.id] if work and work.current else None,
        finished=bool(work and work.finished),
        spent=bool(ask and ask.need == "attempts_spent"),
        command=next_command(view, decision),
        shipping=_shipping(work, shipping) if work and shipping else None,
        autopilot=report.autopilot,
        phase=decision.phase,
        reason=decision.reason,
        waits_for=ask.waits_for if ask else report.waits_for,
        need=ask.need if ask else None,
        awaited=ask.awaited or None if ask else None,
        since=ask.since or view.changed_at if ask else view.changed_at,
        waits_until=decision.until if held and decision.until < math.inf else None,
    )


def _shipping(work: Work, now: Shipping) -> ShippingStatus:
    pull, step = work.shipment.pull, now.step
    since = step.run.at if step and now.stage != "held" else None
    url = pull.url or None if pull else None
    return ShippingStatus(now.stage, now.detail, url, step.run.name if step else None, len(work.shipment.runs), since)


def _assignment(report: TaskReport, about: AssignmentReport) -> AssignmentStatus:
    root, view, (assignment, stage, found) = report.root, report.view, about
    coworker = found.condition if found else None
    run = launched_run(root, assignment) if stage in ("launched", "confirmed") else None
    setup = view.setup if stage == "setup_failed" else None
    return AssignmentStatus(
        id=assignment.id,
        role=assignment.role,
        attempt=assignment.attempt,
        progress=stage,
        since=assignment.ended_at or (coworker.since if coworker else assignment.reserved_at),
        failure=setup.trouble if setup else assignment.failure,
        coworker=coworker.status if coworker else None,
        detail=coworker.detail if coworker else "",
        agent=agent_of(run) if run else None,
    )
