"""Reading a root's open work at a cost that hardly grows with its finished work.

A task's work is finished once its worktree is pruned. From then on its cases and its task's file are known from an
index, and its seats are passed over. Nothing is moved, so the ordinary readers still see all of it.
"""

import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from lab import cases, state
from lab.cases import Case
from lab.errors import OverseerError
from lab.formats.file_index import FINISHED, Entries, Summary, index_of
from lab.formats.revisions import revision
from lab.formats.scanning import Scan, scan_unindexed
from lab.repository.worktrees import Worktree, worktree_folders
from lab.roots import state_dir
from lab.system.stamps import CTIME, stamp_of
from lab.tasks import Tasks, load_tasks
from lab.tasks.indexed import ToIndex
from lab.tasks.task import Task
from lab.work import ASSEMBLY, unpruned_work, work_key

STILL_READ = 20
"""How many of the tasks that were finished without delegated work stay unindexed, so that their folders are watched."""
CASES_AT_ONCE = 200
"""How many paths of indexed cases are checked at one reading. No command reopens a case, but a person may."""


class FinishedCase(NamedTuple):
    id: str
    path: str
    revision: str


def load_open_tasks(root: Path, *, private: bool = False) -> Tasks:
    """Load the tasks, but check a finished one's file only with `stat`, and read it only if its text is used."""
    return load_tasks(root, private=private, to_index=ToIndex(FINISHED, partial(_finished_tasks, root)))


def _finished_tasks(root: Path, read: Sequence[Task]) -> list[Task]:
    over = [(work_key(task.id), task) for task in read if task.finished or task.place == "archived"]
    with suppress(OverseerError, OSError):  # Whoever reads the records reports it.
        pruned, under_way = (_pruned_keys(root), {work.key for work in unpruned_work(root)}) if over else ((), ())
        undelegated = [task for key, task in over if key not in pruned and key not in under_way]
        undelegated.sort(key=lambda task: stamp_of(task.path)[CTIME])
        return [task for key, task in over if key in pruned] + undelegated[:-STILL_READ]
    return []


def load_open_cases(root: Path, worktrees: Sequence[Worktree] | None = None) -> Scan[Case]:
    """Load the cases, without those of finished work that need no more action."""
    return _open_cases(root, worktrees)[0]


def cases_for(root: Path, task_id: str) -> list[Case]:
    """Return the root's cases. They include all of this task's, but those of other finished work may be left out."""
    return (cases.load_cases(root) if is_pruned(root, task_id) else load_open_cases(root)).items


def is_pruned(root: Path, task_id: str) -> bool:
    return bool(state.query(root, "SELECT 1 FROM tasks WHERE key = ? AND pruned_at > 0", work_key(task_id)))


def open_and_finished_cases(
    root: Path, worktrees: Sequence[Worktree] | None = None
) -> tuple[Scan[Case], Mapping[str, FinishedCase]]:
    """Return the cases as `load_open_cases` does, and what is known of the others, by their id in lower case."""
    found, entries, copied = _open_cases(root, worktrees)
    finished = entries.derive("cases", _finished_cases)
    return found, {name: each for name, each in finished.items() if name not in copied} if copied else finished


