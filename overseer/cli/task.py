"""`overseer task`."""

import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import click

from lab import membership
from lab.errors import OverseerError
from lab.formats import yamltext
from lab.formats.frontmatter import LIMIT
from lab.hosts.calls import anywhere
from lab.roots import is_lab
from lab.system.brokered import is_brokered, open_named
from lab.tasks import PRIVATE, STORES, Tasks, load_tasks
from lab.tasks.changes import Change, create_task, update_task
from lab.tasks.elsewhere import whole_name
from lab.tasks.lookup import find_task, id_order, is_ready, obstacles
from lab.tasks.outside import digest
from lab.tasks.task import STATUSES, Task
from lab.text import one_line, revealed
from overseer.addressing import locate_task, project_id, project_root, qualify
from overseer.cli._completing import project_ids
from overseer.cli._listed import Cells, Listed, across_hosts
from overseer.cli._output import (
    acting,
    confirm,
    current_root,
    format_option,
    print_json,
    print_result,
    say,
    warn,
    yes_option,
)
from overseer.cli._target import Target, own_changes, targeting
from overseer.cli._task_list import list_tasks
from overseer.permissions import require

_private_option = click.option("--private", is_flag=True, help="Use the overseer's own tree, which git ignores.")


def _field_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in (
        acting(),
        _private_option,
        click.option("--set", "extra", multiple=True, metavar="KEY=VALUE", help="Any other key; KEY= removes it."),
        click.option("--risk", help="'critical' asks for the role's critical profile."),
        click.option("--file", "files", multiple=True, metavar="PATH", help="A path that it touches. Repeatable."),
        click.option(
            "--depends-on",
            multiple=True,
            metavar="ID",
            help="A task to be done first; PROJECT/ID for another project's. Repeatable.",
        ),
        click.option("--parent", metavar="ID", help="Make it a subtask of this one."),
        click.option("--priority", help="critical, high, medium or low."),
        click.option("--status", help=f"{', '.join(STATUSES)}."),
    ):
        function = option(function)
    return function


