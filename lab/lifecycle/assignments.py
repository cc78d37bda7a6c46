"""Reading how far an assignment has come, and how its coworker is doing."""

import hashlib
import json
import math
import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from lab import jobs, runs
from lab.cases import Case
from lab.cases.secret_runs import State, read_secret_run, secret_dir
from lab.jobs import Job
from lab.lifecycle.view import Condition, Coworker, FailedLaunch, Progress, StepOutcome
from lab.runs import Run
from lab.runs.courier import redact
from lab.runs.requests import was_interrupted
from lab.runs.state import Message, RunState, read_state
from lab.settings import Settings
from lab.work import Assignment, Work, is_held
from lab.work.shipment import StepRun

SETUP = "setup"
"""The name of the job that runs `work.setup`."""
REMINDER, EDIT = "reminder", "edit-"
"""The kinds of the messages that the life cycle sends. An edit's ends in the digest of the new text."""
STEER = "steer:"
"""The same for the task's own messages. It ends in the number of the last one."""
INTERRUPTED = "interrupted"
"""A marker file in the folder of a run or a job that Overseer ended for no fault of its own."""
SHIP_CHECKOUT, SHIP_SETUP = "ship-checkout", "setup-ship"
"""The names of the jobs that make the checkout for the ship steps, and run `work.setup` there."""
_RESTORED = "It was under way when Overseer's store had to be restored."
_LAUNCH_SECONDS = 120
_MOST_RUNS = 20  # Of one assignment. Past that, each interruption starts a new one, which the day's budget counts.


def launched_run(root: Path, assignment: Assignment) -> Run | None:
    """The assignment's newest run. A launcher that died before it became the agent was none."""
    run = runs.latest(root, assignment.id)
    return run if run and (run.began or run.process.alive() is not False) else None


def report_of(assignment: Assignment, cases: Sequence[Case]) -> Case | None:
    return next((case for case in cases if case.id == assignment.report_id and case.open), None)


def as_it_ended(job: Job | None) -> Job | None:
    """Return the job, as `lost` if Overseer itself ended it: that says as little as a job cut off by a reboot."""
    if job and job.status == "failed" and (job.folder / INTERRUPTED).exists():
        return Job(job.folder, "lost", job.commands)
    return job


def verify_name(commands: Sequence[Sequence[str]], commit: str) -> str:
    return f"verify-{commit}-{hashlib.sha256(json.dumps(commands).encode()).hexdigest()[:8]}"


def verify_job(settings: Settings, work: Work, head: str) -> Job | None:
    """The newest run of today's `verify` commands that passed on a candidate of `head`, or else the newest.

    One that was flaky comes first, so that this is not forgotten.
    """
    name = verify_name(settings.config.work.verify, head)
    spoiled = {each.verify_log for each in work.assignments if each.failed_by == "edit"}
    found = jobs.matching(settings.root, work.key, lambda each: each.startswith(name))
    ran = [job for job in found if str(job.log) not in spoiled]
    return as_it_ended(max(ran, key=lambda job: (job.status == "passed", job.flaky), default=None))


def check_job(root: Path, work: Work, check: str) -> Job | None:
    """The task's newest run of `verify` on one tree."""
    return as_it_ended(next(jobs.matching(root, work.key, lambda name: name.endswith(check)), None)) if check else None


def ship_setup(root: Path, work: Work) -> Job | None:
    """The run of `setup` for the ship steps, unless their checkout has changed since."""
    last = next(jobs.matching(root, work.key, lambda name: name in (SHIP_CHECKOUT, SHIP_SETUP)), None)
    return as_it_ended(last) if last and last.name == SHIP_SETUP else None


def report_job(assignment: Assignment) -> Job | None:
    """The run of `verify` on the commit that the assignment reported."""
    return as_it_ended(jobs.read(Path(assignment.verify_log).parent)) if assignment.verify_log else None


