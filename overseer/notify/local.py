"""Notices on this machine: in tmux, and by the command that the settings name."""

import json
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from lab import runs
from lab.errors import OverseerError, describe
from lab.settings import Settings, load_settings
from lab.settings.sections import Config, Notify
from lab.system.environment import caller_environment
from lab.terminal import TerminalError, terminal
from lab.text import one_line
from lab.work.finished import open_seats
from observe.model import Place

SCHEMA = "overseer.notification/v1"
COMMAND_SECONDS = 10


def settings_for(place: Place) -> Settings:
    """Return the project's settings if they have a `notify` section, else its lab's. A broken file is passed over."""
    found = Settings(place.root, Config(), None, None, (), stand_in=True)
    for root in filter(None, (Path.home().resolve(), place.lab, place.root)):
        with suppress(OverseerError, OSError):
            settings = load_settings(root)
            if found.stand_in or (settings.own and settings.own.get("notify")):
                found = settings
    return found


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
