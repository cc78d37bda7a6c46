"""The pane: the conversation, which scrolls as plain text, above a line to type in."""

import os
from contextlib import suppress
from typing import Protocol

from prompt_toolkit import PromptSession
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.patch_stdout import patch_stdout

from lab.runs.courier import redact
from lab.text import printable

_LONGEST_UNENDED = 600
_DIM, _BOLD, _YELLOW = "2", "1", "1;33"


class Listener(Protocol):
    def typed(self, text: str, after_question: bool) -> None:
        """Take a line that a person has typed.

        `after_question` is whether a question was on the screen before the first character was typed.
        """

    def interrupt(self) -> None: ...


class Screen:
    def __init__(self, name: str) -> None:
        self.name = name
        self._status, self._question = "starting", ""
        self._unended = ""
        """The line that the agent is still writing."""
        self._draft_is_older = False
        self._session: PromptSession[str] = PromptSession(self._prompt, erase_when_done=True)
        self._session.app.ttimeoutlen = 0.05
        self._session.default_buffer.on_text_changed += self._draft_changed

    async def run(self, listener: Listener) -> None:
        """Take lines until Ctrl-D."""
        keys = KeyBindings()

        @keys.add("escape", eager=True)
        def _escape(event: KeyPressEvent) -> None:
            listener.interrupt()

        @keys.add("c-c")
        def _clear_or_interrupt(event: KeyPressEvent) -> None:
            if event.current_buffer.text:
                event.current_buffer.text = ""
            else:
                listener.interrupt()

        @keys.add("c-j")
        def _new_line(event: KeyPressEvent) -> None:
            event.current_buffer.insert_text("\n")

        @keys.add("c-z")
        def _no_suspending(event: KeyPressEvent) -> None:
            """Ignore Ctrl-Z, since a pane has no shell that could continue the courier."""

        @keys.add("enter")
        def _send(event: KeyPressEvent) -> None:
            text, after_question = event.current_buffer.text, bool(self._question) and not self._draft_is_older
            event.current_buffer.reset(append_to_history=True)
            self._draft_is_older = False
            if text.strip():
                listener.typed(text, after_question)

        with patch_stdout(raw=True), suppress(EOFError):
            await self._session.prompt_async(key_bindings=keys, handle_sigint=False, set_exception_handler=False)

    @property
    def has_draft(self) -> bool:
        return bool(self._session.default_buffer.text)

    def set_status(self, status: str) -> None:
        self._status = status
        self._session.app.invalidate()

    def set_question(self, question: str) -> None:
        """Keep a question above the line to type in. An empty one removes it."""
        self._question, self._draft_is_older = question, bool(self._session.default_buffer.text)
        self._session.app.invalidate()

    def stream(self, text: str) -> None:
        """Add a piece of the agent's answer."""
        ended, newline, self._unended = (self._unended + text).rpartition("\n")
        if newline:
            _print(ended)
        if len(self._unended) > _LONGEST_UNENDED:
            head, _, tail = self._unended.rpartition(" ")
            self._unended = tail if head else ""
            _print(head or tail)
        self._session.app.invalidate()

    def message(self, text: str) -> None:
        """Show what the agent is told."""
        self.end_line()
        _print("\n" + "\n".join(f"> {line}" for line in text.strip().split("\n")) + "\n", _BOLD)

    def note(self, text: str) -> None:
        self.end_line()
        _print(text, _DIM)

    def warn(self, text: str) -> None:
        self.end_line()
        _print(text, _YELLOW)

    def end_line(self) -> None:
        if self._unended:
            self.stream("\n")

    def _draft_changed(self, _: object) -> None:
        self._draft_is_older &= bool(self._session.default_buffer.text)

    def _prompt(self) -> StyleAndTextTuples:
        parts: StyleAndTextTuples = [("", f"{_safe(self._unended)}\n" if self._unended else "")]
        if self._question:
            return [*parts, ("bold ansiyellow", f"\n{_safe(self._question)}\n"), ("bold", "> ")]
        return [*parts, ("ansibrightblack", f"\n{_safe(self.name)} · {self._status}\n"), ("bold", "> ")]


def _safe(text: str) -> str:
    return printable(redact(text, os.environ).expandtabs(4))


def _print(text: str, style: str = "0") -> None:
    with suppress(OSError):  # After a hang-up there is no terminal.
        print(f"\x1b[{style}m{_safe(text)}\x1b[0m", flush=True)
