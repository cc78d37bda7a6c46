"""How far a task's shipping has come, from our own records alone."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lab import jobs
from lab.cases import Case
from lab.secret_runs import State, read_secret_run
from lab.settings import Settings
from lab.work import REVIEWER, Work
from lab.work.approvals import approval_case, decision
from lab.work.shipment import StepRun

Stage = Literal[
    "rework",
    "unreviewed",
    "unpublished",
    "published",
    "reviewed",
    "verifying",
    "awaiting_approval",
    "answered",
    "held",
    "merged",
    "awaiting_secret",
    "step_running",
    "step_failed",
    "step_unknown",
    "done",
    "cancelled",
]


@dataclass(frozen=True)
class StepOutcome:
    run: StepRun
    state: State
    detail: str = ""
    log: Path | None = None


@dataclass(frozen=True)
class Standing:
    stage: Stage
    command: str | None = None
    """What moves it on. None to wait, or if it is over."""
    detail: str = ""
    step: StepOutcome | None = None


def step_job(run: StepRun, number: int) -> str:
    return f"step-{run.name}-{run.commit}-{number}"


def step_outcome(root: Path, work: Work, number: int) -> StepOutcome:
    """What became of the task's attempt at a step with this number, counted from 0."""
    run = work.shipment.runs[number]
    outcome = StepOutcome(run, "never_started")
    if run.case:
        secret = read_secret_run(root, run.case)
        outcome = StepOutcome(run, secret.state, secret.detail, secret.log)
    elif job := jobs.latest(root, work.key, step_job(run, number)):
        state: State = "unknown" if job.status == "lost" or job.cut_short else job.status
        detail = f"{job.cause}." if state in ("failed", "unknown") else ""
        outcome = StepOutcome(run, state, detail, job.log)
    if run.ruling:
        return StepOutcome(run, run.ruling, f"{outcome.detail} The Captain found that it {run.ruling}.", outcome.log)
    return StepOutcome(run, "passed", "", outcome.log) if run.passed else outcome


def last_step(root: Path, work: Work) -> StepOutcome | None:
    return step_outcome(root, work, len(work.shipment.runs) - 1) if work.shipment.runs else None


def standing(settings: Settings, work: Work, cases: Sequence[Case]) -> Standing | None:
    """None until there has been something to ship."""
    shipment, task = work.shipment, f"--task {shlex.quote(work.task)}"
    ripe = any(each.role == work.roles[-1] and each.state == "succeeded" for each in work.assignments)
    if not work.branch or not (ripe or shipment.pull or shipment.merge):
        return None
    if shipment.done_at:
        return Standing("done")
    if work.pruned or shipment.cancelled:
        return Standing("cancelled")
    if shipment.merged:
        return after_merge(work, last_step(settings.root, work))
    if not (work.finished and work.current):
        return Standing("rework")
    pull, ship, merge = shipment.pull, settings.config.ship, f"overseer merge {task}"
    unpublished = ship.forge and not (pull and pull.up_to == work.current.id)
    if shipment.obstacle:
        return Standing("held", f"overseer publish {task}" if unpublished else merge, shipment.obstacle)
    if unpublished:
        return Standing("unpublished", f"overseer publish {task}")
    if REVIEWER not in work.roles:
        return Standing("unreviewed", merge, "It has no reviewer, so a person merges it.")
    if any(job.status == "running" and "-verify-" in job.folder.name for job in jobs.all_jobs(settings.root, work.key)):
        return Standing("verifying")
    if ship.approval == "forge":
        return Standing("published", merge, "It can be merged once another account has approved it.")
    if not (case := approval_case(work, str(work.current.head), cases)):
        return Standing("reviewed", merge)
    if not decision(case):
        return Standing("awaiting_approval", None, f"The case {case.id} awaits the Captain.")
    return Standing("answered", merge, f"The Captain has answered {case.id}.")


def after_merge(work: Work, step: StepOutcome | None) -> Standing:
    ship, shipment = f"overseer ship --task {shlex.quote(work.task)}", work.shipment
    if shipment.obstacle:
        return Standing("held", ship, shipment.obstacle, step)
    if not step:
        return Standing("merged", ship)
    name, why = f"The step {step.run.name}", step.detail + (f" Its log is {step.log}." if step.log else "")
    match step.state:
        case "waiting":
            return Standing("awaiting_secret", None, f"{name} awaits `overseer hitl answer {step.run.case}`.", step)
        case "running":
            return Standing("step_running", None, f"{name} is running. Its log is {step.log}.", step)
        case "failed":
            return Standing("step_failed", ship, f"{name} failed: {why}", step)
        case "unknown":
            detail = f"{name} has an unknown outcome, which only the Captain can settle: {why}"
            return Standing("step_unknown", f"{ship} --outcome passed|failed", detail, step)
        case "never_started" if step.run.case:  # Cancelled or unanswered: asking again at once would nag.
            return Standing("step_failed", ship, f"{name} never started: {step.detail}", step)
    return Standing("merged", ship, f"{name} {'passed' if step.state == 'passed' else 'has not started'}.", step)
