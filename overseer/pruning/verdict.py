"""Whether a task's worktree may go, from what was found there. Nothing here looks or acts."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from lab.tasks.task import FINISHED
from lab.text import count, one_line

_NAMED = 10


@dataclass(frozen=True)
class Reason:
    kind: str
    message: str
    names: tuple[str, ...] = ()
    """Every file, commit, case or process that it is about. The message has only the first few."""


@dataclass(frozen=True)
class Findings:
    task_status: str | None
    """None if the task could not be read."""
    found: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What stands in the way, by the kinds in `OBSTACLES`."""
    unseen: Sequence[str] = ()
    """Why some check could not be made."""


@dataclass(frozen=True)
class Verdict:
    task: str
    worktree: Path
    branch: str | None
    status: Literal["prunable", "pruned", "kept"]
    reasons: tuple[Reason, ...] = ()
    notes: tuple[str, ...] = ()
    """What was kept elsewhere, and each git hook or setting that was changed because it pointed into the worktree."""

    @property
    def in_use(self) -> bool:
        """Kept for a task that is still open, which is no fault."""
        return any(reason.kind == "task" for reason in self.reasons)


OBSTACLES = {
    "agent": ("live agent", "Wait, or end it with `overseer cancel`"),
    "job": ("running command", "Wait for it"),
    "process": ("running program", "Leave the folder, or end it"),
    "case": ("open case", "Answer or close it"),
    "locked": ("lock", "Release it with `git worktree unlock`"),
    "elsewhere": ("other checkout", "Switch it to another branch"),
    "operation": ("unfinished git operation", "Finish or abort it"),
    "changed": ("changed file", "Commit or restore it"),
    "untracked": ("untracked file", "Commit, move or delete it"),
    "ignored": ("ignored file", "Move or delete it, or list it in work.disposable"),
    "repository": ("nested checkout", "Move or delete it"),
    "submodule": ("unpushed submodule", "Push the commits"),
    "stash": ("stashed change", "Apply or drop it"),
    "unlanded": ("unlanded commit", "Merge it, or remove the worktree and the branch with git"),
    "late": ("newly written file", "Move or delete it"),
}


def reasons_to_keep(findings: Findings) -> tuple[Reason, ...]:
    reasons = []
    if findings.task_status is not None and findings.task_status not in FINISHED:
        reasons.append(Reason("task", f"the task is {findings.task_status}, not done or cancelled."))
    for kind, (noun, remedy) in OBSTACLES.items():
        if names := tuple(dict.fromkeys(findings.found.get(kind, ()))):
            listed = ", ".join(one_line(name, 300) for name in names[:_NAMED])
            more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
            remedy = remedy if len(names) == 1 else re.sub(r"\bit\b", "them", remedy)
            reasons.append(Reason(kind, f"{count(len(names), noun)}: {listed}{more}. {remedy}.", names))
    reasons += [Reason("unknown", f"could not look: {why}") for why in dict.fromkeys(findings.unseen)]
    return tuple(reasons)
