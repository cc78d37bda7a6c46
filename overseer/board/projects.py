"""The lab's projects, and what one of them holds."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from rich.text import Text

from lab import runs
from lab.errors import OverseerError
from lab.hosts.calls import anywhere
from lab.tasks import load_tasks
from lab.tasks.task import FINISHED
from lab.usage import Total
from observe.model import Agent, LabStatus, ProjectStatus, TaskCounts, WorkStatus
from observe.status import wording
from overseer.board import details
from overseer.board.page import Page
from overseer.board.rows import Part, Row, Target, or_fault, project_of, work_of
from overseer.board.table import Column
from overseer.board.text import FAINT, ODD, WARN, line, state

_TASK_ORDER = {"in-progress": 0, "blocked": 1, "pending": 2, "draft": 3}


class _Task(NamedTuple):
    id: str
    status: str
    title: str


@anywhere
def _waiting_tasks(root: Path) -> tuple[list[_Task], int]:
    """List a root's unfinished tasks, and count what could not be read."""
    found = [load_tasks(root, private=private) for private in (False, True)]
    tasks = [task for each in found for task in each.by_id.values() if not task.finished and task.place == "current"]
    unread = sum(len(each.unseen) + len(each.invalid) for each in found)
    return [_Task(task.id, task.status, task.title) for task in tasks], unread


class ProjectsPage(Page):
    tab, crumb, heading = 2, "Projects", "Projects"
    columns = (
        Column("Project", 24, shrinks=True),
        *map(Column, ("Agent", "Needs", "Pending", "Wakes/h", "Tasks", "Coworkers", "PRs")),
        *(Column(name, optional=True) for name in ("Cost/24h", "Context", "Watched")),
        Column("Tasks by status", shrinks=True, optional=True),
    )

    def __init__(self) -> None:
        super().__init__()
        self._made: dict[int, tuple[ProjectStatus, str, Row]] = {}

    def rows(self, status: LabStatus, now: float) -> Iterable[Row]:
        """Reuse the rows of projects that have not changed, since this runs every second."""
        for at, project in enumerate(status.roots):
            agent, made = wording.agents_words(project, now), self._made.get(at)
            if not made or made[0] is not project or made[1] != agent:
                self._made[at] = made = project, agent, _project_row(project, project is status.lab, agent)
            yield made[2]

    def parts(self, status: LabStatus, target: Target) -> list[Part]:
        project = project_of(status, target)
        if not project:
            return []
        root = project.root if project.agent and project.agent.run else None
        pane = or_fault(lambda: [details.pane(root, target, runs.OVERSEER)]) if root else []
        return [details.of_project(project), *pane]


class ProjectPage(Page):
    columns = (
        *(Column("Name", 24), Column("State"), Column("Work", shrinks=True), Column("Title", shrinks=True)),
        *(Column("Cost", optional=True), Column("Context", optional=True)),
    )

    def __init__(self, root: Path, target: Target) -> None:
        super().__init__()
        self.root, self.target = root, Target(target.project, root)
        self.crumb = self.heading = target.project
        self._tasks: list[_Task] = []
        self._seen: object = None

    def load(self, project: ProjectStatus | None) -> None:
        if project is not self._seen:
            self._tasks, faults = _waiting_tasks(self.root)
            if faults:
                raise OverseerError(f"{faults} unreadable")
            self._seen = project

    def rows(self, status: LabStatus, now: float) -> Iterable[Row]:
        project = self.target and project_of(status, self.target)
        return _contents(project, self._tasks, now) if project else ()

    def parts(self, status: LabStatus, target: Target) -> list[Part]:
        if target.pull:
            return [details.of_pull(target)]
        task = target.task
        parts = or_fault(lambda: [details.of_task(self.root, task)]) if task else []
        if seat := target.seat:
            parts.append(details.of_role(self.root, target, seat) if task else details.pane(self.root, target, seat))
        return parts

    def default(self, target: Target) -> str:
        return "open" if target.task else "view"

    def nothing(self, status: LabStatus) -> Text:
        return Text("This project is no longer listed.", ODD)


def _project_row(project: ProjectStatus, is_lab: bool, agent: str) -> Row:
    where = " (lab)" if is_lab else f" (on {project.host})" if project.host else ""
    name, key = line(project.id, "bold").append(where, f"not bold {FAINT}"), f"{project.id} {project.root}"
    if project.problem:
        return Row(key, (name, state("invalid"), *map(state, "??????????")), Target(project.id, project.root))
    cells = (
        name,
        state(agent).append("" if project.paused is None else " paused", WARN),
        line(len(project.needs), f"bold {WARN}" if project.needs else FAINT),
        state(wording.pending_words(project)),
        state(project.wakes_last_hour),
        state(_open_tasks(project.tasks)),
        state(None if project.work is None else sum(map(_at_work, project.work))),
        state(wording.pull_words(project.pull_requests)),
        line(wording.cost_words(project.cost), WARN if project.warnings else ""),
        line(wording.context_words(project.agent)),
        state(wording.eyes_words(project)),
        state(wording.task_words(project.tasks)),
    )
    return Row(key, cells, Target(project.id, project.root, runs.OVERSEER))


def _open_tasks(tasks: TaskCounts | None) -> str:
    if not tasks:
        return "?"
    number = sum(number for status, number in tasks.by_status.items() if status not in FINISHED) + tasks.private
    return str(number) if tasks.complete else f"{number}+?"


def _at_work(work: WorkStatus) -> bool:
    return bool(work.current and work.current.agent and work.current.agent.live)


def _cells(
    name: str, phase: str | None, work: str = "", title: str = "", cost: Total | None = None, agent: Agent | None = None
) -> tuple[Text, ...]:
    used = wording.cost_words(cost), wording.context_words(agent)
    return line(name, "bold"), state(phase), *map(line, (work, title, *used))


def _contents(project: ProjectStatus, tasks: Sequence[_Task], now: float) -> Iterator[Row]:
    """Yield a project's overseer, then its delegated work, its other open tasks, and its pull requests."""
    target = partial(Target, project.id, project.root)
    cells = _cells("overseer", wording.agent_words(project.agent, now), agent=project.agent)
    yield Row("overseer", cells, target(runs.OVERSEER))
    for work in project.work or ():
        seat, agent = (work.current.id, work.current.agent) if work.current else (None, None)
        cells = _cells(work.task, work.task_status, wording.work_words(work), work.title, work.cost, agent)
        yield Row(f"task {work.task}", cells, target(seat, work.task))
    for task in sorted(tasks, key=lambda task: (_TASK_ORDER.get(task.status, 9), task.id)):
        if not work_of(project, task.id):
            yield Row(f"task {task.id}", _cells(task.id, task.status, title=task.title), target(task=task.id))
    stale = "" if project.pull_requests.freshness == "fresh" else " (stale)"
    for pull in project.pull_requests.items:
        cells = _cells(f"PR #{pull.number}", pull.state + stale, f"checks: {pull.checks or 'unknown'}", pull.title)
        yield Row(pull.key, cells, target(pull=pull))
