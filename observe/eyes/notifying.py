"""Telling the Captain of each new need, once. A notification names the project and the kind, and nothing private."""

import json
import os
import signal
import subprocess
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from sqlite3 import Connection

from lab import runs
from lab.environment import caller_environment
from lab.errors import OverseerError, describe
from lab.settings import Settings, load_settings
from lab.settings.sections import Config, Notify
from lab.terminal import TerminalError, terminal
from lab.text import one_line
from observe.eyes.database import get, note, peek, put, use
from observe.status import recall
from observe.status.model import KINDS, Need, agents_of
from observe.status.needs import Place
from observe.status.project import read_project
from observe.status.reading import place_of

SCHEMA = "overseer.notification/v1"
COMMAND_SECONDS = 10
_NOTIFIED = "notified"
_MOST_REMEMBERED = 1000
_HIDDEN = ("question:", "approval:", "secret:", "stale:", "work_failed:", "attempts_spent:")
"""The needs that a file which cannot be read may hide."""


def notify(root: Path, all_read: bool) -> bool:
    """Tell of what is new in `root`. Returns whether time alone may bring more, as while an agent starts.

    Until the eyes have `all_read` its sources, no need counts as over: it may only not have been seen yet.
    """
    place = place_of(root)
    status = read_project(place, quick=True)
    needs = {need.key: need for need in status.needs if need.root == root}
    recall.keep(root, list(needs.values()))
    known: list[str] = json.loads(peek(root, lambda db: get(db, _NOTIFIED) or "[]", "[]"))
    new = [need for key, need in needs.items() if key not in known]
    # While something local cannot be read, a need that is not seen may still be there.
    blind = any(
        need.kind == "invalid" or (need.kind == "degraded" and not need.subject.startswith("remote"))
        for need in needs.values()
    )
    unseen = [key for key in known if key not in needs and (not all_read or (blind and key.startswith(_HIDDEN)))]
    del unseen[_MOST_REMEMBERED:]

    def remember(db: Connection) -> None:
        put(db, _NOTIFIED, json.dumps([*needs, *unseen]))
        for need in new:
            note(db, f"The Captain is told: {KINDS[need.kind][1]} ({one_line(need.subject, 200)}).")

    if {*needs, *unseen} != set(known):
        use(root, remember)  # First, so that eyes which keep dying do not keep ringing.
    if new:
        _send(place, new)
    return any(agent.starting for agent in agents_of(status.agent, status.work or ()))


def _send(place: Place, needs: Sequence[Need]) -> None:
    settings = _settings(place)
    config = settings.config.notify
    kinds = Counter(KINDS[need.kind][1] for need in needs)
    words = "; ".join(text if number == 1 else f"{text} ({number})" for text, number in kinds.items())
    text = one_line(f"Overseer, {place.name}: {words}", 300)
    for server in _servers(place):
        with suppress(TerminalError):
            if config.tmux:
                terminal(server).announce(text)
            if config.osc9:
                terminal(server).alert(text)
    for need in needs if config.command else ():
        if failure := _run(config, need, settings.root):
            use(place.root, partial(note, text=f"notify.command failed: {failure}"))


def _settings(place: Place) -> Settings:
    """The project's if its own file has a `notify` section, else its lab's. A broken file is passed over."""
    found = Settings(place.root, Config(), None, None, ())
    for root in filter(None, (Path.home().resolve(), place.lab, place.root)):
        with suppress(OverseerError, OSError):
            settings = load_settings(root)
            if settings.own and settings.own.get("notify"):
                found = settings
    return found


def _servers(place: Place) -> set[str]:
    """The tmux servers of the root's agents, dead ones too, and of its lab's."""
    seats = [(place.root, seat) for seat in runs.seats(place.root)] + [(place.lab or place.root, runs.OVERSEER)]
    servers = set()
    for root, seat in seats:
        with suppress(OverseerError, OSError):
            if (run := runs.latest(root, seat)) and run.server:
                servers.add(run.server)
    with suppress(TerminalError):  # The default one, where the Captain may sit although no agent does.
        servers |= {pane.server for pane in terminal().panes()}
    return servers


def _run(config: Notify, need: Need, cwd: Path) -> str:
    """Why the command failed, if it did."""
    assert config.command
    fields = {"schema": SCHEMA, "id": need.key, "project": need.project, "kind": need.kind, "severity": need.severity}
    fields["message"] = f"{need.project}: {KINDS[need.kind][1]}"
    quiet = subprocess.DEVNULL  # What it prints may hold its own token.
    try:
        with subprocess.Popen(
            [os.path.expanduser(config.command[0]), *config.command[1:]],
            cwd=cwd,
            env=caller_environment(),
            stdin=subprocess.PIPE,
            stdout=quiet,
            stderr=quiet,
            start_new_session=True,
        ) as process:
            try:
                process.communicate(json.dumps(fields).encode() + b"\n", COMMAND_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                return f"it was ended after {COMMAND_SECONDS} s"
    except OSError as error:
        return describe(error)
    return f"exit status {process.returncode}" if process.returncode else ""
