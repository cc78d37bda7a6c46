"""Where a command meets the lab's hosts. No command needs code of its own for them.

One that names something on a host raises `Elsewhere` while it looks for it, before it has acted, and is carried there
whole. One that covers the lab is listed in LAB_WIDE, and runs here and on every host.
"""

import sys
import textwrap
from collections.abc import Callable, Mapping
from functools import partial, wraps
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from lab.errors import OverseerError, describe
from lab.remote_roots import Elsewhere
from lab.roots import is_lab
from overseer.cli._output import current_root, print_json, say, warn

if TYPE_CHECKING:
    from overseer.hosts.carrying import Trip

Params = Mapping[str, Any]

LAB_WIDE: dict[str, Callable[[Params], object]] = {
    "run": lambda params: params["ready"] or not params["tasks"],
    "advance": lambda params: not params["task"],
    "process-reports": lambda params: True,
    "prune": lambda params: not params["task"],
    "stop": lambda params: params["everything"],
    "eyes status": lambda params: True,
    "scout": lambda params: not params["project"],
    "learn": lambda params: not params["project"],
    "plan list": lambda params: True,
}
_HAND_OVER = ("run", "advance", "scout", "plan new", "plan submit", "plan amend", "revert")
_SET_A_STATE = ("start", "stop", "run", "advance", "pause", "resume", "hitl answer", "take")
"""Repeating one of these doubles nothing, and an old reply to it would mislead."""


class _Remembering:
    """A binary file that a command was given. It may have read it by the time that it turns out to be for a host."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._read, self.name = file, b"", str(getattr(file, "name", "-"))

    def read(self, size: int = -1) -> bytes:
        data = self._file.read(size)
        self._read += data
        return data

    def whole(self, limit: int) -> bytes:
        return self._read or self.read(limit)


def reach_hosts(command: click.Command) -> None:
    """Let this command, and each one under it, be carried."""
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            reach_hosts(subcommand)
    elif command.callback and not hasattr(command.callback, "reaches_hosts"):
        command.callback = _reaching(command.callback)


def _reaching(callback: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(callback)
    def call(**params: Any) -> Any:
        ctx = click.get_current_context()
        name = ctx.command_path.partition(" ")[2]
        for each in ctx.command.params:
            if isinstance(each.type, click.File) and each.name and params[each.name]:
                params[each.name] = _Remembering(params[each.name])
        try:
            if name in LAB_WIDE and is_lab(current_root()):
                return _cover_lab(ctx, name, callback, params)
            result = callback(**params)
            if name in ("pause", "resume") and not params["dry_run"]:
                _tell_hosts(current_root())
            return result
        except Elsewhere as elsewhere:
            place = elsewhere
        sys.exit(_carry(ctx, name, place, params))

    call.reaches_hosts = True  # type: ignore[attr-defined]
    return call


def _typed_arguments() -> list[str]:
    return list(click.get_current_context().meta["argv"])


def send_as_input(argument: str, text: str) -> None:
    """Have the command go to its host with `text` as standard input, and `-` in place of a file's name."""
    argv = ["-" if word == argument else word for word in _typed_arguments()]
    click.get_current_context().meta.update(argv=argv, input=text.encode())


def acts_once(argv: list[str]) -> bool:
    return "--dry-run" not in argv and not any(f"{' '.join(argv)} ".startswith(f"{each} ") for each in _SET_A_STATE)


def _carry(ctx: click.Context, name: str, place: Elsewhere, params: Params) -> int:
    from lab.hosts.protocol import MAX_INPUT
    from overseer.hosts import carrying

    if name == "attach":
        carrying.attach(place.lab, place.host, None, params["project"])
    argv = _typed_arguments()
    trip = carrying.Trip(place.lab, place.host, argv, once="dry_run" in params and acts_once(argv))
    if "input" in ctx.meta:
        trip.read_input = lambda: bytes(ctx.meta["input"])
    for parameter in ctx.command.params:  # A file of this machine travels as standard input.
        file = params.get(parameter.name or "")
        if isinstance(file, _Remembering):
            trip.read_input = partial(file.whole, MAX_INPUT)
            swaps = {file.name: "-"} | {f"{option}={file.name}": f"{option}=-" for option in parameter.opts}
            options = parameter.opts if isinstance(parameter, click.Option) else None
            trip.argv = [
                swaps.get(word, word) if not options or before in options or word != file.name else word
                for before, word in zip(["", *argv], argv, strict=False)
            ]
    if name == "diff" and sys.stdout.isatty() and not ctx.meta["json"]:
        return paged_diff(trip)
    code = trip.run()
    _watch(place.lab, name, params)
    return code


