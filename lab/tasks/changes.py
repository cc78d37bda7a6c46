"""Create and update tasks. Each write is atomic and made under a lock. Nothing is committed to git."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lab.errors import OverseerError
from lab.formats import editing
from lab.formats.frontmatter import LIMIT, word
from lab.roots import is_git_top, make_state_dir, poke_eyes
from lab.system import git
from lab.system.files import locked, make_folders, unix_lines, write_whole
from lab.tasks import PRIVATE, STORES, Tasks, kept, load_tasks, stores, with_elsewhere
from lab.tasks.asks import with_text
from lab.tasks.issued import issued_ids
from lab.tasks.lookup import chain, find_task
from lab.tasks.notes import record_note
from lab.tasks.origins import record_origin
from lab.tasks.store import Fields
from lab.tasks.task import Task
from lab.text import one_line

_IGNORE_ALL = "# Written by Overseer. To commit your tasks, delete this file.\n*\n"


@dataclass(frozen=True)
class Change:
    task: Task
    """The task as this change left it. The file may have changed again since."""
    before: str
    after: str


def create_task(
    root: Path, title: str, text: str = "", fields: Fields | None = None, *, store: str = "", dry_run: bool = False
) -> Change:
    """Create a task in `store` (PRIVATE for a private one). The default is its parent's store, or the one in use."""

    def plan(issued: Collection[str] = ()) -> Change:
        tasks = load_tasks(root, private=store == PRIVATE)
        if tasks.unseen:
            raise OverseerError(f"can't tell which ids are free: {tasks.unseen[0]}", "Fix that first")
        given = _normalised(root, tasks, {"title": title, "status": "pending", **(fields or {})})
        parent = tasks.by_id[str(given["parent"]).lower()] if given.get("parent") else None
        if parent and (parent.place == "archived" or store not in ("", parent.store)):
            where = "archived" if parent.place == "archived" else f"in the {parent.store} store"
            raise OverseerError(f"{parent.id} is {where}", "Choose another parent")
        in_use = (name for name, each in STORES.items() if name != PRIVATE and each.in_use(root))
        chosen_store = STORES[parent.store if parent else store or next(in_use, "ace")]
        # Ids come from the clock and must be unique across both trees, since commands take a bare id.
        other = load_tasks(root, private=not tasks.private)
        taken = {*tasks.by_id, *tasks.doubtful, *other.by_id, *other.doubtful, *issued}
        path, content = chosen_store.new(root, given, text, parent, taken)
        task = chosen_store.parse(root, str(path), _storable(content))
        if parent:
            _refuse_loops(root, tasks, task._replace(parent="", dependencies=()), given)
        return Change(task, "", content)

    change = plan()  # Refuses before anything is made, a lock included.
    if dry_run:
        return change
    with hold_tasks(root), STORES[change.task.store].writing(root, None), issued_ids(root) as issued:
        change = plan(issued)
        path = Path(change.task.path)
        if os.path.lexists(path):
            raise OverseerError("a task with another id has this name", "Rename that file", path=path)
        if change.task.store != "backlog" and not change.task.parent:
            issued.add(change.task.id)
        record_origin(root, change.task.id)
        if change.task.store == "ace":
            _keep_out_of_git_status(root, STORES["ace"].folders(root)[0])
        make_folders(path.parent, root)
        write_whole(path, change.after, 0o666)
        kept.keep(root, change.task, change.after)
    return change


def _keep_out_of_git_status(root: Path, folder: Path) -> None:
    """Have git ignore a folder of tasks that Overseer begins, until the user commits one."""
    ignore = folder / ".gitignore"
    if not is_git_top(root):
        return
    is_ours = ignore.is_file() and ignore.read_bytes() == _IGNORE_ALL.encode()
    if is_ours or not STORES["ace"].in_use(root):
        is_committed = git.listed(root, "ls-files", "--", f":(literal){folder.relative_to(root)}")
        if is_ours and is_committed:
            ignore.unlink()
        elif not (is_committed or os.path.lexists(ignore)):
            make_folders(folder, root)
            write_whole(ignore, _IGNORE_ALL, 0o666)


