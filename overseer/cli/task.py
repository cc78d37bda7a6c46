"""`overseer task`."""

import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import click

from lab import yamltext
from lab.errors import OverseerError
from lab.frontmatter import LIMIT, word
from lab.tasks import PRIVATE, STORES, Tasks, load_tasks
from lab.tasks.changes import Change, create_task, update_task
from lab.tasks.lookup import find_task, id_order, is_ready, obstacles, ready_tasks
from lab.tasks.outside import digest
from lab.tasks.task import STATUSES, Task, choose
from lab.text import one_line, revealed
from overseer.cli._output import (
    confirm,
    current_root,
    dry_run_option,
    format_option,
    print_json,
    print_result,
    print_table,
    say,
    warn,
    yes_option,
)

_private_option = click.option("--private", is_flag=True, help="Use the overseer's own tree, which git ignores.")


def _field_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in (
        format_option(),
        dry_run_option,
        _private_option,
        click.option("--set", "extra", multiple=True, metavar="KEY=VALUE", help="Any other key; KEY= removes it."),
        click.option("--risk", help="'critical' asks for the role's critical profile."),
        click.option("--file", "files", multiple=True, metavar="PATH", help="A path that it touches. Repeatable."),
        click.option("--depends-on", multiple=True, metavar="ID", help="A task to be done first. Repeatable."),
        click.option("--parent", metavar="ID", help="Make it a subtask of this one."),
        click.option("--priority", help="critical, high, medium or low."),
        click.option("--status", help=f"{', '.join(STATUSES)}."),
    ):
        function = option(function)
    return function


@click.group()
def command() -> None:
    """Create, list, show, update and approve tasks.

    Any unique part of an id names a task. Edits are never committed for you.
    """


@command.command()
@click.argument("title")
@click.option("--text", default="", help="What is to be done, in Markdown.")
@click.option("--text-file", type=click.File("rb"), help="Read that text from a file; - is standard input.")
@click.option("--store", type=click.Choice(sorted(STORES.keys() - {PRIVATE})), help="If the project has both.")
@_field_options
def create(
    title: str,
    text: str,
    text_file: IO[bytes] | None,
    store: str | None,
    depends_on: tuple[str, ...],
    private: bool,
    dry_run: bool,
    output: str,
    **options: Any,
) -> None:
    """Write a new task."""
    if (text and text_file) or (store and private):
        raise click.UsageError("Give only one of --text and --text-file, and of --store and --private.")
    if text_file:
        text = text_file.read(LIMIT + 4).decode("utf-8-sig", "surrogateescape")
    fields = _fields(**options) | ({"dependencies": _ids(depends_on)} if depends_on else {})
    root = _root_to_write(private)
    change = create_task(root, title, text, fields, store=PRIVATE if private else store or "", dry_run=dry_run)
    _report(root, change, dry_run, output)


@command.command()
@click.argument("name", metavar="ID")
@click.option("--title", help="A new title.")
@click.option("--note", default="", help="A paragraph to add at the end of its text.")
@click.option("--drop-dependency", multiple=True, metavar="ID", help="Wait for this task no more. Repeatable.")
@_field_options
def update(
    name: str,
    note: str,
    depends_on: tuple[str, ...],
    drop_dependency: tuple[str, ...],
    private: bool,
    dry_run: bool,
    output: str,
    **options: Any,
) -> None:
    """Change a task, keeping the rest of its file as it is."""
    fields, add, drop = _fields(**options), _ids(depends_on), _ids(drop_dependency)
    if not (fields or note or add or drop):
        raise click.UsageError("Say what to change, such as --status done.")
    root = _root_to_write(private)
    change = update_task(
        root, name, fields, add_dependencies=add, drop_dependencies=drop, note=note, private=private, dry_run=dry_run
    )
    _report(root, change, dry_run, output)


@command.command("list")
@click.option("--ready", is_flag=True, help="Only pending tasks whose dependencies are done, the most urgent first.")
@click.option("--status", "statuses", multiple=True, help="Only tasks with this status. Repeatable.")
@click.option("--parent", metavar="ID", help="Only the subtasks of this one.")
@click.option("--all", "everything", is_flag=True, help="Archived tasks too.")
@_private_option
@format_option()
def list_(
    ready: bool, statuses: tuple[str, ...], parent: str | None, everything: bool, private: bool, output: str
) -> None:
    """List tasks."""
    tasks = load_tasks(current_root(), private=private)
    found = ready_tasks(tasks) if ready else sorted(tasks.by_id.values(), key=id_order)
    found = [task for task in found if everything or task.place != "archived"]
    if statuses:
        known = {status: status for status in STATUSES} | {task.page.word("status"): task.status for task in found}
        wanted = {choose("status", word(status), known) for status in statuses}
        found = [task for task in found if task.status in wanted]
    if parent:
        above = find_task(tasks, parent).id.lower()
        found = [task for task in found if task.parent.lower() == above]
    problems = [*tasks.unseen, *(str(bad.error) for bad in tasks.invalid)]
    warn(*problems)
    if output == "json":
        listed = [_document(task) | _standing(tasks, task) for task in found]
        print_json({"tasks": listed, "count": len(listed), "problems": problems})
    elif found:
        print_table(("Id", "Status", "Priority", "Waits for", "Title"), (_cells(tasks, task) for task in found))
    elif not problems:
        say("No task matches." if tasks.by_id else "No tasks yet. Add one with `overseer task create TITLE`.")
    if tasks.unseen:
        raise SystemExit(1)


