"""`overseer eyes`."""

import re
import sys
import time
from typing import Any

import click

from lab import membership
from lab.callers import calling_run
from lab.errors import OverseerError
from lab.text import count
from lab.usage import limits
from observe.ledger import journal, records
from observe.ledger.database import ledger_file, peek, use
from observe.model import EyesStatus
from observe.status.eyes import read_status
from overseer.cli._duration import duration
from overseer.cli._output import current_root, dry_run_option, format_option, print_json, print_result, print_table, say
from overseer.eyes import arming
from overseer.permissions import require


@click.group()
def command() -> None:
    """The background process that wakes an agent when something has changed."""


def _finish(output: str, status: str, message: str, **fields: object) -> None:
    print_result({"status": status, **fields, "message": message}, message, output)
    sys.exit(status == "blocked")


@command.command()
@format_option()
def status(output: str) -> None:
    """Say whether the eyes run, what is pending, and what holds the wakes. In a lab, for each project too."""
    root = current_root()
    own = read_status(root)
    projects = {name: read_status(each) for each, name in membership.members(root).items()}
    if output == "json":
        print_json(vars(own) | {"projects": [{"id": name, **vars(each)} for name, each in projects.items()]})
        return
    if own.running:
        say(f"The eyes are running (pid {own.pid}){'' if own.home == root else f' for the lab at {own.home}'}.\n")
    else:
        say("The eyes are not running. `overseer eyes start` arms them.\n" if own.enabled else "The eyes are off.\n")
    shown = [(root.name, own), *projects.items()]
    rows = [(name, _state(each), each.pending, each.wakes, each.observations) for name, each in shown]
    print_table(("Root", "Eyes", "Pending", "Wakes", "Observations"), rows)
    if remarks := [f"{name}: {remark}" for name, each in shown for remark in _remarks(each)]:
        say("\n" + "\n".join(remarks))


def _state(status: EyesStatus) -> tuple[str, str]:
    if not status.running:
        return ("not running", "red") if status.enabled else ("off", "dim")
    return ("held", "red") if status.breaker else ("degraded", "yellow") if status.errors else ("armed", "green")


def _remarks(status: EyesStatus) -> list[str]:
    remarks = list(status.errors)
    if held := status.breaker:
        until = _clock(held["until"]) if held["until"] else "`overseer eyes resume`"
        until = "its budget is raised" if held["kind"] == "usd" and not held["until"] else until
        remarks.append(f"The {held['seat']}'s wakes are held until {until}: {held['reason']}")
    for wake in status.waiting:
        remarks.append(f"The wake {wake['id']} has waited for the {wake['seat']} since {_clock(wake['since'])}.")
    return remarks + [f"The deadline '{name}' comes at {_clock(at)}." for name, at in status.deadlines.items()]


def _clock(stamp: str) -> str:
    return stamp[:19].replace("T", " ")


@command.command()
@click.option("--foreground", is_flag=True, help="Be the eyes until ended by a signal, as a service manager expects.")
@dry_run_option
@format_option()
def start(foreground: bool, dry_run: bool, output: str) -> None:
    """Arm the eyes, unless current ones run. In a project of a lab, these are the lab's."""
    root = current_root()
    require("eyes start", root)
    if not arming.enabled(root):
        raise OverseerError("the eyes are disabled here", "Set `eyes.enabled: true`")
    if dry_run:
        _finish(output, "dry_run", f"Would arm the eyes of {arming.home_of(root)}, unless they run.")
    elif foreground:
        from overseer.daemon.loop import serve

        serve(arming.home_of(root), foreground=True)
        _finish(output, "stopped", "The eyes have ended.")
    else:
        armed = arming.arm(root)
        message = armed.message or f"The eyes are running (pid {armed.pid})."
        _finish(output, "running" if armed.running else "blocked", message, running=armed.running, pid=armed.pid)