def update_task(
    root: Path,
    name: str,
    fields: Fields | None = None,
    *,
    add_dependencies: Sequence[str] = (),
    drop_dependencies: Sequence[str] = (),
    text: str | None = None,
    note: str = "",
    private: bool = False,
    dry_run: bool = False,
    in_copy: bool = False,
) -> Change:
    """Set `fields` (None removes one) of the task that `name` names, replace its `text`, and append `note`.

    With `in_copy`, the stored copy is changed even if a file has that id.
    """

    def plan(name: str) -> tuple[Task, Change]:
        tasks = load_tasks(root, private=private)
        task = (kept.load_copy(root, name.lower(), private) if in_copy else None) or find_task(tasks, name)
        given = _normalised(root, tasks, fields or {})
        if add_dependencies or drop_dependencies:
            dropped = {_dependency_of(task, part) for part in drop_dependencies}
            left = [each for each in given.get("dependencies", task.dependencies) if each not in dropped]
            added = (_find_dependency(root, tasks, part) for part in add_dependencies)
            given["dependencies"] = list({each.lower(): each for each in (*left, *added)}.values())
        _refuse_loops(root, tasks, task, given)
        before = after = kept.stored_text(task)
        if text is not None:
            after = with_text(task, after, _storable(text))
        if "title" in given:
            after = editing.set_heading(after, task.path, task.title, given["title"])
        if note.strip():
            after = editing.append(after, note)
        store = kept.store_of(root, task)
        after = store.edit(root, task, after, given)
        if after != before:
            after = store.stamp(task, after)
        changed = store.parse(root, task.path, _storable(after))
        changed = changed._replace(no_file=True, kept_text=after) if task.no_file else changed
        return task, Change(changed, before, after)

    _, change = plan(name)
    if dry_run or change.after == change.before:
        return change
    with hold_tasks(root), _tracker_lock(root, change.task):
        task, change = plan(change.task.id)
        if note.strip():
            record_note(task, note)
        if not change.task.no_file:
            editing.replace_file(change.task.path, change.after)
        if not kept.is_anothers(root, task):
            kept.keep(root, change.task, change.after)
    poke_eyes(root)  # They do not watch the folder of a finished task.
    return change


def set_status(root: Path, task: Task, status: str) -> Task:
    return update_task(root, task.id, {"status": status}, private=task.store == PRIVATE, in_copy=task.no_file).task


def keep_tasks(root: Path, tasks: Sequence[Task]) -> None:
    """Bring each task's file and the store's copy of it to agree.

    A task takes its id's copy from another one, unless there is still work on that one.
    """
    for known in (task for task in tasks if not kept.is_kept(root, task)):
        with hold_tasks(root), suppress(FileNotFoundError):
            if kept.is_anothers(root, known) and kept.has_work(root, known.id):
                continue
            if known.kept_text is None:
                kept.keep(root, known, kept.stored_text(known))
                continue
            task = load_tasks(root, private=known.store == PRIVATE).by_id.get(known.id.lower())
            if task and task.kept_text is not None and not task.no_file:
                if task.kept_text != kept.stored_text(task._replace(kept_text=None)):
                    editing.replace_file(task.path, task.kept_text)
                kept.keep(root, task, task.kept_text)


def uncommitted_tasks(root: Path) -> int:
    """Count the project's tasks that are new, changed, moved or deleted since the last commit."""
    if not is_git_top(root):
        return 0
    tops = {f"{folder.relative_to(root)}/": store for store in stores(private=False) for folder in store.folders(root)}
    paths = uncommitted_files(root, tops)
    changed = (path for top, store in tops.items() for path in paths if path.startswith(top) and store.holds(path))
    return len(set(map(os.path.basename, changed)))  # A task that was moved is listed in both places.


def uncommitted_files(checkout: Path, folders: Iterable[str]) -> dict[str, str]:
    """Return git's two-letter state of each file in `folders` that is new or changed."""
    entries = git.listed(checkout, "status", "--porcelain", "--untracked-files=all", "--no-renames", "--", *folders)
    return {entry[3:]: entry[:2] for entry in entries}


def hold_tasks(root: Path) -> AbstractContextManager[None]:
    return locked(make_state_dir(root) / "tasks.lock")


