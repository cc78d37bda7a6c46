"""The open plans, each as a tree of its tasks."""

from collections.abc import Iterable, Iterator

from rich.text import Text

from observe.model import LabStatus, PlanStatus, PlanTask, ProjectStatus
from observe.status.plans import tree
from overseer.board import details, plan_details
from overseer.board.page import Page
from overseer.board.rows import Part, Row, Target, or_fault, work_of
from overseer.board.table import Column
from overseer.board.text import FAINT, block, line, state


class PlansPage(Page):
    tab, crumb, heading = 3, "Plans", "Plans"
    columns = Column("Plan", 54), Column("Phase"), Column("Why", shrinks=True, optional=True)

    def rows(self, status: LabStatus, now: float) -> Iterable[Row]:
        return (row for home in status.roots for plan in home.plans for row in _rows(status, home, plan))

    def parts(self, status: LabStatus, target: Target) -> list[Part]:
        root, task, seat = target.root, target.task, target.seat
        assert root and target.plan
        parts = or_fault(lambda: [details.of_task(root, task) if task else plan_details.of_goal(root, target.plan)])
        if seat:
            return [*parts, details.of_role(root, target, seat)]
        return [*parts, Part("Now", block(target.reason))] if target.reason else parts

    def nothing(self, status: LabStatus) -> Text:
        return Text.assemble(("No plan is open.", "bold"), "\n\n", ("G has a planner turn a goal into one.", FAINT))


def _rows(status: LabStatus, home: ProjectStatus, plan: PlanStatus) -> Iterator[Row]:
    need = next((need for need in home.needs if need.subject == plan.case), None)
    whole = Target(home.id, home.root, need=need, plan=plan.id, reason=plan.reason)
    name = line(plan.id if home is status.roots[0] else f"{home.id}/{plan.id}", FAINT)
    cells = Text.assemble(name, " ", line(plan.title, "bold")), _phase(plan.status), line(plan.reason)
    yield Row(plan.id, cells, whole)
    for branches, task in tree(plan):
        cells = Text.assemble((branches, FAINT), line(task.label)), _phase(task.phase), line(task.reason)
        yield Row(f"{plan.id} {task.project} {task.key}", cells, _target(status, home, plan, task) or whole)


def _phase(phase: str) -> Text:
    return state(phase.replace("_", " "))


def _target(status: LabStatus, home: ProjectStatus, plan: PlanStatus, task: PlanTask) -> Target | None:
    """Return None for a task that has not been made yet, whose row then stands for the plan."""
    project = next((each for each in status.projects if each.id == task.project), None) if task.project else home
    work = work_of(project, task.task)
    if not (project and project.root and task.task and (work or task.key)):
        return None
    seat = work.current.id if work and work.current else None
    return Target(project.id, project.root, seat, task.task, plan=plan.id, reason=task.reason)