class _NamedFile(click.File):
    """For a command that the broker runs, the file is the one inside the sandbox."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> IO[Any]:
        if value == "-" or not is_brokered():
            return super().convert(value, param, ctx)
        return open(value, "rb", opener=open_named)


@click.group()
def command() -> None:
    """Write, list and change single tasks.

    Any unique part of an id names a task. In a lab, so does PROJECT/ID. Edits are never committed for you.
    """


@command.command()
@click.argument("title")
@click.option("--text", default="", help="What is to be done, in Markdown.")
@click.option("--text-file", type=_NamedFile("rb"), help="Read that text from a file; - is standard input.")
@click.option("--project", metavar="ID", shell_complete=project_ids, help="In a lab: the project that it is for.")
@click.option("--store", type=click.Choice(sorted(STORES.keys() - {PRIVATE})), help="If the project has both.")
@click.option("--run", is_flag=True, help="Hand it to the autopilot at once.")
@_field_options
def create(
    title: str,
    text: str,
    text_file: IO[bytes] | None,
    project: str | None,
    store: str | None,
    run: bool,
    depends_on: tuple[str, ...],
    private: bool,
    dry_run: bool,
    output: str,
    **options: Any,
) -> None:
    """Write a new task."""
    if store and private:
        raise click.UsageError("Give only one of --store and --private.")
    require("task --private" if private else "task create")
    if run:
        require("run")
    text, fields = _text(text, text_file) or "", _fields(**options)
    target = _home_of_new(project, options["parent"], _ids(depends_on))
    needs = _dependencies(target, depends_on, dry_run)
    fields = _local_fields(target, fields) | ({"dependencies": needs} if needs else {})
    home = PRIVATE if private else store or ""
    with own_changes() as touched:
        change = create_task(target.root, title, text, fields, store=home, dry_run=dry_run)
        touched.append(target._replace(task=change.task.id))
    _report(target, change, dry_run, output)
    if run and not dry_run:
        from overseer.cli.run import choose, hand_over

        warn(*hand_over(choose(current_root(), (target.name(change.task.id),)), offline=False))


@command.command()
@click.argument("name", metavar="ID")
@click.option("--title", help="A new title.")
@click.option("--text", help="A new description, in place of the old. Notes stay.")
@click.option("--text-file", type=_NamedFile("rb"), help="Read that text from a file; - is standard input.")
@click.option("--note", default="", help="A paragraph to add at the end of its text.")
@click.option("--drop-dependency", multiple=True, metavar="ID", help="Wait for this task no more. Repeatable.")
@_field_options
def update(
    name: str,
    text: str | None,
    text_file: IO[bytes] | None,
    note: str,
    depends_on: tuple[str, ...],
    drop_dependency: tuple[str, ...],
    private: bool,
    dry_run: bool,
    output: str,
    **options: Any,
) -> None:
    """Change a task, keeping the rest of its file as it is."""
    fields, text = _fields(**options), _text(text, text_file)
    if text is not None and not text.strip():
        raise click.UsageError("The new text is empty. Say what the task asks.")
    beyond_note = bool(fields or text or depends_on or drop_dependency)
    if not (beyond_note or note):
        raise click.UsageError("Say what to change, such as --status done.")
    with targeting(name) as target:
        if private or beyond_note:
            require("task --private" if private else "task update")
        else:
            require("task update --note", target.root, find_task(load_tasks(target.root), target.task).id)
        change = update_task(
            target.root,
            target.task,
            _local_fields(target, fields),
            add_dependencies=_dependencies(target, depends_on, dry_run),
            drop_dependencies=[name.removeprefix(f"{target.project}/") for name in _ids(drop_dependency)],
            text=text,
            note=note,
            private=private,
            dry_run=dry_run,
        )
        if (text or "title" in fields) and not dry_run:
            from overseer.delegation.steps import pass_on_news  # It loads the whole life cycle.

            pass_on_news(target.settings(), change.task.id)
    _report(target, change, dry_run, output)


@command.command("list")
@click.argument("named", required=False, metavar="[PROJECT]", shell_complete=project_ids)
@click.option("--ready", is_flag=True, help="Only pending tasks whose dependencies are done, the most urgent first.")
@click.option("--status", "statuses", multiple=True, help="Only tasks with this status. Repeatable.")
@click.option("--parent", metavar="ID", help="Only the subtasks of this one.")
@click.option("--all", "everything", is_flag=True, help="Archived tasks too.")
@click.option(
    "--project", metavar="ID", shell_complete=project_ids, help="In a lab: only its tasks; . is the lab's own."
)
@_private_option
@format_option()
def list_(
    named: str | None, ready: bool, statuses: tuple[str, ...], everything: bool, output: str, **scope: Any
) -> None:
    """List tasks. In a lab, those of its projects too."""
    scope["project"] = scope["project"] or named
    here, asked = current_root(), (ready, statuses, everything, output == "json")
    found = _listed(here, *asked, **scope) if any(scope.values()) else across_hosts(here, _listed, *asked)
    otherwise = "No task matches." if found.filtered else "No tasks yet. Add one with `overseer task create TITLE`."
    found.show("tasks", ("Id", "Status", "Priority", "Waits for", "Title"), otherwise, output)


@anywhere
def _listed(
    here: Path,
    ready: bool,
    statuses: tuple[str, ...],
    everything: bool,
    as_json: bool,
    project: str | None = None,
    parent: str | None = None,
    private: bool = False,
) -> Listed:
    listing = list_tasks(here, project, parent, private)
    found = listing.select(ready, statuses, everything)
    documents = [each.document(_document(task) | _standing(tasks, task)) for each, tasks, task in found if as_json]
    rows = [_cells(*each) for each in found if not as_json]
    some = any(tasks.by_id for tasks in listing.tasks.values())
    return Listed(documents, rows, listing.problems, complete=not listing.unseen, filtered=some)


@command.command()
@click.argument("name", metavar="ID")
@_private_option
@format_option()
def show(name: str, private: bool, output: str) -> None:
    """Print a task, and why it can't start if it can't."""
    with targeting(name) as target:
        tasks = load_tasks(target.root, private=private)
        task = find_task(tasks, target.task)
    children = (each for each in tasks.by_id.values() if each.parent.lower() == task.id.lower())
    subtasks = sorted(children, key=id_order)
    reasons = [qualify(reason, target.project) for reason in obstacles(tasks, task)]
    if output == "json":
        more = _standing(tasks, task) | {"obstacles": reasons, "subtasks": [each.id for each in subtasks]}
        more |= {"fields": task.page.fields, "text": task.page.body, "digest": digest(task)}
        print_json(target.document(_document(task) | more))
        return
    text = task.whole_text().strip().expandtabs(4)
    say(f"{_shown_path(target, task)}\n\n{revealed(text) if task.issue else text}")
    lines = [f"Digest: {digest(task)}"] if task.issue else []
    lines += [f"Subtask {target.name(each.id)}, {each.status}: {one_line(each.title)}" for each in subtasks]
    lines += [f"Can't start: {reason}." for reason in reasons if not task.finished]
    if lines:
        say("\n" + "\n".join(lines))


@command.command()
@click.argument("name", metavar="ID")
@click.option("--digest", "expected", help="Approve only if the text still has this digest, as `show` printed it.")
@yes_option
@acting("task approve")
def approve(name: str, expected: str | None, yes: bool, dry_run: bool, output: str) -> None:
    """Let a draft start. One that came from a forge's issue is approved for its present text only."""
    from overseer.approving import approve_task

    with targeting(name) as target:
        root = target.root
        task = find_task(load_tasks(root), target.task)
    if task.unapproved and not (expected or yes or dry_run) and sys.stdin.isatty():
        click.echo(revealed(task.whole_text()), err=True)
        confirm("Let agents act on this text?", yes)
    changed = approve_task(root, task.id, expected or digest(task), dry_run)
    document = _document(find_task(load_tasks(root), task.id)) | {"changed": changed, "dry_run": dry_run}
    text = f"{'Would approve' if dry_run else 'Approved'} {target.name(task.id)}: {one_line(task.title)}"
    text = text if changed else f"{target.name(task.id)} needs no approval."
    print_result(target.document(document | {"digest": digest(task)}), text, output)


