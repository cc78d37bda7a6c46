"""The actions that keys apply to the chosen row. The command behind an action decides whether it is allowed."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lab import runs
from observe.model import LabStatus, Need, ProjectStatus, WorkStatus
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
    "logs": Action("L", "Read the task's logs: what its agents said and ran"),
    "jump": Action("g", "Go to the agent's pane"),
    "run": Action("R", "Hand the task to the autopilot; on a project or the lab, all that can start"),
    "take": Action("T", "Take the task over, to work in its worktree yourself"),
    "return": Action("V", "Have what you finished by hand reviewed"),
    "revert": Action("U", "Undo a merged task or plan"),
    "amend": Action("A", "Have a planner change the plan"),
    "retry": Action("r", "Retry the task"),
    "prune": Action("x", "Prune the task's worktree, or the project's"),
    "stop": Action("s", "Stop the agent"),
    "pause": Action("p", "Pause or resume the project, or the lab"),
    "cancel": Action("C", "Cancel the task, or the plan"),
    "goal": Action("G", "Have a planner turn a goal into a plan"),
    "add": Action("t", "Add a task to the project"),
    "send": Action("m", "Send a message to the task, or else to the overseer"),
}
PROMPTS = {
    "add": ("add", "New task in {}", "The first line is its title, and the rest says what to do."),
    "goal": (
        "plan",
        "A goal for {}",
        "Say what you want, and how to tell that it is done. You approve the plan before it runs.",
    ),
    "send": ("send", "To {}", "Its agent gets this as its next message."),
    "amend": ("amend", "Change {}", "Say what to add, change or drop. You approve the difference."),
    "revert": ("revert", "Undo in {}", "Give the id of a merged task or plan. You approve the commit that undoes it."),
}
"""The actions that ask for a text, each with what Enter does, a heading for what it is about, and a hint."""


def approval_of(project: ProjectStatus, target: Target) -> Need | None:
    """Return the row's own approval, or on a project's row its oldest one."""
    if target.need or target.task:
        return target.need if target.need and target.need.kind == "approval" else None
    return next((need for need in project.needs if need.kind == "approval"), None)


def _run_label(target: Target, work: WorkStatus | None) -> str | None:
    if target.need and rows.next_step(target.need)[0] == "run":
        return rows.next_step(target.need)[1]
    if target.task:
        return None if work and work.autopilot and not work.need else "run"
    return None if target.need or target.pull else "run ready"


def offered(status: LabStatus, target: Target) -> dict[str, str]:
    """Return the actions that apply to this row, each with its label for the key bar."""
    project = rows.project_of(status, target)
    if not project or project.problem:
        return {}
    if target.plan and not target.task:
        asked = {"review": "review"} if approval_of(project, target) and target.need else {}
        always = {"amend": "amend", "cancel": "cancel plan", "goal": "goal"}
        return asked | ({"answer": "answer"} if target.case else {}) | always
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
        "run": _run_label(target, work),
        "logs": work and "logs",
        "take": target.task and not (work and work.phase == "taken") and "take",
        "return": work and work.phase == "taken" and "review it",
        "retry": work and not work.finished and "retry",
        "prune": (work if target.task else project.work and not target.need) and "prune",
        "stop": agent and agent.live and "stop",
        "pause": not target.task and ("pause" if project.paused is None else "resume"),
        "cancel": target.task and "cancel",
        "goal": "goal",
        "add": project is not status.lab and "add task",
        "send": (target.task or (project.agent and project.agent.live)) and "message",
        "revert": not target.task and "undo",
    }
    return {name: word for name, word in words.items() if isinstance(word, str) and word}


class Command(NamedTuple):
    """A command to confirm: the question's verb and object, where it runs, and its arguments."""

    verb: str
    what: str
    cwd: Path
    args: Sequence[str]
    really: Sequence[str] = ()
    """The arguments that take the place of `--dry-run` after a yes."""


def to_confirm(status: LabStatus, action: str, root: Path, target: Target) -> Command:
    task = [f"--task={target.task}"] if target.task else []
    named = f"{target.task} in {target.project}"
    match action:
        case "run" if target.need and rows.next_step(target.need)[0] == "run":
            return Command("Run", f"`{target.need.command}`", target.need.cwd, shlex.split(target.need.command)[1:])
        case "run":
            what = named if task else f"all that can start in {target.project}"
            return Command("Run", what, root, ["run", target.task or "--ready"])
        case "take":
            return Command("Take over", named, root, ["take", str(target.task)])
        case "return":
            return Command("Review", named, root, ["run", "--review", str(target.task)])
        case "retry":
            return Command("Retry", named, root, ["retry", *task])
        case "cancel" if target.plan and not target.task:
            return Command("Give up", f"the plan {target.plan}", root, ["plan", "cancel", target.plan])
        case "cancel":
            work = rows.work_of(rows.project_of(status, target), target.task)
            begun = work and work.assignments
            args = ["cancel", *task] if begun else ["task", "update", str(target.task), "--status=cancelled"]
            return Command("Give up", named, root, args)
        case "prune":
            what = f"the worktree of {named}" if task else f"the finished worktrees in {target.project}"
            return Command("Prune", what, root, ["prune", *task], ["--yes"])
        case "stop":
            return Command("Stop", target.agent, root, ["stop", target.address], ["--yes"])
    verb = offered(status, target).get("pause", "pause")
    return Command(verb.capitalize(), target.project, root, [verb])
