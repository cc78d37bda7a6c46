"""The screen on which the Captain answers a case."""

from functools import partial
from pathlib import Path
from typing import ClassVar

from textual import events, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input, Static, TextArea

from lab.cases import Case
from lab.errors import OverseerError, describe
from lab.work.approvals import decision
from observe.threads import in_thread
from overseer.board import commands, details
from overseer.board.dialogs import Entry
from overseer.board.frame import Frame
from overseer.board.panels import Panels
from overseer.board.rows import or_fault
from overseer.board.text import BAD, block, line


class SecretInput(Input):
    def _on_paste(self, event: events.Paste) -> None:
        """Refuse a paste of several lines. An Input would keep only the first, and waste a one-time value."""
        if len(event.text.strip().splitlines()) > 1:
            event.prevent_default().stop()
            self.notify("That has several lines. Pipe it to `overseer hitl answer`.", severity="error", markup=False)

    def action_copy(self) -> None:
        """Do nothing: a secret must not reach the clipboard."""

    action_cut = action_copy


class Answer(Frame):
    AUTO_FOCUS = None
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "send"),
        Binding("ctrl+t", "take"),
        Binding("escape", "leave"),
    ]

    def __init__(self, root: Path, project: str, case_id: str, secret: bool) -> None:
        super().__init__()
        self.crumb, self._root, self._case_id = f"{project}/{case_id}", root, case_id
        self._case: Case | None = None
        self._sending = False
        self._warned_of: str | None = None
        self._panels, self._problem = Panels(), Static(id="problem", markup=False)
        self._entry = SecretInput(password=True) if secret else Entry(self.board.drafts.get((root, case_id), ""))
        self._entry.border_title = "The value, masked" if secret else "Your answer"

    def body(self) -> ComposeResult:
        yield from (self._panels, self._problem, self._entry)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "help"

    def keys(self) -> list[tuple[str, str]]:
        keys = [("enter", "send"), ("esc", "back")]
        keys += [("ctrl+t", "take the suggestion")] if self._case and self._case.suggestion else []
        return [*keys, *([("ctrl+j", "new line")] if isinstance(self._entry, TextArea) else []), ("tab", "scroll")]

    def on_mount(self) -> None:
        self._entry.focus()
        self.run_worker(self._read())

    async def _read(self) -> Case | None:
        try:
            case = await in_thread(partial(details.read_case, self._root, self._case_id))
        except (OverseerError, OSError) as error:
            self._complain(describe(error))
            return None
        self._panels.show(await in_thread(partial(or_fault, partial(details.of_case, self._root, case))))
        self._case = case
        self.show_keys()
        return case

    def _complain(self, text: str) -> None:
        self._problem.update(block(f"✗ {text}", BAD))
        self._problem.display = True

    def _unclear(self, case: Case, text: str) -> str:
        """Return a warning if `text` answers an approval with neither yes nor no, and otherwise nothing."""
        if case.kind != "approval" or case.secret or decision(case._replace(answer=text.strip())) != "unclear":
            return ""
        if not case.asked_by and (case.page.text("head") or case.page.text("plan")):  # Code reads this answer.
            return "That is neither yes nor no, so it was not sent. Write `yes`, or `no` and what must change."
        repeated, self._warned_of = text == self._warned_of, text
        return "" if repeated else "That is neither a plain yes nor a no. Enter again sends it as it is."

    def action_take(self) -> None:
        if self._case and isinstance(self._entry, TextArea):
            self._entry.insert(block(self._case.suggestion).plain)

    def on_input_submitted(self) -> None:
        self.action_send()

    def action_leave(self) -> None:
        if isinstance(self._entry, TextArea):
            self.board.drafts[self._root, self._case_id] = self._entry.text
        if not self._sending:
            self.dismiss()

    def action_send(self) -> None:
        if not self._sending:
            self._sending, self._entry.border_subtitle = True, line("sending…")
            self._send()

    @work
    async def _send(self) -> None:
        entry, seen = self._entry, self._case
        text = entry.text if isinstance(entry, TextArea) else entry.value
        case = await self._read()
        if case:
            if bool(case.secret) == isinstance(entry, TextArea):
                self._complain("This is no longer the same kind of case. Go back and open it again.")
            elif not seen or case.meaning != seen.meaning:
                self._complain("The case has changed. Read it again; Enter then sends your answer.")
            elif unclear := self._unclear(case, text):
                self._complain(unclear)
            else:
                send = partial(commands.run, self._root, "hitl", "answer", "--", f"./{case.id}", given=text)
                outcome = await in_thread(send)
                if outcome.ok:
                    self.board.drafts.pop((self._root, self._case_id), None)
                    self.board.read_again(self._root)
                    self.board.tell(outcome)
                    self.dismiss()
                    return
                self._complain(outcome.text)
        self._sending, entry.border_subtitle = False, ""