def _tell_hosts(lab: Path) -> None:
    """Wait until each host has the lab's pause, which goes ahead of any request."""
    from lab.hosts.calls import on_hosts
    from overseer.addressing import lab_hosts
    from overseer.hosts.listing import identify

    for host, answer in on_hosts(lab, lab_hosts(lab), identify, patience=None).items():
        if isinstance(answer, OverseerError):
            warn(f"{host} will not know of this until its link is back: {answer}")


def _watch(lab: Path, name: str, params: Params) -> None:
    """After work was handed to a host, arm the lab's eyes, which keep the link and tell the Captain of needs."""
    if name in _HAND_OVER and not params.get("dry_run"):
        from overseer.eyes.arming import arm

        arming = arm(lab)
        if arming.failed:
            warn(arming.message)


def paged_diff(trip: "Trip") -> int:
    """Show a host's diff in colour, through this machine's pager. What the host sends has no colours of its own."""
    from lab.text import revealed
    from overseer.cli._paging import page

    trip.capture = True
    code = trip.run()
    if lines := "".join(trip.printed[0]).splitlines():
        page(map(revealed, lines), trip.lab)
    click.echo("".join(trip.printed[1]), nl=False, err=True)
    return code


def _cover_lab(ctx: click.Context, name: str, callback: Callable[..., Any], params: dict[str, Any]) -> Any:
    from overseer.addressing import lab_hosts

    lab, everywhere = current_root(), LAB_WIDE[name](params)
    hosts = lab_hosts(lab) if everywhere or name == "run" else []
    commands = {host: _typed_arguments() for host in hosts} if everywhere else {}
    also_here = True
    if hosts and name == "run":  # It names several tasks, each of which may be on another host.
        places = _places(lab, params["tasks"])
        for host in {*commands, *filter(None, places.values())}:
            commands[host] = [word for word in _typed_arguments() if places.get(word, host) == host]
        params = params | {"tasks": tuple(task for task, host in places.items() if not host)}
        if not (everywhere or params["tasks"]):
            if len(commands) == 1:
                raise Elsewhere(lab, *commands)
            also_here = False
    if not commands:
        return callback(**params)
    try:
        return _with_hosts(ctx, lab, commands, partial(callback, **params) if also_here else None)
    finally:
        _watch(lab, name, params)
        if name == "stop" and not params["dry_run"]:
            from lab.hosts.client import end_holder

            end_holder(lab)


def _places(lab: Path, tasks: tuple[str, ...]) -> dict[str, str | None]:
    from overseer.addressing import locate_task

    places: dict[str, str | None] = dict.fromkeys(tasks)
    for task in tasks:
        try:
            locate_task(lab, task)
        except Elsewhere as elsewhere:
            places[task] = elsewhere.host
    return places


def _with_hosts(ctx: click.Context, lab: Path, commands: dict[str, list[str]], here: Callable[[], Any] | None) -> None:
    from lab.hosts.calls import PATIENCE
    from overseer.hosts import fanning

    as_json, code = ctx.meta["json"], 0
    documents = ctx.meta["held_json"] = []
    try:
        if here:
            if not as_json:
                say("On this machine:")
            here()
    except SystemExit as end:
        code = int(end.code or 0)
    except (OverseerError, OSError) as error:
        if "stop" in ctx.command_path.split():  # It was refused, or the Captain said no.
            raise
        code = 1
        documents.append({"status": "blocked", "message": describe(error)})
        if not as_json:
            click.echo(f"error: {describe(error)}", err=True)
    finally:
        del ctx.meta["held_json"]
    with fanning.running(lab, commands, None if "dry_run" in ctx.params else PATIENCE) as wait:
        outcomes = wait()
    for host, outcome in outcomes.items():
        if not as_json:
            say(f"\nOn {host}:")
            click.echo(outcome.stdout, nl=False)
        errors = f"error: {outcome.problem}\n" if outcome.problem and not as_json else outcome.stderr
        click.echo(textwrap.indent(errors, f"{host}: ") if as_json else errors, nl=False, err=True)
    if as_json:
        theirs = {host: outcome.document(host) for host, outcome in outcomes.items()}
        print_json(fanning.joined(documents[0] if documents else None, theirs))
    sys.exit(max(code, *(outcome.code for outcome in outcomes.values())))
