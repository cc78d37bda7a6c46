"""Waiting for a person's answer to a permission request, given in its case or typed in the pane."""

import asyncio
from contextlib import suppress
from pathlib import Path

from lab.cases import Case, read_case
from lab.errors import OverseerError, describe
from lab.runs import courier
from lab.work.approvals import verdict
from overseer.acp import requests
from overseer.acp.requests import Answer
from overseer.acp.rules import Request
from overseer.acp.screen import Screen

_POLL_SECONDS = 0.25


class Asker:
    """Asks one thing at a time."""

    def __init__(self, run: Path, screen: Screen) -> None:
        self.waiting = False
        self._run, self._screen = run, screen
        self._queue = asyncio.Lock()
        self._typed = ""
        self._withdrawals = 0

    async def ask(self, request: Request) -> Answer | None:
        """Put a permission request to the Captain and return the answer, or None if the request was withdrawn."""
        withdrawals = self._withdrawals
        async with self._queue:
            if withdrawals != self._withdrawals:
                return None
            self.waiting, self._typed, case = True, "", None
            try:
                case = await self._announce(request)
                while withdrawals == self._withdrawals:
                    case = _reread(case)
                    answer = _answer(self._typed, case)
                    if answer:
                        self._screen.note("Allowed." if answer.allowed else "Refused.")
                        return answer
                    await asyncio.sleep(_POLL_SECONDS)
                return None
            finally:
                self.waiting = False
                self._screen.set_question("")
                if case:
                    requests.close_case(self._run, case, self._typed)

    def take(self, text: str) -> bool:
        """Take a line from the pane, if it is a yes or a no."""
        if self.waiting and verdict(text) in ("yes", "no"):
            self._typed = text
        return self.waiting and self._typed == text

    def withdraw(self) -> None:
        self._withdrawals += 1

    async def _announce(self, request: Request) -> Case | None:
        case, what = None, requests.summary(request)
        self._screen.warn(f"It asks for permission:\n{requests.in_full(request)}")
        try:
            case = await asyncio.to_thread(requests.open_case, self._run, request)
        except (OverseerError, OSError) as error:
            self._screen.warn(f"This can only be answered here, since its case cannot be written: {describe(error)}")
        where = f" (case {case.id})" if case else ""
        self._screen.set_question(f"May it {what}?{where}\nType yes, or no and what to do instead. Esc interrupts.")
        with suppress(FileNotFoundError):
            courier.signal(str(self._run), "blocked", detail=f"may it {what}?{where}")
        return case


def _reread(case: Case | None) -> Case | None:
    """Read a case again. Keep the last copy if its file is gone, or an editor is half way through saving it."""
    with suppress(OverseerError, OSError):
        return read_case(case.path) if case else None
    return case


def _answer(typed: str, case: Case | None) -> Answer | None:
    if not typed and case and (case.status == "cancelled" or (case.closed and not case.answer)):
        return Answer(allowed=False)
    text = typed or (case.answer if case else "")
    if not text:
        return None
    allowed = verdict(text) == "yes"  # "Yes, but" is a refusal, and the agent hears the rest.
    return Answer(allowed, "" if allowed or len(text.split()) == 1 else text)
