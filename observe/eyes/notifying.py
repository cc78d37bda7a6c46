"""Telling the Captain of each new need, once. By default a notice names the project and the kind, and nothing else.

The local channels are served here. What goes to ntfy or Apprise is put in the root's outbox, for `delivering`.
"""

import json
import os
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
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
from lab.work.finished import open_seats
from observe.eyes.database import get, note, peek, put, use
from observe.eyes.duties import outbox_file, restarts_overseer
from observe.hosts.needs import host_needs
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
    """Notify of the new needs in `root`. Return whether time alone may bring more, as while an agent starts.

    Until the eyes have `all_read` its sources, no need counts as over: it may only not have been seen yet.
    """
    place = place_of(root)
    status = read_project(place, quick=True)
    needs = {need.key: need for need in status.needs if need.root == root}
    hosts = host_needs(place)
    needs |= hosts.needs
    recall.keep(root, list(needs.values()))
    needs |= {warning.key: warning for warning in status.warnings if warning.root == root}
    known: list[str] = json.loads(peek(root, lambda db: get(db, _NOTIFIED) or "[]", "[]"))
    starting = any(agent.starting for agent in agents_of(status.agent, status.work or ()))
    if not (needs or known or outbox_file(root).exists()):
        return starting
    # While something local cannot be read, a need that is not seen may still be there.
    unreadable = any(
        need.kind == "invalid" or (need.kind == "degraded" and not need.subject.startswith("remote"))
        for need in needs.values()
    )

    def may_be_hidden(key: str) -> bool:
        return not all_read or key in hosts.unseen or (unreadable and key.startswith(_HIDDEN))

    settings = settings_for(place)
    config = settings.config.notify
    needs = {key: need for key, need in needs.items() if key in known or not _will_be_restarted(need)}
    held = _held(config, [need for key, need in needs.items() if key not in known])
    new = [need for key, need in needs.items() if key not in known and key not in held]
    unseen = [key for key in known if key not in needs and may_be_hidden(key)][:_MOST_REMEMBERED]
    told = [key for key in [*needs, *unseen] if key not in held]

    def remember(db: Connection) -> None:
        put(db, _NOTIFIED, json.dumps(told))
        for need in new:
            note(db, f"The Captain is told: {KINDS[need.kind][1]} ({one_line(need.subject, 200)}).")

    if set(told) != set(known):
        use(root, remember)  # First, so that eyes which keep dying do not keep notifying.
    try:
        if config.needs_outbox:
            from observe.notices import notice, outbox

            ours = [need for key, need in needs.items() if key not in hosts.sent_by_host]
            outbox.update(root, notice.compose(root, ours, config), held, may_be_hidden)
        elif not settings.stand_in:
            outbox_file(root).unlink(missing_ok=True)  # Its buttons must not work again if ntfy is switched back on.
    finally:
        for project in dict.fromkeys(need.project for need in new):
            _send(replace(place, name=project), settings, [need for need in new if need.project == project])
    return starting


def settings_for(place: Place) -> Settings:
    """Return the project's settings if they have a `notify` section, else its lab's. A broken file is passed over."""
    found = Settings(place.root, Config(), None, None, (), stand_in=True)
    for root in filter(None, (Path.home().resolve(), place.lab, place.root)):
        with suppress(OverseerError, OSError):
            settings = load_settings(root)
            if found.stand_in or (settings.own and settings.own.get("notify")):
                found = settings
    return found


def _will_be_restarted(need: Need) -> bool:
    """Whether the need is a death that the eyes are about to mend. It is announced only if they give up."""
    if need.kind != "dead" or not restarts_overseer(need.root):
        return False
    from observe.eyes.restarting import next_restart

    with suppress(OverseerError, OSError):
        return next_restart(need.root) is not None
    return False


def _held(config: Notify, needs: Sequence[Need]) -> set[str]:
    if not config.quiet_hours:
        return set()
    from observe.notices import quiet

    return {need.key for need in needs if quiet.holds(config.quiet_hours, need.kind, time.time())}


def _send(place: Place, settings: Settings, needs: Sequence[Need]) -> None:
    config = settings.config.notify
    kinds = Counter(KINDS[need.kind][1] for need in needs)
    words = "; ".join(text if number == 1 else f"{text} ({number})" for text, number in kinds.items())
    if config.detail != "kind" and len(needs) == 1:
        words += f": {needs[0].summary}"
    announce(place, config, f"Overseer, {place.name}: {words}")
    for need in needs if config.command else ():
        failure = run_command(config, _fields(config, need), settings.root)
        if failure:
            use(place.root, partial(note, text=f"notify.command failed: {failure}"))


def announce(place: Place, config: Notify, text: str) -> None:
    """Show `text` on the status line of tmux's clients and through their terminals, as the settings allow."""
    for server in _servers(place) if config.tmux or config.osc9 else ():
        with suppress(TerminalError):
            if config.tmux:
                terminal(server).announce(one_line(text, 300))
            if config.osc9:
                terminal(server).alert(one_line(text, 300))


def _servers(place: Place) -> set[str]:
    """Return the tmux servers of the root's agents, dead ones too, and of its lab's."""
    seats = [(place.root, seat) for seat in open_seats(place.root)] + [(place.lab or place.root, runs.OVERSEER)]
    servers = set()
    for root, seat in seats:
        with suppress(OverseerError, OSError):
            run = runs.latest(root, seat)
            if run and run.server:
                servers.add(run.server)
    with suppress(TerminalError):  # The default one, where the Captain may sit although no agent does.
        servers |= {pane.server for pane in terminal().panes()}
    return servers


def _fields(config: Notify, need: Need) -> dict[str, str]:
    fields = {"id": need.key, "project": need.project, "kind": need.kind, "severity": need.severity}
    fields["message"] = f"{need.project}: {KINDS[need.kind][1]}"
    return fields if config.detail == "kind" else fields | {"summary": need.summary}


def run_command(config: Notify, fields: dict[str, str], cwd: Path) -> str:
    """Run `notify.command`, and return why it failed, if it did."""
    assert config.command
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
                process.communicate(json.dumps({"schema": SCHEMA, **fields}).encode() + b"\n", COMMAND_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                return f"it was ended after {COMMAND_SECONDS} s"
    except OSError as error:
        return describe(error)
    return f"exit status {process.returncode}" if process.returncode else ""
