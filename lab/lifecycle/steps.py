"""The steps that `decide` can name. Each is data, which carries its own arguments."""

import re
import shlex
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from lab.plans.parts import Report
from lab.work import FailedBy


@dataclass(frozen=True)
class Step:
    name: ClassVar[str]
    """As `advance` reports it: the name of its class in snake case, unless that says otherwise."""
    verb: ClassVar[str] = "advance"
    """The command that takes it for a task that moves only when told."""

    def __init_subclass__(cls, name: str = "", verb: str = "") -> None:
        cls.name, cls.verb = name or re.sub("(?<=.)(?=[A-Z])", "_", cls.__name__).lower(), verb or cls.verb

    def command(self, task: str) -> str:
        """Return the shell command that takes this step."""
        return f"overseer {self.verb}" + f" --task {shlex.quote(task)}" * bool(task)


@dataclass(frozen=True)
class RunsJob(Step):
    again: bool = False
    """Whether to run once more a job that did not pass."""


# Coworkers.


class Launch(RunsJob, verb="handoff"):
    """Launch the next coworker."""


class Begin(Launch, verb="work-on"):
    """Launch a task's first coworker, or finish a launch that is under way."""


@dataclass(frozen=True)
class Resume(Step):
    session: str


class Remind(Step):
    """Ask an idle coworker for its report."""


class Tell(Step):
    """Give a running coworker news. That is done unasked, whoever drives the task."""


@dataclass(frozen=True)
class TellEdit(Tell):
    spec_hash: str


@dataclass(frozen=True)
class TellMessages(Tell):
    known: int
    """How many of the task's messages it has been given before."""


@dataclass(frozen=True)
class NewAttempt(Step):
    role: str
    reason: str = ""
    """What its coworker is told."""
    excused: bool = False
    """Whether the last attempt ended through no fault of its own."""
    complaints: tuple[str, ...] = ()
    """The keys of the complaints that it is to mend."""
    takes_over: bool = False
    """Whether it carries on with half-done work, and so is told where that stands."""

    def command(self, task: str) -> str:
        return f"overseer handoff --task {shlex.quote(task)} --role {shlex.quote(self.role)} --reason TEXT"


@dataclass(frozen=True)
class Stop(Step):
    """End the coworker and the checks."""

    for_good: bool = False


# Reports.


class ReportStep(Step):
    def __init_subclass__(cls) -> None:
        super().__init_subclass__(name="take_report")

    def command(self, task: str) -> str:
        return "overseer process-reports"


class TakeReport(ReportStep):
    """Record the current assignment's report, end its agent, and inspect the worktree."""


class InspectReport(ReportStep):
    """Look for flags in what the reported commit would land."""


class VerifyReport(ReportStep, RunsJob):
    """Run `verify` on the reported commit, unless it has passed there or is running."""


@dataclass(frozen=True)
class AcceptReport(ReportStep):
    ends_roles: bool = False
    """Whether the assignments that are planned are dropped."""
    then: str = ""
    """The role from which new ones are planned in their place."""


@dataclass(frozen=True)
class RejectReport(ReportStep):
    failure: str
    by: FailedBy
    then: NewAttempt | None = None
    voids_refutations: bool = False


@dataclass(frozen=True)
class CloseReport(ReportStep):
    """Close a report that has outlived its assignment."""

    assignment: str


# From a reviewed commit to a merged one.


class Complaint(NamedTuple):
    """One reason to send work back."""

    key: str
    """Equal for the same complaint about the same commit, which is sent only once."""
    text: str
    excused: bool = False
    """Whether it is no fault of the worker's, and so spends no attempt."""


class Publish(Step, verb="publish"):
    """Push the branch, and bring its pull request up to date."""


class MergeStep(Step, verb="merge"):
    """A step that `merge` takes."""


class GateStep(MergeStep):
    """A step that is decided once more, on a fresh word from the forge and with the merge queue held."""


class ReadForge(MergeStep): ...


class Inspect(MergeStep): ...


class Verify(MergeStep, RunsJob): ...


class MarkReady(MergeStep): ...


