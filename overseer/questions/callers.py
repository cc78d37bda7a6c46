"""Who is calling, and what that caller may do to a case. This stops mistakes; it is no sandbox."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from lab.cases import Case
from lab.errors import OverseerError
from lab.roots import find_root

if TYPE_CHECKING:
    from lab.runs import Run


def calling_run() -> "Run | None":
    if not os.environ.get("OVERSEER_RUN"):
        return None
    from lab import runs

    return runs.caller()


def calling_root() -> Path:
    """An agent's cases belong to the root that launched it, in whichever folder it now is."""
    return run.root if (run := calling_run()) else find_root(Path.cwd())


def author(root: Path) -> dict[str, str]:
    """The front matter that names the calling agent. A seat means nothing in another root."""
    if not (run := calling_run()) or run.root != root:
        return {}
    from lab.work import work_of_seat

    found = work_of_seat(root, run.seat)
    return {"asked_by": run.seat} | ({"task": found[0].task, "assignment": found[1].id} if found else {})


def refuse_agents(verb: str = "answers") -> None:
    for variable, place in (("OVERSEER_RUN", "an agent's run"), ("OVERSEER_JOB", "a job")):
        if os.environ.get(variable):
            remedy = "The Captain runs this in their own terminal. An agent may use `overseer hitl suggest`"
            raise OverseerError(f"only the Captain {verb}, and this was called from inside {place}", remedy)


def refuse_strangers(root: Path, case: Case, verb: str) -> None:
    """An agent may close its own case. The overseer, or a later role on the task, takes over once the asker is dead."""
    if not (run := calling_run()) or (run.root, run.seat) == (root, case.asked_by):
        return
    from lab import runs

    if run.root != root:
        raise OverseerError(f"{case.id} is a case of {root.name}", f"Leave it to that project's agents to {verb}")
    heir = run.seat == runs.OVERSEER or (case.task and case.task == author(root).get("task"))
    asker = runs.latest(root, case.asked_by) if case.asked_by in runs.seats(root) else None
    if not heir or (asker and asker.process.alive() is not False):
        remedy = f"Leave it to them to {verb}; `overseer hitl show {case.id}` reads it"
        raise OverseerError(f"{case.id} was asked by {case.asked_by or 'someone else'}", remedy)


def note_own(root: Path, case: Case) -> None:
    """What an agent has just written must not wake it."""
    if calling_run():
        from observe.eyes import note_written
        from observe.sources.cases import case_row

        row = case_row(root, case)
        note_written(root, row.key, row.revision)