def read_progress(
    root: Path, work: Work, assignment: Assignment, cases: Sequence[Case], holding: bool = False
) -> Progress:
    """Work out how far an assignment has come.

    `holding` says that the task's lock is the caller's own, and so no sign of another command at work.
    """
    if assignment.state == "reported":
        job = report_job(assignment)
        return "reported" if not job else "verifying" if job.status == "running" else "checked"
    if assignment.state != "reserved":
        return assignment.state
    if run := launched_run(root, assignment):
        if report_of(assignment, cases):
            return "reported"
        return "confirmed" if read_state(run).first_turn == "confirmed" else "launched"
    setup = jobs.latest(root, work.key, SETUP)
    if setup and setup.status == "running":
        return "preparing"
    if work.prepared or (setup and setup.status == "passed"):
        return "prepared"
    if setup:
        return "setup_failed"
    return "preparing" if not holding and is_held(root, work.task) else "interrupted"


def read_coworker(root: Path, assignment: Assignment, cases: Sequence[Case]) -> Coworker | None:
    """Read the state of an assignment's agent, or return None before its launch."""
    run = launched_run(root, assignment)
    if not run:
        return None
    if assignment.state != "reserved":
        return Coworker(Condition("ended", since=assignment.ended_at), alive=False)
    state, now = read_state(run), time.time()
    own = [case for case in cases if case.asked_by == assignment.id and case.type != "report"]
    awaited = next((case for case in own if _awaits(state, case)), None)
    unanswered = [case for case in own if case.open and not (case.answer or case.assumption)]
    kinds = [message.sent.kind for message in state.messages.values()]
    edits = [kind.removeprefix(EDIT) for kind in kinds if kind.startswith(EDIT)]
    dues = [*(message.due for message in state.waiting), *(case.default_at or 0 for case in unanswered)]
    given = [*(message.sent.at for message in state.waiting), *([_settled_at(awaited)] if awaited else [])]
    dead = state.agent == "dead"
    return Coworker(
        condition=_condition(run, state, report_of(assignment, cases) is not None, awaited),
        alive=not dead,
        working=state.agent == "working",
        active_at=max([state.since, *given]),
        due_at=min((due for due in dues if due > now), default=math.inf),
        question=unanswered[0].id if unanswered else "",
        awaits_answer=awaited is not None and state.agent == "idle",
        outage=bool(state.error and state.error.retry),
        failed_turn=state.error is not None and state.agent == "idle",
        reminded=REMINDER in kinds,
        stopped_at=(run.folder / "stopped").stat().st_mtime if dead and run.stopped else None,
        interrupted=dead and _was_interrupted(run, state),
        session=_session(run, state) if dead else None,
        told=edits[-1] if edits else "",
        steered=_last_steer(state.recent),
        failed_launch=failed_launch(run, state) if not report_of(assignment, cases) else None,
    )


def failed_launch(run: Run, state: RunState) -> FailedLaunch | None:
    """Say how a harness ended, if it exited by itself before its first turn. One that was killed did not."""
    if state.agent != "dead" or state.first_turn == "confirmed" or run.stopped or (state.error and state.error.retry):
        return None
    from lab.agents.receipts import died_at, how_it_ended, pane_of

    if _was_interrupted(run, state) or died_at(run, state) > run.started_at + _LAUNCH_SECONDS:
        return None
    how, pane = redact(how_it_ended(run), os.environ), pane_of(run)
    if not pane or pane.was_killed:
        return None
    return FailedLaunch(run.profile, run.harness, run.started_at, how)


def heard_edit(run: Run) -> str | None:
    """The digest of the newest edit to its task that the run's model has been given."""
    taken = [each.sent.kind for each in read_state(run).messages.values() if each.accepted]
    return next((kind.removeprefix(EDIT) for kind in reversed(taken) if kind.startswith(EDIT)), None)


def heard_messages(run: Run) -> int:
    """How many of its task's messages the run's model has answered, or 0 if none since its brief."""
    return _last_steer(each for each in read_state(run).recent if each.status == "confirmed")


def _last_steer(messages: Iterable[Message]) -> int:
    kinds = (each.sent.kind for each in messages)
    return max((int(kind.removeprefix(STEER)) for kind in kinds if kind.startswith(STEER)), default=0)