def _text(text: str | None, file: IO[bytes] | None) -> str | None:
    if text and file:
        raise click.UsageError("Give only one of --text and --text-file.")
    return file.read(LIMIT + 4).decode("utf-8-sig", "surrogateescape") if file else text


def _home_of_new(project: str | None, parent: str | None, dependencies: list[str]) -> Target:
    """The project that was named; else its parent's; else, from a lab, its first dependency's; else this root."""
    here = current_root()
    relative = parent or (dependencies[0] if dependencies and is_lab(here) else None)
    root = project_root(here, project) if project else locate_task(here, relative)[0] if relative else here
    return Target(root, project=project_id(here, root))


def _dependencies(target: Target, given: tuple[str, ...], dry_run: bool) -> list[str]:
    """Resolve the names of a task's dependencies.

    One in another project keeps its `PROJECT/`. From then on the task's project must know its lab.
    """
    here, names = current_root(), []
    for name in _ids(given):
        known = name if "/" not in name else whole_name(here, name)
        names.append(known.removeprefix(f"{target.project}/"))
    if any("/" in name for name in names) and is_lab(here) and not membership.lab_of(target.root):
        if dry_run:
            return [name for name in names if "/" not in name]
        membership.adopt(here, target.root, target.project)
    return names


def _local_fields(target: Target, fields: dict[str, object]) -> dict[str, object]:
    parent = fields.get("parent")
    return fields | {"parent": _local_id(target, parent)} if isinstance(parent, str) else fields


def _local_id(target: Target, name: str) -> str:
    """Strip `PROJECT/` from a parent."""
    if "/" not in name:
        return name
    root, local = locate_task(current_root(), name)
    if root != target.root:
        raise OverseerError(f"{name} is in another project", "A task's parent is in its own project")
    return local


def _shown_path(target: Target, task: Task) -> str:
    return os.path.relpath(task.path, current_root() if target.project else target.root)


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
    """Parse a `--set` value. Other tools read these keys, and tell `3` and `true` from text."""
    if text.startswith("[") and text.endswith("]") and text.isprintable():
        return yamltext.parse(text, "--set")
    if re.fullmatch(r"0|[1-9][0-9]{0,14}", text):
        return int(text)
    return {"": None, "true": True, "false": False}.get(text, text)


def _document(task: Task) -> dict[str, object]:
    named = {key: getattr(task, key) or None for key in ("id", "title", "status", "priority", "parent", "store")}
    return named | {"dependencies": task.dependencies, "place": task.place, "path": task.path, "no_file": task.no_file}


def _standing(tasks: Tasks, task: Task) -> dict[str, object]:
    return {"ready": is_ready(tasks, task), "issue": task.issue or None, "unapproved": task.unapproved}


def _cells(target: Target, tasks: Tasks, task: Task) -> Cells:
    waits = [] if task.finished else [each.name for each in tasks.waits_for(task)]
    waits += ["approval"] if task.unapproved and not task.finished else []
    status = task.status if task.place == "current" or task.status == "draft" else f"{task.status}, {task.place}"
    status += ", no file" * task.no_file
    texts = (target.name(task.id), status, task.priority, ", ".join(waits), task.title)
    return tuple((one_line(text, 200) or None, "dim" if task.finished else "") for text in texts)


def _report(target: Target, change: Change, dry_run: bool, output: str) -> None:
    task, changed = change.task, change.after != change.before
    root, name, path, plan = target.root, target.name(task.id), _shown_path(target, task), ""
    if changed and not dry_run and os.environ.get("OVERSEER_RUN"):  # A person's command need not import the eyes.
        from observe.ledger.pending import note_written
        from observe.sources.tasks import task_row

        row = task_row(root, load_tasks(root, private=task.store == PRIVATE), task)
        note_written(root, row.key, row.revision)
    if dry_run:
        from difflib import unified_diff

        lines = unified_diff(change.before.splitlines(), change.after.splitlines(), lineterm="")
        plan = "\n".join(list(lines)[2:])
    if output == "json":
        outcome = {"changed": changed, "dry_run": dry_run} | ({"diff": plan} if plan else {})
        print_json(target.document(_document(task) | outcome))
    elif not changed:
        say(f"{name} is already so.")
    elif dry_run:
        say(f"Would write {path}\n{plan}")
    else:
        say(f"{'Updated' if change.before else 'Created'} {name} ({task.status}): {one_line(task.title)}\n{path}")