@command.command()
@click.argument("name", metavar="ID")
@_private_option
@format_option()
def show(name: str, private: bool, output: str) -> None:
    """Print a task, and why it can't start if it can't."""
    tasks = load_tasks(root := current_root(), private=private)
    task = find_task(tasks, name)
    children = (each for each in tasks.by_id.values() if each.parent.lower() == task.id.lower())
    subtasks, reasons = sorted(children, key=id_order), obstacles(tasks, task)
    if output == "json":
        more = _standing(tasks, task) | {"obstacles": reasons, "subtasks": [each.id for each in subtasks]}
        print_json(
            _document(task) | more | {"fields": task.page.fields, "text": task.page.body, "digest": digest(task)}
        )
        return
    text = task.whole_text().strip().expandtabs(4)
    say(f"{Path(task.path).relative_to(root)}\n\n{revealed(text) if task.issue else text}")
    lines = [f"Digest: {digest(task)}"] if task.issue else []
    lines += [f"Subtask {each.id}, {each.status}: {one_line(each.title)}" for each in subtasks]
    if lines := lines + [f"Can't start: {reason}." for reason in reasons if not task.finished]:
        say("\n" + "\n".join(lines))


@command.command()
@click.argument("name", metavar="ID")
@click.option("--digest", "expected", help="Approve only if the text still has this digest, as `show` printed it.")
@yes_option
@dry_run_option
@format_option()
def approve(name: str, expected: str | None, yes: bool, dry_run: bool, output: str) -> None:
    """Let a draft start. One that came from a forge's issue is approved for its present text only."""
    from overseer.approving import approve_task
    from overseer.questions.callers import refuse_agents

    refuse_agents("approves tasks")
    task = find_task(load_tasks(root := current_root()), name)
    if task.unapproved and not (expected or yes or dry_run) and sys.stdin.isatty():
        click.echo(revealed(task.whole_text()), err=True)
        confirm("Let agents act on this text?", yes)
    changed = approve_task(root, task.id, expected or digest(task), dry_run)
    document = _document(find_task(load_tasks(root), task.id)) | {"changed": changed, "dry_run": dry_run}
    text = f"{'Would approve' if dry_run else 'Approved'} {task.id}: {one_line(task.title)}"
    print_result(document | {"digest": digest(task)}, text if changed else f"{task.id} needs no approval.", output)


def _root_to_write(private: bool) -> Path:
    if private:
        from lab import runs

        if (run := runs.caller()) and run.seat != runs.OVERSEER:
            raise OverseerError("a coworker may not write the overseer's private tasks", "Tell the overseer instead")
    return current_root()


def _ids(given: tuple[str, ...]) -> list[str]:
    return [name for each in given for name in each.replace(",", " ").split()]


def _fields(extra: tuple[str, ...], files: tuple[str, ...], **named: str | None) -> dict[str, object]:
    fields: dict[str, object] = {}
    for pair in extra:
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not equals:
            raise click.UsageError(f"--set takes KEY=VALUE, not '{pair}'.")
        fields[key] = _value(text)
    return fields | {key: value for key, value in (named | {"files": files or None}).items() if value is not None}


def _value(text: str) -> object:
    """Other tools read these keys, and tell `3` and `true` from text."""
    if text.startswith("[") and text.endswith("]") and text.isprintable():
        return yamltext.parse(text, "--set")
    if re.fullmatch(r"0|[1-9][0-9]{0,14}", text):
        return int(text)
    return {"": None, "true": True, "false": False}.get(text, text)


def _document(task: Task) -> dict[str, object]:
    named = {key: getattr(task, key) or None for key in ("id", "title", "status", "priority", "parent", "store")}
    return named | {"dependencies": task.dependencies, "place": task.place, "path": task.path}


def _standing(tasks: Tasks, task: Task) -> dict[str, object]:
    return {"ready": is_ready(tasks, task), "issue": task.issue or None, "unapproved": task.unapproved}


def _cells(tasks: Tasks, task: Task) -> tuple[object, ...]:
    waits = [name for name in task.dependencies if not (task.finished or tasks.is_done(name))]
    waits += ["approval"] if task.unapproved and not task.finished else []
    status = task.status if task.place == "current" or task.status == "draft" else f"{task.status}, {task.place}"
    texts = (task.id, status, task.priority, ", ".join(waits), task.title)
    return tuple((one_line(text, 200) or None, "dim" if task.finished else "") for text in texts)


def _report(root: Path, change: Change, dry_run: bool, output: str) -> None:
    task, changed = change.task, change.after != change.before
    path, plan = Path(task.path).relative_to(root), ""
    if changed and not dry_run and os.environ.get("OVERSEER_RUN"):  # A person's command need not import the eyes.
        from observe.eyes import note_written
        from observe.sources.tasks import task_row

        row = task_row(root, load_tasks(root, private=task.store == PRIVATE), task)
        note_written(root, row.key, row.revision)
    if dry_run:
        from difflib import unified_diff

        lines = unified_diff(change.before.splitlines(), change.after.splitlines(), lineterm="")
        plan = "\n".join(list(lines)[2:])
    if output == "json":
        print_json(_document(task) | {"changed": changed, "dry_run": dry_run} | ({"diff": plan} if plan else {}))
    elif not changed:
        say(f"{task.id} is already so.")
    elif dry_run:
        say(f"Would write {path}\n{plan}")
    else:
        say(f"{'Updated' if change.before else 'Created'} {task.id} ({task.status}): {one_line(task.title)}\n{path}")