def _tracker_lock(root: Path, task: Task) -> AbstractContextManager[object]:
    return nullcontext() if task.no_file else STORES[task.store].writing(root, task)


def _normalised(root: Path, tasks: Tasks, fields: Fields) -> dict[str, Any]:
    """Validate `fields`, and expand partial task ids in them to whole ones."""
    given: dict[str, Any] = {key.lower(): value for key, value in fields.items()}
    if "id" in given:
        raise OverseerError("a task's id can't be set", "Other tasks refer to it, so create a new task")
    for key in given.keys() & {"title", "status", "priority", "parent", "risk"}:
        if isinstance(given[key], list | tuple | dict):
            raise OverseerError(f"{key} must be text", "Give one value")
        text = "" if given[key] is None else _storable(str(given[key]))
        given[key] = (one_line(text) if key in ("title", "parent") else word(text)) or None
        if not given[key] and key in ("title", "status"):
            raise OverseerError(f"a task needs a {key}", "Give one that is not empty")
    for key in given.keys() & {"dependencies", "files"}:
        items = given[key] if isinstance(given[key], list | tuple) else [given[key]]
        given[key] = [str(item) for item in items if item is not None]
    if given.get("parent"):
        given["parent"] = find_task(tasks, given["parent"]).id
    if "dependencies" in given:
        given["dependencies"] = list(dict.fromkeys(_find_dependency(root, tasks, x) for x in given["dependencies"]))
    return given


def _find_dependency(root: Path, tasks: Tasks, part: str) -> str:
    """Resolve a partial id. A private task may also depend on one of the project's tasks."""
    if "/" in part and part.strip().lower() not in tasks.by_id:
        from lab.tasks.elsewhere import whole_name

        return whole_name(root, part)
    if tasks.private and not any(part.strip().lower() in name for name in (*tasks.by_id, *tasks.doubtful)):
        tasks = load_tasks(root)
    return find_task(tasks, part).id


def _dependency_of(task: Task, part: str) -> str:
    """Resolve a partial id among the task's own dependencies, since the one to drop may no longer exist."""
    own = {name.lower(): task._replace(id=name) for name in task.dependencies}
    if not any(part.strip().lower() in name for name in own):
        return part  # Already dropped.
    return find_task(Tasks(own, [], [], frozenset()), part).id


def _refuse_loops(root: Path, tasks: Tasks, task: Task, given: dict[str, Any]) -> None:
    """Refuse a parent or dependencies that would make a cycle. One that exists already stops no other edit."""
    if not given.keys() & {"parent", "dependencies"}:
        return
    parent = tasks.by_id.get((given.get("parent") or "").lower())
    if parent and any(each.path == task.path for each in (parent, *tasks.families.above(parent))):
        raise OverseerError(f"{task.id} would be a subtask of itself", "Choose another parent")
    dependencies = tuple(given.get("dependencies", task.dependencies))
    changed = task._replace(parent=given.get("parent", task.parent) or "", dependencies=dependencies)
    before = with_elsewhere(root, tasks, dependencies)
    after = replace(before, by_id=before.by_id | {task.id.lower(): changed})
    for cycle in _new_cycles(before, after, task, changed):
        raise OverseerError(f"that would make a cycle: {' -> '.join(cycle)}", "Drop one of those first")


def _new_cycles(before: Tasks, after: Tasks, task: Task, changed: Task) -> Iterator[list[str]]:
    for member in (changed, *after.families.below(changed), *after.families.above(changed)):
        earlier = before.prerequisites(task if member is changed else member)
        known = {each.name.lower() for each in earlier}
        added = (each.name for each in after.prerequisites(member) if each.name.lower() not in known)
        for needed in filter(None, map(after.get, added)):
            if back := [member.id] if needed.path == member.path else chain(after, needed, member):
                yield [member.id, *back]


def _storable(content: str) -> str:
    """Return `content` as it would be read back, or raise if it is too large or not UTF-8."""
    try:
        size = len(content.encode())
    except UnicodeEncodeError:
        raise OverseerError("the text given is not UTF-8", "Convert it first") from None
    if size > LIMIT:
        raise OverseerError("the task would be larger than the limit of 4 MiB", "Shorten its text")
    return unix_lines(content)
