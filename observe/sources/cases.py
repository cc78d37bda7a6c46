"""`hitl:` rows, from the root and every worktree."""

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from lab.cases import FOLDER, Case, case_folders, load_cases, read_case, with_secret_run
from lab.cases.defaults import timestamp
from lab.errors import OverseerError
from lab.repository.worktrees import Worktree, list_worktrees
from lab.settings import Settings
from lab.text import one_line
from lab.work.finished import FinishedCase, open_and_finished_cases
from observe.faults import fault_of
from observe.reading import Finished, Reading, Source, Watch
from observe.rows import Row, make_row
from observe.sources._local import GIT_DEADLINE, FinishedCheck, LocalSource, file_reading, open_watch
from observe.sources.worktrees import record_watches

_FACTS = ("id", "title", "type", "kind", "status", "suggestion", "answer", "result", "task", "assignment", "asked_by")
_CHECKED_AT_ONCE = 20
"""How many paths of finished cases the eyes check at one interval."""


def sources(root: Path, settings: Settings) -> list[Source]:
    worktrees: list[Worktree] = []  # As last listed, since `watches` must not wait for git.

    check = FinishedCheck(_CHECKED_AT_ONCE)

    def look(whole: bool) -> Reading:
        fault = None
        try:
            worktrees[:] = list_worktrees(root, GIT_DEADLINE)
        except (OverseerError, OSError) as error:
            fault = fault_of(error)  # The root's own cases can be read without git.
        found, finished = (load_cases(root, worktrees), {}) if whole else open_and_finished_cases(root, worktrees)
        check.note_read([root / FOLDER])
        defaults = [case.default_at for case in found.items if case.default_at and case.state == "pending"]
        rows = [case_row(root, case) for case in found.items]
        reading = file_reading(root, "hitl", "hitl", rows, found.invalid, found.unseen)
        reading = replace(reading, fault=fault or reading.fault, holds_until=min(defaults, default=math.inf))
        return replace(reading, finished=_finished(root, finished)) if finished else reading

    def watches() -> list[Watch]:
        return [*map(open_watch, case_folders(root, worktrees)), *record_watches(root)]

    return [LocalSource("hitl", partial(look, True), watches, probe=check, look_at_open=partial(look, False))]


def _finished(root: Path, finished: Mapping[str, FinishedCase]) -> Finished:
    def rows(keys: Collection[str]) -> list[Row]:
        found = []
        for key in keys:
            with suppress(OverseerError, OSError):  # It has changed after all, which the probe will find.
                case = read_case(finished[key.removeprefix("hitl:").lower()].path)
                found.append(case_row(root, with_secret_run(root, case)))
        return found

    return Finished(cache(lambda: {f"hitl:{each.id}": each.revision for each in finished.values()}), rows)


def case_row(root: Path, case: Case) -> Row:
    facts = {name: getattr(case, name) or None for name in _FACTS}
    facts |= {"questions": list(case.questions), "path": case.path.removeprefix(f"{root}/")}
    summary = f"{case.state} {case.kind or case.type}"
    if case.type == "report":
        summary = f"report, {case.result or case.state}"
    elif run := case.secret_run:
        facts["secret"] = {"variable": case.secret, **run.facts}
        summary = f"secret, {run.state.replace('_', ' ')}"
    elif case.default_at:
        facts |= {"default": case.default, "default_at": timestamp(case.default_at)}
        facts["assumption"] = case.assumption or None
    if case.assumption:
        summary = f"unanswered, so assume '{one_line(case.assumption, 70)}'"
    # A coworker's assumption is for that coworker to act on, not for the overseer.
    routine = bool(case.assumption) and case.asked_by not in ("", "overseer")
    if case.permission:  # The courier takes the answer, so no agent needs a wake.
        routine, facts = True, facts | {"asked_by": None, "permission_for": case.asked_by}
    key, summary = f"hitl:{case.id}", f"{summary}: {case.title}"
    return make_row(key, "hitl", summary, facts, meaning=case.meaning, open=case.open, routine=routine)
