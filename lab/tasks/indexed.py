"""Scanning a task store without opening the files that an index knows."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, cast

from lab.formats.file_index import Entries, Summary, index_of, is_loaded
from lab.formats.frontmatter import Page
from lab.formats.scanning import Scan, scan, scan_unindexed
from lab.tasks.outside import digest, marked_issue
from lab.tasks.task import Task, UnreadPage, text_digest


class ToIndex(NamedTuple):
    kind: str
    choose: Callable[[Sequence[Task]], Sequence[Task]]
    """Given the tasks that were read from one folder, return those to index."""


ALL_IF_MANY = ToIndex("all", lambda tasks: tasks if len(tasks) >= 100 else ())


def scan_tasks(
    top: str,
    wanted: Callable[[str], bool],
    read: Callable[[str], Task],
    id_of: Callable[[str], str],
    to_index: ToIndex | None,
    skip: str = "",
    settings: object = None,
    glob: str = "",
) -> Scan[Task]:
    """Scan a folder for tasks.

    With `to_index`, an indexed task costs a `stat`. `settings` are those on which `read` depends.
    """
    if not to_index or not (is_loaded(top) or os.path.isdir(top)):
        return scan(top, wanted, read, id_of, skip, glob=glob)
    index = index_of(top, f"tasks 2 {settings}", to_index.kind)
    index.recheck()

    def summarise(tasks: Sequence[Task]) -> dict[str, Summary]:
        return {task.path: _summary(task) for task in to_index.choose(tasks)}

    found, entries = scan_unindexed(index, wanted, partial(scan, top, wanted, read, id_of, skip, glob=glob), summarise)
    found.items += entries.derive("tasks", partial(_tasks, read))
    return found


def _summary(task: Task) -> Summary:
    issue = marked_issue(task.page.body)
    return [*task[:8], text_digest(task), issue, digest(task) if issue else "", task.plan]


def _tasks(read: Callable[[str], Task], entries: Entries) -> list[Task]:
    tasks = []
    for path, (name, title, status, priority, parent, needs, place, store, *facts) in entries.summaries():
        page = cast(Page, UnreadPage(path, read, *facts))
        tasks.append(Task(name, title, status, priority, parent, tuple(needs), place, store, page))
    return tasks
