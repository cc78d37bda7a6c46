"""What commands share: the root, the common options, and ways to print."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, is_dataclass
from functools import wraps
from itertools import zip_longest
from pathlib import Path
from typing import Any, NoReturn, TypeVar, cast

import click

from lab.errors import OverseerError
from lab.remote_roots import path_on_host
from lab.roots import find_root
from lab.text import printable

Command = TypeVar("Command", bound=Callable[..., Any])
Cell = object | tuple[object, str]
"""A value, or a value and its rich style. Values are shown as text, never read as markup."""

yes_option = click.option("--yes", is_flag=True, help="Do not ask first.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Print the plan and change nothing.")


def format_option(*more: str, piped: str = "table") -> Callable[[Command], Command]:
    """Add `--format`, passed as `output`. The default is a table on a terminal, and `piped` elsewhere."""

    def choose(ctx: click.Context, _: click.Parameter, value: str | None) -> str:
        value = value or ("table" if sys.stdout.isatty() else piped)
        ctx.meta["json"] = value == "json"
        return value

    choices = click.Choice(["table", "json", *more], case_sensitive=False)
    return click.option("--format", "output", type=choices, callback=choose, help="How to print the result.")


def acting(rule: str = "") -> Callable[[Command], Command]:
    """Add the options of a command that changes things: `--dry-run` and `--format`.

    With a `rule`, a key of `permissions.RULES`, the command first refuses a caller who may not do that.
    """

    def decorate(function: Command) -> Command:
        @wraps(function)
        def checked(**params: Any) -> Any:
            from overseer.permissions import require  # Commands that only read do without it.

            require(rule)
            return function(**params)

        return dry_run_option(format_option()(cast(Command, checked) if rule else function))

    return decorate


def current_root() -> Path:
    return find_root(Path.cwd())


def given_text(value: str, most: int) -> str:
    """Return an option's text, or for `-` enough of standard input to tell if it is longer than `most` characters.

    It often quotes a tool's output, which need not be UTF-8.
    """
    given = os.fsencode(value)
    if value == "-":  # It is kept in case the command turns out to be for a host.
        given = click.get_current_context().meta["input"] = sys.stdin.buffer.read(4 * most + 8)
    return given.decode("utf-8-sig", "replace")


def print_json(document: object) -> None:
    text = json.dumps(document, default=_plain, indent=2 if sys.stdout.isatty() else None)
    ctx = click.get_current_context(silent=True)
    if ctx and "held_json" in ctx.meta:  # It is printed together with the hosts' reports.
        ctx.meta["held_json"].append(json.loads(text))
        return
    click.echo(text)
    if ctx:
        ctx.meta["printed_json"] = True


def _plain(value: object) -> object:
    if isinstance(value, Path):
        return str(path_on_host(value))
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else str(value)


def say(text: str) -> None:
    click.echo(printable(text))


def print_result(document: object, text: str, output: str) -> None:
    if output == "json":
        print_json(document)
    else:
        say(text)


def print_status(status: str, message: str, output: str, **fields: object) -> None:
    """Print `message`, or as JSON the status, the `fields` and the message."""
    print_result({"status": status, **fields, "message": message}, message, output)


def warn(*messages: str) -> None:
    """Print each warning once, however many roots share the file that it is about."""
    said = click.get_current_context().meta.setdefault("warnings", set())
    for message in messages:
        if message not in said:
            said.add(message)
            click.echo(f"warning: {printable(message)}", err=True)


def confirm(question: str, yes: bool) -> None:
    """Go on only with `--yes`, or a yes typed at a terminal."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise OverseerError(question, "Pass --yes to go on")
    if not click.confirm(printable(question), err=True):
        raise OverseerError("nothing was changed")


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    styled = [[_text_and_style(cell) for cell in row] for row in rows]
    lines = [headers, *([text for text, _ in row] for row in styled)]
    if not sys.stdout.isatty() and all(text.isascii() and text.isprintable() for line in lines for text in line):
        # Importing rich takes far longer.
        widths = [max(map(len, column)) for column in zip_longest(*lines, fillvalue="")]
        click.echo("\n".join("  ".join(map(str.ljust, line, widths)) for line in lines))
        return

    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(header, overflow="fold") for header in headers), box=None, pad_edge=False)
    for row in styled:
        table.add_row(*(Text(text, style) for text, style in row))
    # In a pipe nothing is wrapped, so that a row stays one line for grep.
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)


def _text_and_style(cell: Cell) -> tuple[str, str]:
    value, style = cell if isinstance(cell, tuple) else (cell, "")
    return "-" if value is None else printable(str(value)), style


def fail(message: str, ctx: click.Context, code: int = 1) -> NoReturn:
    if ctx.meta["json"]:
        print_json({"status": "blocked", "message": message})
    else:
        click.echo(f"error: {printable(message)}", err=True)
    ctx.exit(code)
