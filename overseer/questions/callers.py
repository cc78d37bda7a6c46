"""The caller of a command, as cases record it."""

from pathlib import Path

from lab.callers import calling_run, current_caller
from lab.cases import Case
from lab.roots import find_root


def calling_root() -> Path:
    """Return the root that launched the calling agent, wherever that now works; else the current root."""
    run = calling_run()
    return run.root if run else find_root(Path.cwd())


def author(root: Path) -> dict[str, str]:
    """The front matter that names the calling agent or job. A seat means nothing in another root."""
    caller = current_caller()
    if caller.kind == "job" and caller.root == root:
        return {"asked_by_job": caller.name}
    if not (run := calling_run()) or run.root != root:
        return {}
    from lab.work import work_of_seat

    found = work_of_seat(root, run.seat)
    return {"asked_by": run.seat} | ({"task": found[0].task, "assignment": found[1].id} if found else {})


def note_own(root: Path, case: Case) -> None:
    """Keep a case that an agent has just written from waking it."""
    if calling_run():
        from observe.ledger.pending import note_written
        from observe.sources.cases import case_row

        row = case_row(root, case)
        note_written(root, row.key, row.revision)