@command.command()
@dry_run_option
@format_option()
def stop(dry_run: bool, output: str) -> None:
    """End the eyes until the next start. In a project of a lab, these are the lab's."""
    require("eyes stop")
    root = current_root()
    server = records.live_server(root) if dry_run else arming.disarm(root, "any")
    if not server:
        _finish(output, "not_running", "The eyes were not running.", pid=None)
    else:
        status, verb = ("dry_run", "Would stop") if dry_run else ("stopped", "Stopped")
        _finish(output, status, f"{verb} the eyes of {server.home}.", pid=server.process.pid)


@command.command()
@dry_run_option
@format_option()
def resume(dry_run: bool, output: str) -> None:
    """Let go of wakes that an error, a subscription's limit or the hourly budget holds. In a lab, its projects' too."""
    require("eyes resume")
    root = current_root()
    held = [each for each in (root, *membership.members(root)) if ledger_file(each).exists()]
    breakers = {each: read_status(each).breaker for each in held}
    held = [each for each, breaker in breakers.items() if breaker and breaker["kind"] != "usd"]
    if limits.standing(root, time.time()):
        held = held or [root]
    if held and not dry_run:
        limits.lift(root)
    for each in () if dry_run else held:
        use(each, lambda db: journal.resume(db, time.time()))
        records.poke(each)
    names = ", ".join(each.name for each in held)
    message = f"{'Would resume' if dry_run else 'Resumed'} the wakes of {names}." if held else "No wakes were held."
    spent = [breaker["reason"] for breaker in breakers.values() if breaker and breaker["kind"] == "usd"]
    if spent:
        message = f"{message if held else ''} This does not lift a budget: {spent[0]}.".strip()
    _finish(output, "dry_run" if dry_run else "resumed", message, roots=held)


@command.command()
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True, help="How many of the newest entries.")
@format_option()
def log(limit: int, output: str) -> None:
    """Show when this root's agents were woken and for which rows, and what else the eyes did."""
    root = current_root()
    entries = peek(root, journal.entries, list[dict[str, Any]]())[-limit:]
    print_result({"root": root, "entries": entries}, "\n".join(map(_entry, entries)) or "The log is empty.", output)


def _entry(entry: dict[str, Any]) -> str:
    if entry["event"] == "note":
        return f"{_clock(entry['at'])}  {entry['text']}"
    outcome = ": ".join(filter(None, (entry["status"], entry["reason"])))
    lines = [f"{_clock(entry['at'])}  Wake {entry['id']} for the {entry['seat']}, {outcome}"]
    for row in entry["rows"]:
        lines.append(f"    {row['key']} {'gone' if row['gone'] else row['revision']}, seen {_clock(row['seen'])}")
    return "\n".join(lines + [f"    and {count(entry['more'], 'more row')}"] * bool(entry["more"]))


@command.command()
@click.argument("name")
@click.option("--in", "seconds", metavar="TIME", callback=duration, help="How long from now, such as 30m or 1h30m.")
@click.option("--cancel", is_flag=True, help="Drop the deadline.")
@dry_run_option
@format_option()
def deadline(name: str, seconds: float | None, cancel: bool, dry_run: bool, output: str) -> None:
    """Wake the overseer once, at a real deadline. Setting a NAME again moves it."""
    if (seconds is None) != cancel:
        raise click.UsageError("Give either --in TIME or --cancel.")
    if not re.fullmatch(r"\w[\w .-]{0,79}", name):
        raise click.UsageError("A NAME has up to 80 letters, digits, spaces, dots and dashes.")
    require("eyes deadline")
    run = calling_run()
    root = run.root if run else current_root()
    at = None if seconds is None else time.time() + seconds
    when = at and journal.stamp(at)
    if dry_run:
        _finish(output, "dry_run", f"Would {'cancel' if cancel else 'set'} '{name}'.", name=name, at=when)
    existed = use(root, lambda db: journal.set_deadline(db, name, at))
    records.poke(root)
    if not when:
        message = f"Cancelled '{name}'." if existed else f"There was no deadline '{name}'."
        _finish(output, "cancelled" if existed else "not_set", message, name=name, at=None)
    else:
        caveat = "" if records.live_server(root) else " The eyes are not running: `overseer eyes start` arms them."
        _finish(output, "set", f"'{name}' comes at {_clock(when)}.{caveat}", name=name, at=when)
