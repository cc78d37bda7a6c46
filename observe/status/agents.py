"""How a root's agents and their work stand."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lab import jobs, runs
from lab.cases import Case
from lab.runs import Run
from lab.runs.state import read_state
from lab.settings import Settings
from lab.terminal import TerminalError, terminal
from lab.work import Assignment, Work
from lab.work.progress import SETUP, Condition, condition, launched_run, next_command, progress
from lab.work.standing import Standing, standing
from observe.status.model import Agent, AssignmentStatus, ShippingStatus, WorkStatus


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
    )


def _dialog(run: Run) -> str | None:
    """A trust or login dialog comes before the courier does, so only the screen tells of it."""
    from lab.harnesses import dialog_on

    with suppress(TerminalError):
        if run.pane and run.process.alive():
            return dialog_on(run.harness, terminal(run.server).screen(run.pane))
    return None


def work_status(settings: Settings, work: Work, task_status: str | None, cases: Sequence[Case]) -> WorkStatus:
    root, shipping = settings.root, standing(settings, work, cases)
    seen = {each.id: condition(root, each, cases) for each in work.assignments}
    listed = {each.id: _assignment(root, work, each, seen[each.id], cases) for each in work.assignments}
    now = work.current
    stage = progress(root, work, now, cases) if now else None
    command = next_command(work, stage, seen[now.id] if now else None, settings.config.work.max_attempts, shipping)
    return WorkStatus(
        task=work.task,
        title=work.title,
        task_status=task_status,
        worktree=work.worktree,
        branch=work.branch,
        base=work.base,
        assignments=tuple(listed.values()),
        current=listed[now.id] if now else None,
        finished=work.finished,
        spent=bool(command and command.startswith("overseer retry")),
        command=command,
        shipping=_shipping(work, shipping) if shipping else None,
    )


def _shipping(work: Work, now: Standing) -> ShippingStatus:
    pull, step = work.shipment.pull, now.step
    since = step.run.at if step and now.stage != "held" else None
    url = pull.url or None if pull else None
    return ShippingStatus(now.stage, now.detail, url, step.run.name if step else None, len(work.shipment.runs), since)


def _assignment(
    root: Path, work: Work, assignment: Assignment, coworker: Condition | None, cases: Sequence[Case]
) -> AssignmentStatus:
    stage = progress(root, work, assignment, cases)
    run = launched_run(root, assignment) if stage in ("launched", "confirmed") else None
    setup = jobs.latest(root, work.key, SETUP) if stage == "setup_failed" else None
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