def _condition(run: Run, state: RunState, reported: bool, awaited: Case | None) -> Condition:
    """Classify a coworker. An agent that is idle or gone with no report is stale, never done."""
    if reported:
        return Condition("live", "it has reported", state.since)
    if state.agent == "dead":
        return Condition("stale", f"it {'was stopped' if run.stopped else 'exited'} without a report", state.since)
    if state.agent == "blocked":
        return Condition("blocked", f"a dialog awaits a person: {state.detail}", state.since)
    if state.agent == "unknown":
        starting = state.first_turn == "unconfirmed" and any(time.time() < each.due for each in state.waiting)
        return Condition("live" if starting else "unknown", state.detail or "it has signalled nothing", state.since)
    if state.agent == "working" or state.waiting:
        return Condition("live", since=state.since)
    if was_interrupted(run, state):
        return Condition("live", "its turn was interrupted, because a budget was spent", state.since)
    if state.error:
        detail = f"its turn failed: {state.error.detail}"
        return Condition("live" if state.error.retry else "blocked", detail, state.since)
    if awaited:
        return Condition("live", f"it waits on the case {awaited.id}", state.since)
    return Condition("stale", "it went idle without a report", state.since)


def _awaits(state: RunState, case: Case) -> bool:
    """Whether the case is still unanswered, or the agent has yet to be told of its answer or its default."""
    if case.closed and case.status != "assumed":
        return False
    if case.open and not (case.answer or case.assumption):
        return True
    settled_at = _settled_at(case)
    told = any(each.status == "confirmed" and each.sent.at > settled_at for each in state.messages.values())
    return not told


def _settled_at(case: Case) -> float:
    return case.default_at if case.assumption and case.default_at else os.stat(case.path).st_mtime


def _was_interrupted(run: Run, state: RunState) -> bool:
    """Say whether a dead agent was ended from outside.

    An agent that exits leaves its pane behind. If that is gone too, the machine or tmux went down under it.
    """
    from lab.agents.receipts import pane_of
    from lab.terminal import TerminalError

    if (run.folder / INTERRUPTED).exists():
        return True
    if run.stopped:
        return False
    if run.resume and not _spoke(state):  # Its conversation could not be resumed.
        return True
    with suppress(TerminalError):
        return pane_of(run) is None
    return False


def _spoke(state: RunState) -> bool:
    return any(message.accepted for message in state.messages.values())


def _session(run: Run, state: RunState) -> str | None:
    too_many = int(run.id.partition("-")[0]) >= _MOST_RUNS
    return (state.session or run.resume) if _spoke(state) and not too_many else None


def step_job(run: StepRun, number: int) -> str:
    return f"step-{run.name}-{run.commit}-{number}"


def step_outcome(root: Path, work: Work, number: int) -> StepOutcome:
    """What became of the task's attempt at a ship step with this number, counted from 0."""
    run = work.shipment.runs[number]
    outcome = StepOutcome(run, "never_started")
    if run.case:
        secret = read_secret_run(root, run.case)
        outcome = StepOutcome(run, secret.state, secret.detail, secret.log)
        if run.restored and not secret_dir(root, run.case).exists():
            outcome = StepOutcome(run, "unknown", _RESTORED)
    elif job := jobs.latest(root, work.key, step_job(run, number)):
        state: State = "unknown" if job.status == "lost" or job.cut_short else job.status
        detail = f"{job.cause}." if state in ("failed", "unknown") else ""
        outcome = StepOutcome(run, state, detail, job.log)
    elif run.restored:
        outcome = StepOutcome(run, "unknown", _RESTORED)
    if run.ruling:
        return StepOutcome(run, run.ruling, f"{outcome.detail} The Captain found that it {run.ruling}.", outcome.log)
    return StepOutcome(run, "passed", "", outcome.log) if run.passed else outcome


def last_step(root: Path, work: Work) -> StepOutcome | None:
    return step_outcome(root, work, len(work.shipment.runs) - 1) if work.shipment.runs else None