def _open_cases(root: Path, worktrees: Sequence[Worktree] | None) -> tuple[Scan[Case], Entries, set[str]]:
    """Also return the index of the other cases, and the ids of those in it that were read because they have a copy."""
    pruned = _pruned_keys(root)
    if not pruned:
        return cases.load_cases(root, worktrees), Entries({}), set()

    def summarise(read: Sequence[Case]) -> dict[str, Summary]:
        summaries: dict[str, Summary] = {}
        for case in read:
            with suppress(OverseerError):  # Reading it reports that.
                now = cases.with_secret_run(root, case) if work_key(case.task) in pruned else None
                if now and not now.open:
                    summaries[case.path] = [case.id, work_key(case.task), revision(now.meaning)]
        return summaries

    index = index_of(str(root / cases.FOLDER), "cases 1")
    index.recheck(CASES_AT_ONCE)
    if taken_up := index.entries.derive("tasks", lambda known: {each[1] for each in known.values}) - pruned:
        paths = index.entries.by_path.items()
        index.change(drop={path for path, (_, kept) in paths if any(each[1] in taken_up for each in kept.values())})
    found, entries = scan_unindexed(index, cases.is_case, partial(cases.scan_folder, index.top), summarise)

    worktrees = worktree_folders(root) if worktrees is None else worktrees
    for folder in cases.case_folders(root, worktrees)[1:]:
        found.add(cases.scan_folder(str(folder)))
    finished, twice = entries.derive("ids", _ids)
    copied = twice | ({case.id.lower() for case in found.items} & finished)
    if copied:  # Copies of one case are judged together.
        with suppress(OverseerError, OSError):
            found.items += [cases.read_case(path) for path, each in entries.summaries() if each[0].lower() in copied]
    return cases.merge_copies(root, worktrees, found), entries, copied


def _ids(entries: Entries) -> tuple[set[str], set[str]]:
    """Return the ids of the indexed cases, and those that more than one of them has."""
    ids = [each[0].lower() for each in entries.values]
    unique = set(ids)
    return unique, {name for name, count in Counter(ids).items() if count > 1} if len(unique) < len(ids) else set()


def _finished_cases(entries: Entries) -> dict[str, FinishedCase]:
    return {
        name.lower(): FinishedCase(name, path, its_revision) for path, (name, _, its_revision) in entries.summaries()
    }


def finished_seats(root: Path) -> frozenset[str]:
    """Return the seats of pruned work. Pruning ended their agents."""
    return _pruned_words(root, "seats")


def open_seats(root: Path, or_pruned_after: float = math.inf) -> list[str]:
    """As `runs.seats`, without those of finished work, unless it was pruned after the given time."""
    try:
        names = os.listdir(state_dir(root) / "runs")
    except (FileNotFoundError, NotADirectoryError):
        return []
    passed_over = _pruned_words(root, "seats")
    recent = _words(root, "seats", or_pruned_after) if passed_over and or_pruned_after < math.inf else set()
    return sorted(name for name in names if (name not in passed_over or name in recent) and name[0] != ".")


def finished_launches(root: Path, since: float, but: str = "") -> list[float]:
    """Return the times after `since` of the launches for pruned work, except that with the key `but`."""
    sql = """
        SELECT json_extract(value, '$.reserved_at') AS at FROM tasks, json_each(work, '$.assignments')
        WHERE pruned_at >= ? AND tasks.key != ? AND at > ? AND json_extract(value, '$.id') NOT GLOB ? ORDER BY at
    """
    return [at for (at,) in state.query(root, sql, since, but, since, f"{ASSEMBLY}-plan-*")]  # As `launched_at`.


def _pruned_keys(root: Path) -> frozenset[str]:
    return _pruned_words(root, "key")


def _pruned_words(root: Path, column: str) -> frozenset[str]:
    """Return the keys or seats of all pruned work; none if the store cannot be read, which its own reader reports."""
    with suppress(OverseerError, OSError):
        count = state.query(root, "SELECT count(*), max(pruned_at) FROM tasks WHERE work IS NOT NULL AND pruned_at > 0")
        return _all_words(root, column, *count) if count else frozenset()
    return frozenset()


@lru_cache(maxsize=64)
def _all_words(root: Path, column: str, version: tuple[int, float]) -> frozenset[str]:
    return _words(root, column, 0)


def _words(root: Path, column: str, pruned_after: float) -> frozenset[str]:
    sql = f"SELECT group_concat({column}, ' ') FROM tasks WHERE work IS NOT NULL AND pruned_at > ?"
    return frozenset(word for (words,) in state.query(root, sql, pruned_after) for word in (words or "").split())
