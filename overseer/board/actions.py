"""The actions that keys apply to the chosen row. The command behind an action decides whether it is allowed."""

from typing import NamedTuple

from lab import runs
from observe.status.model import LabStatus, Need, ProjectStatus
from overseer.board import rows
from overseer.board.rows import Target


class Action(NamedTuple):
    key: str
    help: str


ACTIONS = {
    "answer": Action("a", "Answer the question, approval or secret"),
    "review": Action("d", "Review the approval: its task, evidence and diff"),
    "open": Action("o", "Open the project or the task"),
    "view": Action("v", "View the agent's pane or the log, read-only, and search it"),
    "jump": Action("g", "Go to the agent's pane"),
    "retry": Action("r", "Retry the task"),
    "prune": Action("x", "Prune the task's worktree, or the project's"),
    "stop": Action("s", "Stop the agent"),
    "pause": Action("p", "Pause or resume the project, or the lab"),
    "cancel": Action("C", "Cancel the task"),
    "add": Action("t", "Add a task to the project"),
    "send": Action("m", "Send a goal or a message to the overseer"),
}


def approval_of(project: ProjectStatus, target: Target) -> Need | None:
    """Return the row's own approval, or on a project's row its oldest one."""
    if target.need or target.task:
        return target.need if target.need and target.need.kind == "approval" else None
    return next((need for need in project.needs if need.kind == "approval"), None)


def offered(status: LabStatus, target: Target) -> dict[str, str]:
    """Return the actions that apply to this row, each with its label for the key bar."""
    project = rows.project_of(status, target)
    if not project or project.problem:
        return {}
    work = rows.work_of(project, target.task)
    agent = project.agent if target.seat == runs.OVERSEER else None
    role = next((each for each in work.assignments if each.id == target.seat), None) if work else None
    launched = bool(agent and agent.run) or bool(role and role.coworker)
    agent = role.agent if role else agent
    words = {
        "answer": target.case and "answer",
        "review": approval_of(project, target) and "review",
        "open": (work and "task") if target.task else "project",
        "view": "log" if target.log else launched and "view",
        "jump": launched and "go to",
        "retry": work and not work.finished and "retry",
        "prune": (work if target.task else project.work and not target.need) and "prune",
        "stop": agent and agent.live and "stop",
        "pause": not target.task and ("pause" if project.paused is None else "resume"),
        "cancel": target.task and "cancel",
        "add": project is not status.lab and "add task",
        "send": project.agent and project.agent.live and "send goal",
    }
    return {name: word for name, word in words.items() if isinstance(word, str) and word}
