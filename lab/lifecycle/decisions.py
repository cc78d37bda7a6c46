"""The answers that `decide` can give, and the steps that they name."""

import math
import shlex
from dataclasses import dataclass
from typing import Literal, NamedTuple

from lab.jobs import Job
from lab.plans.parts import Report

WaitsFor = Literal["agent", "job", "forge", "dependency", "slot", "time", "overseer", "captain", "nothing"]

StepKind = Literal[
    # Coworkers.
    "begin",
    "launch",
    "resume",
    "remind",
    "tell_edit",
    "take_report",
    "new_attempt",
    "stop",
    # From a reviewed commit to a merged one.
    "publish",
    "read_forge",
    "verify",
    "rework",
    "mark_ready",
    "update",
    "ask_approval",
    "begin_trial",
    "end_trial",
    "merge",
    "record_merge",
    # After the merge.
    "run_step",
    "finish",
    "prune",
    # For an errand that has nothing to merge.
    "conclude",
    # For a plan's part.
    "make_tasks",
    "report",
    # For a plan, in its home.
    "ask_planner",
    "drop_planner",
    "take_edit",
    "ask_captain",
    "take_answer",
    "void_case",
    "close_cases",
    "send_orders",
    "cancel_plan",
    "end_plan",
    # What only a person or an overseer does.
    "attach",
    "answer",
    "retry",
    "recheck",
    "rule",
    "run",
    "advance",
    "edit_task",
    "edit_plan",
]


class Complaint(NamedTuple):
    """One reason to send work back."""

    key: str
    """Equal for the same complaint about the same commit, which is sent only once."""
    text: str
    excused: bool = False
    """Whether it is no fault of the worker's, and so spends no attempt."""


@dataclass(frozen=True)
class Step:
    kind: StepKind
    subject: str = ""
    """The role of a new attempt, the name of a ship step, or the assignment, case or task that it is about."""
    reason: str = ""
    """For a new attempt: what its coworker is told."""
    excused: bool = False
    """For a new attempt: whether the last one ended through no fault of its own."""
    again: bool = False
    """Whether to run once more a job that did not pass."""
    complaints: tuple[Complaint, ...] = ()
    report: Report | None = None
    """What a plan's part tells the plan's home."""


@dataclass(frozen=True)
class _Answer:
    phase: str
    reason: str
    """One or two sentences that a person can read."""


@dataclass(frozen=True)
class Do(_Answer):
    step: Step
    until: float = math.inf
    """For a task that moves only when told: when leaving this undone becomes a need."""
    meanwhile: "Ask | None" = None
    """A need that stands both before and after this step."""


@dataclass(frozen=True)
class Wait(_Answer):
    waits_for: WaitsFor
    step: Step | None = None
    """What follows the wait, where a command must be run for it."""
    until: float = math.inf
    """When time alone may change the answer; 0 if that may be at any moment, as by a process's death."""
    job: Job | None = None


@dataclass(frozen=True)
class Ask(_Answer):
    waits_for: WaitsFor
    """Who must act."""
    step: Step | None
    need: str | None
    """The kind of need that it makes. None if the case, the agent or the file concerned has a need of its own."""
    since: float | None = None
    until: float = math.inf


@dataclass(frozen=True)
class Over(_Answer):
    """Its phase is `done` or `cancelled`; or `reviewed`, for a bootstrap, which has nothing to merge."""

    step: None = None
    until: float = math.inf


Decision = Do | Wait | Ask | Over

_VERBS = {
    **dict.fromkeys(("read_forge", "verify", "rework", "ask_approval", "begin_trial", "end_trial"), "merge"),
    **dict.fromkeys(("mark_ready", "update", "merge", "record_merge", "recheck"), "merge"),
    **dict.fromkeys(("run_step", "finish"), "ship"),
    "begin": "work-on",
    "launch": "handoff",
    "publish": "publish",
    "retry": "retry",
}


def verb_of(step: Step) -> str | None:
    """The command that applies this step to a task that moves only when told."""
    return _VERBS.get(step.kind)


def printed(step: Step, task: str) -> str:
    """The shell command that applies a step."""
    name, subject = shlex.quote(task), shlex.quote(step.subject)
    match step.kind:
        case "take_report":
            return "overseer process-reports"
        case "new_attempt":
            return f"overseer handoff --task {name} --role {step.subject} --reason TEXT"
        case "rule":
            return f"overseer ship --task {name} --outcome passed|failed"
        case "attach":
            return f"overseer attach {subject}"
        case "answer":
            return f"overseer hitl answer {subject}"
        case "run" | "conclude":
            return f"overseer run {subject if step.subject else name}"
        case "edit_plan":
            return f"${{EDITOR:-vi}} {subject}"
        case "edit_task":
            return f"overseer task update {subject if step.subject else name} {step.reason}"
    return f"overseer {verb_of(step) or 'advance'} --task {name}"
