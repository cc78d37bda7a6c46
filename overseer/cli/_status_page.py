"""The page that `overseer status` prints."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from lab.text import one_line
from observe.model import LabStatus, ProjectStatus, WorktreeStatus
from observe.status import wording
from observe.status.plans import tree

_SEVERITIES = {
    "blocker": ("Needs you", "yellow"),
    "failure": ("Failures", "red"),
    "missing_data": ("Missing data", "magenta"),
}


def page(status: LabStatus, here: Path, now: float | None = None) -> Group:
    now = status.at if now is None else now
    return Group(*_needs(status, here, now), *_projects(status, now), *_plans(status), *_details(status, here, now))


def _needs(status: LabStatus, here: Path, now: float) -> Iterator[RenderableType]:
    if not status.needs:
        yield Text("Nothing needs you.", "green")
    for severity, (heading, colour) in _SEVERITIES.items():
        if needs := [need for need in status.needs if need.severity == severity]:
            yield Text(heading, f"bold {colour}")
            grid = Table.grid(Column(max_width=24, overflow="fold"), "", Column(overflow="fold"), padding=(0, 2))
            for need in needs:
                summary = need.summary.replace(f"{need.root}/", "")
                text = Text.assemble(summary, "\n", (one_line(f"$ {wording.command_from(here, need)}"), "cyan"))
                grid.add_row(Text(one_line(need.project)), Text(wording.age(need.since, now)), text)
            yield Padding(grid, (0, 0, 0, 2), expand=False)


def _projects(status: LabStatus, now: float) -> Iterator[RenderableType]:
    def row(each: ProjectStatus) -> Sequence[object]:
        name = f"{each.id} (lab)" if each is status.lab else f"{each.id} (on {each.host})" if each.host else each.id
        if each.problem:
            return name, "invalid", *"?????", "", ""
        agent, pulls = wording.agents_words(each, now), wording.pull_words(each.pull_requests)
        eyes: Sequence[object] = wording.eyes_words(each), wording.pending_words(each), each.wakes_last_hour
        if not wording.has_overseer(each):  # Those three are about waking one.
            eyes, pulls = ("", "", ""), pulls if each.pull_requests.items else ""
        used = wording.context_words(each.agent), wording.cost_words(each.cost)
        return name, agent, *eyes, pulls, wording.task_words(each.tasks), *used

    headers = "Project", "Agent", "Watched", "Pending", "Wakes/h", "PRs", "Tasks", "Context", "Cost/24h"
    yield from _table(headers, map(row, status.roots))
    for note, warns in wording.spending_notes(status.roots, status.at):
        yield Text(one_line(note), "yellow" if warns else "")
    yield from (Text(one_line(note)) for each in status.roots for note in wording.unpushed_words(each))
    lab_paused = status.lab and status.lab.paused is not None
    for each in status.roots:
        if each.paused is not None and (each is status.lab or not lab_paused):
            why = f" ({each.paused})" if each.paused else ""
            note = f"{each.id} is paused{why}: no agent is launched until `overseer resume`."
            yield Text(one_line(note), "yellow")


def _plans(status: LabStatus) -> Iterator[RenderableType]:
    works = {(each.id, work.task): work for each in status.roots for work in each.work or ()}
    for home, plan in ((each, plan) for each in status.roots for plan in each.plans):
        standing = ", ".join(filter(None, (plan.status.replace("_", " "), wording.cost_words(plan.cost))))
        heading = f"Plan {plan.id} {one_line(plan.title, 40)}", standing
        grid = Table.grid(Column(overflow="fold"), Column(overflow="fold"), padding=(0, 2))
        grid.add_row(*(Text(cell, "bold") for cell in heading))
        for lines, task in tree(plan):
            work = works.get((task.project or home.id, task.task or ""))
            context = wording.context_words(work.current.agent if work and work.current else None)
            cost = wording.cost_words(work.cost if work else None)
            words = task.phase.replace("_", " "), cost, context and f"context {context}"
            grid.add_row(Text(lines + one_line(task.label)), Text(", ".join(filter(None, words))))
        yield from (Text(), grid)


def _details(status: LabStatus, here: Path, now: float) -> Iterator[RenderableType]:
    def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[RenderableType]:
        """Render rows that each begin with their project. That column is shown only in a lab."""
        skip = 0 if status.lab else 1
        return _table(("Project", *headers)[skip:], (row[skip:] for row in rows))

    plans = ((each, plan) for each in status.roots for plan in each.plans)
    in_trees = {(task.project or home.id, task.task) for home, plan in plans for task in (*plan.tasks, *plan.parts)}
    tasks, worktrees, pulls = [], [], []
    for each in status.roots:
        for work in each.work or ():
            if (each.id, work.task) not in in_trees:
                name = f"{work.task} {one_line(work.title, 40)}"
                command = "" if work.autopilot and work.waits_for == "nothing" else work.command or ""
                context = wording.context_words(work.current.agent if work.current else None)
                tasks.append((each.id, name, wording.work_words(work), context, wording.cost_words(work.cost), command))
        for checkout in each.worktrees or ():
            place = _place(checkout, here, each.host)
            worktrees.append((each.id, place, checkout.branch or "(detached)", checkout.dirty, checkout.ahead))
        stale = "" if each.eyes and each.eyes.running else f" (stale, {wording.age(each.pull_requests.as_of, now)})"
        for pull in each.pull_requests.items:
            name = f"{pull.repo}#{pull.number}"
            pulls.append((each.id, name, pull.state + stale, pull.checks, one_line(pull.title, 60)))
    yield from table(("Task", "State", "Context", "Cost", "Next"), tasks)
    yield from table(("Worktree", "Branch", "Dirty", "Ahead"), worktrees)
    yield from table(("Pull request", "State", "Checks", "Title"), pulls)


def _place(tree: WorktreeStatus, here: Path, host: str | None) -> str:
    notes = ", ".join(word for word, applies in (("missing", tree.missing), ("locked", tree.locked)) if applies)
    path = f"{host}:{tree.path}" if host else min(os.path.relpath(tree.path, here), str(tree.path), key=len)
    return path + (f" ({notes})" if notes else "")


def _table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[RenderableType]:
    """Yield a table, leaving out any column with nothing in it."""
    cells = [["?" if value is None else one_line(str(value)) for value in row] for row in rows]
    kept = [at for at in range(len(headers)) if any(row[at] for row in cells)]
    table = Table(*(Column(headers[at], overflow="fold") for at in kept), box=None, pad_edge=False)
    for row in cells:
        table.add_row(*(Text(row[at]) for at in kept))
    if table.rows:
        yield from (Text(), table)