class AskApproval(MergeStep): ...


@dataclass(frozen=True)
class BeginTrial(GateStep, RunsJob):
    """Run `verify` on the merge with the base."""

    count: int = 1
    """Of the tasks at the front of the queue."""


class EndTrial(MergeStep):
    """Put the worktree back on its branch."""


@dataclass(frozen=True)
class Rework(GateStep):
    complaints: tuple[Complaint, ...]


class Update(GateStep):
    """Bring the branch up to date with its base."""


@dataclass(frozen=True)
class Merge(GateStep):
    count: int = 1
    """Of the tasks at the front of the queue."""


class RecordMerge(GateStep):
    """Record a merge that has already happened."""


@dataclass(frozen=True)
class LandAgain(MergeStep):
    """Forget a merge that git does not bear out, so that the task goes through the gate once more."""

    base: str


# After the merge.


@dataclass(frozen=True)
class RunStep(Step, verb="ship"):
    step: str = ""
    """The name of the ship step."""


class Finish(Step, verb="ship"): ...


class Prune(Step): ...


class Conclude(Step):
    """End an errand that has nothing to merge."""

    def command(self, task: str) -> str:
        return Run().command(task)


# For a plan's part.


class MakeTasks(Step): ...


class CatchUp(Step):
    """For a plan's task: merge the plan's base into the plan's branch."""


@dataclass(frozen=True)
class ReportToPlan(Step, name="report"):
    report: Report


# For a plan, in its home.


class AskPlanner(Step): ...


class DropPlanner(Step): ...


class TakeEdit(Step): ...


class AskCaptain(Step): ...


class TakeAnswer(Step): ...


class VoidCase(Step): ...


class CloseCases(Step): ...


class SendOrders(Step): ...


class CancelPlan(Step): ...


class EndPlan(Step): ...


# What only a person or an overseer does.


class Advance(Step): ...


class CarryOn(Step):
    """Take the autopilot up again."""

    def command(self, task: str) -> str:
        return "overseer run"


class Retry(Step, verb="retry"): ...


class Recheck(Step, verb="merge"): ...


class ConfirmShip(Step, verb="ship"):
    """Let the ship steps run after a merge that passed no gate."""


class Rule(Step, verb="ship"):
    """Say how a ship step ended."""

    def command(self, task: str) -> str:
        return f"{super().command(task)} --outcome passed|failed"


@dataclass(frozen=True)
class Run(Step):
    other: str = ""
    """The task to hand over, if it is not this one."""

    def command(self, task: str) -> str:
        return shlex.join(["overseer", "run", self.other or task])


@dataclass(frozen=True)
class MendBase(Step):
    base: str
    log: str

    def command(self, task: str) -> str:
        text = f"`verify` fails on {self.base} itself, which holds up other tasks. Mend that. Its log is {self.log}."
        words = ("task", "create", f"Make verify pass on {self.base}", "--text", text, "--set", "mends=base", "--run")
        return shlex.join(["overseer", *words])


@dataclass(frozen=True)
class Attach(Step):
    seat: str

    def command(self, task: str) -> str:
        return shlex.join(["overseer", "attach", self.seat])


@dataclass(frozen=True)
class Answer(Step):
    case: str

    def command(self, task: str) -> str:
        return shlex.join(["overseer", "hitl", "answer", self.case])


@dataclass(frozen=True)
class Approve(Answer):
    plan: str = ""

    def command(self, task: str) -> str:
        return shlex.join(["overseer", "approve", self.plan or task])


@dataclass(frozen=True)
class EditTask(Step):
    options: tuple[str, ...]
    other: str = ""
    """The task to edit, if it is not this one."""

    def command(self, task: str) -> str:
        return shlex.join(["overseer", "task", "update", self.other or task, *self.options])


@dataclass(frozen=True)
class EditPlan(Step):
    file: str

    def command(self, task: str) -> str:
        return f"${{EDITOR:-vi}} {shlex.quote(self.file)}"


def fails_as(step: Step) -> str:
    """The name under which a step's failures are counted."""
    return Launch.name if isinstance(step, Launch) else step.name
