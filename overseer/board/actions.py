"""What a key does to the chosen row. Whether it may be done is for the command to say."""

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from lab import runs
from observe.status.model import LabStatus
from overseer.board import commands, rows
from overseer.board.rows import Target

if TYPE_CHECKING:
    from overseer.board.app import Board


class Action(NamedTuple):
    key: str
    help: str


ACTIONS = {
    "answer": Action("a", "Answer the question, approval or secret"),
    "open": Action("o", "Open the project or the task"),
    "view": Action("v", "View the agent's pane or the log, read-only"),
    "jump": Action("g", "Go to the agent's pane"),
    "retry": Action("r", "Retry the task"),
    "prune": Action("x", "Prune the task's worktree, or the project's"),
    "stop": Action("s", "Stop the agent"),
    "pause": Action("p", "Pause or resume the project, or the lab"),
}


def offered(status: LabStatus, target: Target) -> dict[str, str]:
    """The actions that this row has something for, each with a word."""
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
        "open": (work and "task") if target.task else "project",
        "view": "log" if target.log else launched and "view",
        "jump": launched and "go to",
        "retry": work and not work.finished and "retry",
        "prune": (work if target.task else project.work and not target.need) and "prune",
        "stop": agent and agent.live and "stop",
        "pause": not target.task and ("pause" if project.paused is None else "resume"),
    }
    return {name: word for name, word in words.items() if isinstance(word, str) and word}


def perform(board: "Board", name: str, root: Path, target: Target) -> None:
    from overseer.board import details
    from overseer.board.answering import Answer
    from overseer.board.viewer import Viewer

    seat = "." if target.seat == runs.OVERSEER else target.seat or ""
    task = [f"--task={target.task}"] if target.task else []
    if name == "answer" and target.case:
        board.push_screen(Answer(root, target.project, target.case, bool(target.need and target.need.kind == "secret")))
    elif name == "view" and target.log:
        board.push_screen(Viewer(f"log of {rows.log_name(target.log)}", partial(details.log_lines, target.log)))
    elif name == "view" and target.seat:
        read = partial(details.pane_lines, root, target.seat, details.PANE_HISTORY)
        board.push_screen(Viewer(f"pane of {target.agent} (read-only)", read, partial(_jump, board, root, seat)))
    elif name == "jump":
        _jump(board, root, seat)
    elif name == "retry":
        board.confirm("Retry", f"{target.task} in {target.project}", root, "retry", *task)
    elif name == "prune":
        what = f"the worktree of {target.task}" if task else "the finished worktrees"
        board.confirm("Prune", f"{what} in {target.project}", root, "prune", *task, really=["--yes"])
    elif name == "stop":
        board.confirm("Stop", target.agent, root, "stop", seat, really=["--yes"])
    elif name == "pause" and board.latest.status:
        verb = offered(board.latest.status, target)["pause"]
        board.confirm(verb.capitalize(), target.project, root, verb)


def _jump(board: "Board", root: Path, seat: str) -> None:
    if os.environ.get("TMUX"):  # The client switches, and the board stays in its own window.
        board.command("Switching", root, "attach", "--", seat)
        return
    with board.suspend():
        outcome = commands.attach_here(root, seat)
    board.tell(outcome)
