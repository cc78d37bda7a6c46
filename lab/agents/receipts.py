"""Waiting for the receipts of messages, and saying why one did not come."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from lab.harnesses import dialog_on
from lab.runs import Run, messages
from lab.runs.state import Message, RunState, noted_end, read_state
from lab.terminal import Pane, TerminalError, terminal
from lab.text import one_line

Key = TypeVar("Key")

_SCREEN_CHECK_SECONDS = 2.0
_EXIT_SECONDS = 3
_PANE_HISTORY = 50_000


@dataclass(frozen=True)
class Receipt:
    state: RunState
    message: Message
    problem: str
    """Why the message is not confirmed or the agent is gone; empty if all is well. It may quote the screen."""


def first_prompt_awaited(run: Run, text: str, timeout: float) -> str:
    """Return the id of the first prompt whose receipt to wait for. The caller holds the seat's lock.

    It is sent again only if none is confirmed, none still waits and the agent is idle.
    """
    state = read_state(run)
    if state.first_prompt and (state.first_turn == "confirmed" or state.waiting or state.agent != "idle"):
        return state.first_prompt.sent.id
    return messages.send(run.folder, text, messages.FIRST, timeout=timeout)


def await_receipts(awaited: Mapping[Key, tuple[Run, str]]) -> Iterator[tuple[Key, Receipt]]:
    """Yield each run's message as it is confirmed, fails, meets a dialog or runs out of time."""
    left = dict(awaited)
    next_screen_check = time.monotonic() + _SCREEN_CHECK_SECONDS
    while left:
        check_screens = time.monotonic() >= next_screen_check
        if check_screens:
            next_screen_check = time.monotonic() + _SCREEN_CHECK_SECONDS
        for key, (run, message_id) in list(left.items()):
            state = read_state(run)
            message = state.messages[message_id]
            problem = _problem(run, state, message, check_screens)
            if problem is not None:
                del left[key]
                yield key, Receipt(state, message, problem)
        if left:
            time.sleep(0.02)


def _problem(run: Run, state: RunState, message: Message, check_screen: bool) -> str | None:
    """Return why the message failed, "" if it is confirmed, or None to keep waiting."""
    if state.agent == "dead":
        return how_it_ended(run)
    if message.status != "waiting":
        return message.reason
    if state.agent == "blocked":
        return f"a dialog awaits a person: {state.detail}"
    late = time.time() >= message.due
    if state.agent != "unknown":
        stage = "the model has not answered" if message.accepted else f"the agent is {state.agent} and has not taken it"
        return f"{stage} after {message.sent.timeout:g} s" if late else None
    if not (check_screen or late):
        return None
    screen = _screen(run)
    if dialog := dialog_on(run.harness, screen):
        return f"a dialog awaits a person: {dialog}"
    silence = state.detail or f"the agent has signalled nothing in {message.sent.timeout:g} s"
    return silence + _quoted("Its screen shows", screen) if late else None


def pane_of(run: Run) -> Pane | None:
    """Find the pane that a run is or was in. The saved id is not enough, since a new tmux server reuses ids."""
    panes = terminal(run.server).panes() if run.server else []
    return next(
        (pane for pane in panes if (pane.id == run.pane if run.foreground else pane.pid == run.process.pid)), None
    )


def pane_text(run: Run) -> str:
    """All that a run's own pane still holds. A live process keeps its pane; a dead one's id may be another's by now."""
    pane = run.pane if run.process.alive() else getattr(pane_of(run), "id", None)
    return terminal(run.server).screen(pane, _PANE_HISTORY).rstrip() if pane and not run.foreground else ""


def died_at(run: Run, state: RunState) -> float:
    """When a dead agent died: as it was noted, else as its pane has it, else its last signal."""
    if not (noted_end(run) or run.foreground):
        with suppress(TerminalError):
            pane = pane_of(run) if run.server and os.path.exists(run.server) else None
            if pane and pane.died_at:
                return max(state.since, pane.died_at)
    return state.since


def how_it_ended(run: Run) -> str:
    """Describe a dead agent's exit status and last lines, as far as its pane still has them."""
    deadline = time.monotonic() + _EXIT_SECONDS
    with suppress(TerminalError):
        while not run.foreground:
            pane = pane_of(run)
            if not pane:
                break
            if pane.exit or time.monotonic() > deadline:  # tmux learns the status a moment after we see the death.
                return f"the agent exited with {pane.exit or 'an unknown status'}" + _quoted(
                    "Its last lines", _screen(run)
                )
            time.sleep(0.02)
    return "the agent exited"


def _screen(run: Run) -> str:
    with suppress(TerminalError):
        if run.pane:
            return terminal(run.server).screen(run.pane, history=20)
    return ""


def _quoted(heading: str, screen: str) -> str:
    lines = [line for line in map(one_line, screen.splitlines()) if line and not line.startswith("Pane is dead")]
    return f". {heading}: {' | '.join(lines[-12:])[-1500:]}" if lines else ""
