"""A coworker's report, and what a claim of success must stand on."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lab.callers import calling_run
from lab.cases.files import write_case
from lab.errors import OverseerError
from lab.lifecycle.assignments import heard_edit, heard_messages
from lab.repository.status import standing
from lab.roots import is_git_top
from lab.runs import Run
from lab.sandbox import syncing
from lab.sandbox.signing import sign_new_commits
from lab.settings import Settings, load_settings
from lab.system import git
from lab.text import one_line
from lab.work import ASSEMBLY, REVIEWER, WORKER, Assignment, Work, hold_work, load_work, save_work, work_of_seat
from lab.work.checkout import head_of, uncommitted
from lab.work.errands import errand_of
from lab.work.findings import is_refuter
from lab.work.notes import load_notes
from lab.work.secrets import masked
from overseer.work import Refusal
from overseer.work.errands.kinds import Context, kind_of
from overseer.work.errands.results import take_result
from overseer.work.findings import Checked, Evidence, file_evidence

MAX_SUMMARY = 20_000


@dataclass(frozen=True)
class Filed:
    status: Literal["reported", "duplicate", "dry_run"]
    id: str
    task: str
    assignment: str
    role: str
    result: str
    head: str | None
    message: str


def report(result: str, summary: str, dry_run: bool = False, evidence: Evidence | None = None) -> Filed:
    """File the calling coworker's report. Until the overseer takes it, a new one replaces it."""
    run = calling_run()
    found = work_of_seat(run.root, run.seat) if run else None
    if not (run and found):
        remedy = "An overseer reports with `overseer report --to lab`"
        raise OverseerError("only a coworker can report a result, from inside its run", remedy)
    root, work = run.root, found[0]
    settings = load_settings(root)
    summary = masked(settings, summary)  # It may be published, and only this run knows its role's token.
    with hold_work(root, work.task), git.session(root):
        work = load_work(root, work.task) or work
        assignment = work.assignment(run.seat) or found[1]
        if assignment.state == "reserved":
            _collect(work, assignment, for_good=result == "success", dry_run=dry_run)
        head = head_of(work)

        def filed(status: Literal["reported", "duplicate", "dry_run"], message: str) -> Filed:
            return Filed(status, assignment.report_id, work.task, assignment.id, assignment.role, result, head, message)

        if assignment.state != "reserved":
            if assignment.summary:
                return filed("duplicate", "This assignment's report was already taken. Nothing was changed.")
            raise OverseerError(f"the assignment {assignment.id} is over: it was {assignment.state}", "End your turn")
        work = _with_messages_read(root, work, assignment, run, dry_run)
        evidence = evidence or Evidence()
        gaps = list(shortfalls(settings, work, assignment, head)) if result == "success" else []
        if gaps:
            raise Refusal("this is not a success yet", gaps)
        checked = file_evidence(settings, work, assignment, Checked(result, summary), evidence, dry_run)
        errand = errand_of(root, work)
        if evidence.file_text is not None and not errand:
            raise OverseerError(f"a {assignment.role} reports no file", "Leave out --file")
        if errand and checked.result == "success":
            text = evidence.file_text and masked(settings, evidence.file_text)
            if malformed := take_result(Context(settings, errand, work), assignment, text, dry_run):
                checked = Checked("error", checked.summary, malformed)
        result, summary = checked.result, checked.summary
        if dry_run:
            return filed("dry_run", "The report would be filed.")
        if heard := heard_edit(run):
            save_work(root, work.with_assignment(assignment.id, asked=heard))
        title = f"{assignment.role} of {work.task}: {one_line(summary, 100)}"
        fields = {"title": title, "type": "report", "status": "pending", "task": work.task, "assignment": assignment.id}
        fields |= {"role": assignment.role, "result": result, "summary": summary.strip()}
        fields |= {"malformed": checked.malformed} if checked.malformed else {}
        write_case(root, assignment.report_id, "report", {**fields, "head": head}, "")
    if checked.malformed:
        raise OverseerError(checked.malformed, "It was filed as a failure of yours. End your turn")
    return filed("reported", "Reported. End your turn now, and change nothing more.")


def _with_messages_read(root: Path, work: Work, assignment: Assignment, run: Run, dry_run: bool) -> Work:
    """Refuse a report while a message is unread. The refusal shows it, so that any harness passes it on."""
    kept = load_notes(root, work.task).messages
    if assignment.heard == len(kept):
        return work
    work = work.with_assignment(assignment.id, heard=len(kept))
    if not dry_run:
        save_work(root, work)
    if unread := kept[max(assignment.heard, heard_messages(run)) :]:
        said = " ".join(json.dumps(str(each), ensure_ascii=False) for each in unread)
        cause = f"the report was not filed, since a message about your task has come: {said}"
        raise OverseerError(cause, "It is part of the task. Act on it, then report again")
    return work


def _collect(work: Work, assignment: Assignment, for_good: bool, dry_run: bool) -> None:
    """Bring a coworker's commits out of its sandbox. Only a success depends on that."""
    with suppress(*() if for_good else (OverseerError, OSError)):
        syncing.sync(work.worktree)
    if work.branch and for_good and not (dry_run or assignment.role == REVIEWER or is_refuter(work, assignment)):
        accepted = (each.head for each in work.assignments if each.state == "succeeded" and each.head)
        sign_new_commits(work.worktree, work.branch, [str(work.base_commit), *accepted])


def shortfalls(settings: Settings, work: Work, assignment: Assignment, head: str | None) -> Iterator[str]:
    """Why the worktree does not bear out a success at `head`."""
    if errand := errand_of(settings.root, work):
        yield from kind_of(errand).shortfalls(Context(settings, errand, work), assignment)
    if not work.branch:
        return  # A bootstrap is judged by its verifier, and an errand's worktree is thrown away.
    at, branch, states = standing(work.worktree) if is_git_top(work.worktree) else (None, None, [])
    if not head or at != head:
        yield f"the worktree is not at the reported commit {head or '(none)'}"
        return
    if branch != work.branch or syncing.has_left_its_branch(work.worktree):
        yield f"the worktree is not on the branch {work.branch}"
    if work.is_plan and assignment.role == ASSEMBLY:
        return  # Someone who is trying the plan may have files of their own there.
    if assignment.role == REVIEWER or is_refuter(work, assignment):
        if head != assignment.start_head or any(state != "??" for state, _ in states):
            yield f"a {assignment.role} may change nothing: undo your changes, or report what should change as an error"
        return
    if files := uncommitted(work, settings.config.work.disposable, states):
        yield f"these files are not committed: {one_line(', '.join(files), 500)}"
    if assignment.role == WORKER and git.is_ancestor(settings.root, head, str(work.base_commit)):
        yield "the branch has no commit of its own"
