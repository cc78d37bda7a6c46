"""Asking the Captain to approve one head, and closing the cases that have had their day."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lab import git
from lab.cases import Case, load_cases
from lab.errors import OverseerError
from lab.settings import Settings
from lab.text import one_line
from lab.work import Work
from lab.work.approvals import approval_case, approval_cases, decision, round_of
from overseer import questions
from overseer.delegation.worktree import base_ref


def ask_captain(settings: Settings, work: Work, head: str, evidence: Sequence[str]) -> Case:
    """The case for this head. It is asked anew after an unclear answer, or a no that rework left standing."""
    root, notes = settings.root, []
    cases = approval_cases(work, load_cases(root).items)
    earlier, number = approval_case(work, head, cases), max(map(round_of, cases), default=0) + 1
    if earlier and decision(earlier) == "unclear":
        notes.append(f"Your answer to {earlier.id} was neither a plain yes nor a no: {one_line(earlier.answer, 1000)}")
    elif earlier and work.finished and any(f"the case {earlier.id}:" in each.reason for each in work.assignments):
        notes.append(f"You declined this commit in {earlier.id}. It has been through rework, and came back unchanged.")
    elif earlier:
        return earlier
    close_cases(root, work)
    fork = git.run(root, "merge-base", base_ref(settings, str(work.base)), head).stdout.strip() or work.base_commit
    changes = git.git(root, "diff", "--no-ext-diff", "--no-color", "--stat=100", "--stat-count=40", f"{fork}..{head}")
    notes += ["\n".join(f"- {line}" for line in evidence), changes.encode(errors="replace").decode()]
    link = f", or at {work.shipment.pull.url}" if work.shipment.pull else ""
    notes.append(f"See it with `git diff {fork}..{head}`{link}")
    if steps := settings.config.ship.steps:
        notes.append(f"After the merge these steps run: {', '.join(step.name for step in steps)}.")
    return questions.ask(
        root,
        one_line(f"Merge {work.task}: {work.title}", 250) + "?",
        kind="approval",
        questions=[f"Merge {head} into {work.base}? Answer `yes`, or `no` and what must change."],
        context="\n\n".join(notes),
        fields={"task": work.task, "base": fork, "base_branch": work.base, "head": head, "round": number},
    ).case


def close_cases(root: Path, work: Work, keep: str | None = None) -> None:
    """Apply the task's answered approvals and withdraw its unanswered ones, except those about the head `keep`."""
    for case in approval_cases(work, load_cases(root).items):
        if not case.closed and case.page.text("head") != keep:
            with suppress(OverseerError):  # Someone else closed it just now.
                if case.answer:
                    questions.apply(root, case.id)
                else:
                    questions.cancel(root, case.id, "This commit is no longer waiting to be merged.")
