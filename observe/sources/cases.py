"""`hitl:` rows, from the root and every worktree."""

from pathlib import Path

from lab.cases import Case, case_folders, load_cases
from lab.errors import OverseerError
from lab.settings import Settings
from lab.worktrees import Worktree, list_worktrees
from observe.faults import fault_of
from observe.reading import Reading, Source, Watch
from observe.rows import Row, make_row
from observe.sources._local import GIT_DEADLINE, LocalSource, file_reading
from observe.sources.worktrees import record_watches

_FACTS = ("id", "title", "type", "kind", "status", "suggestion", "answer", "result", "task", "assignment", "asked_by")


def sources(root: Path, settings: Settings) -> list[Source]:
    worktrees: list[Worktree] = []  # As last listed, since `watches` must not wait for git.

    def look() -> Reading:
        fault = None
        try:
            worktrees[:] = list_worktrees(root, GIT_DEADLINE)
        except (OverseerError, OSError) as error:
            fault = fault_of(error)  # The root's own cases can be read without git.
        found = load_cases(root, worktrees)
        rows = [case_row(root, case) for case in found.items]
        reading = file_reading(root, "hitl", "hitl", rows, found.invalid, found.unseen)
        return Reading(reading.rows, fault or reading.fault, reading.unknown)

    def watches() -> list[Watch]:
        return [*map(Watch, case_folders(root, worktrees)), *record_watches(root)]

    return [LocalSource("hitl", look, watches)]


def case_row(root: Path, case: Case) -> Row:
    facts = {name: getattr(case, name) or None for name in _FACTS}
    facts |= {"questions": list(case.questions), "path": case.path.removeprefix(f"{root}/")}
    summary = f"{case.state} {case.kind or case.type}"
    if case.type == "report":
        summary = f"report, {case.result or case.state}"
    elif run := case.secret_run:
        facts["secret"] = {"variable": case.secret, **run.facts}
        summary = f"secret, {run.state.replace('_', ' ')}"
    return make_row(f"hitl:{case.id}", "hitl", f"{summary}: {case.title}", facts, meaning=case.meaning, open=case.open)
