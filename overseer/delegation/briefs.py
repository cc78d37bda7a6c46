"""A coworker's first prompt."""

import shlex

from lab.files import write_whole
from lab.runs import seat_dir
from lab.settings import Settings
from lab.tasks.lookup import approval_needed
from lab.tasks.task import Task
from lab.text import one_line, printable
from lab.work import Assignment, Work
from overseer.delegation import Refusal

_INLINE = 20_000  # A longer text goes in a file: some harnesses take the prompt as one argument.


def brief(settings: Settings, work: Work, assignment: Assignment, task: Task) -> str:
    """The task's text as it is now, so that it need not be committed. The caller holds the seat."""
    if task.unapproved:
        raise Refusal(f"{task.id} cannot start", [approval_needed(task)])

    def quoted(name: str, text: str) -> str:
        if len(text) <= _INLINE:
            return "\n".join(f"> {line}".rstrip() for line in printable(text.expandtabs(4)).strip().split("\n"))
        write_whole(path := seat_dir(settings.root, assignment.id) / f"{name}.md", text)
        return f"It is long. Read all of it in {path}."

    where = f"Work only in {work.worktree}"
    if work.branch:
        where += f", on the branch {work.branch}, which began at {work.base_commit} of {work.base}"
    parts = [
        f"You are the {assignment.role} for the task {one_line(work.task)}. Your assignment is {assignment.id}.",
        f"{where}. Your standing instructions are your guide.",
        "## The task",
        quoted("task", task.whole_text()),
    ]
    if assignment.reason:
        parts += ["## Why it has come to you again", quoted("reason", assignment.reason)]
    if earlier := [f"{each.id} ({each.state}): {each.summary}" for each in work.assignments if each.summary]:
        parts += ["## Earlier reports", quoted("reports", "\n\n".join(earlier))]
    if work.branch and (verify := settings.config.work.verify):
        parts += ["## These must pass on the last commit", "\n".join(f"- `{shlex.join(argv)}`" for argv in verify)]
    parts += [
        "## How to report",
        'Finish with `overseer report --result success --summary "TEXT"`, or `--result error` and what is wrong. '
        "Then end your turn. Nothing else counts as a report.",
    ]
    return "\n\n".join(parts)
