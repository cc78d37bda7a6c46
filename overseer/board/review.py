"""The review screen: one approval at a time, with its evidence and diff, and one key to approve and go on."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import ClassVar

from textual import events, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.timer import Timer
from textual.widgets import Static

from lab.errors import OverseerError, describe
from lab.text import count
from observe.model import Need
from observe.threads import in_thread
from overseer.board import details, plan_evidence
from overseer.board.commands import Outcome
from overseer.board.comments import Comments, rejection
from overseer.board.deciding import answer_shown, as_shown
from overseer.board.dialogs import Prompt, Typed
from overseer.board.diff_view import DiffView, totals
from overseer.board.diffs import Diff
from overseer.board.evidence import Evidence, gather
from overseer.board.frame import Frame
from overseer.board.panels import Panels
from overseer.board.text import BAD, FAINT, GOOD, block, line

ARMING_SECONDS = 0.5
"""How long an approval is on screen before `y` counts, so that a held or doubled key approves nothing unseen."""


class Review(Frame):
    AUTO_FOCUS = "DiffView"
    # With priority, keys are handled in the order typed, so that text typed ahead reaches the prompt that they open.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "approve", priority=True),
        Binding("n", "reject", priority=True),
        Binding("c", "comment", priority=True),
        Binding("s", "skip", priority=True),
        Binding("d", "toggle_diff", priority=True),
        Binding("z", "zoom", priority=True),
        Binding("escape", "dismiss", priority=True),
    ]
    all_keys = (
        ("y", "Approve, and go to the next approval"),
        ("n", "Reject, sending your comments and a reason"),
        ("c", "Comment on the line, or on the file. An empty comment is removed"),
        ("s", "Skip to the next approval"),
        ("d", "Switch between all changes and those since you last looked"),
        ("↑ ↓ j k", "Move in the diff. Also space, PgUp, PgDn, Home and End"),
        ("← → h l", "Scroll sideways; → at the edge marks a line that goes on"),
        ("[ ]", "Go to the previous or next file"),
        ("z", "Show only the diff, only the evidence, or both"),
        ("tab", "Move to the panels, to scroll them"),
        ("esc", "Go back. Comments are kept until the board closes"),
    )

    def __init__(self, need: Need) -> None:
        super().__init__()
        self._need = need
        self._visited: set[str] = set()
        self._evidence: Evidence | None = None
        self._panels, self._diff, self._status = Panels(), DiffView(), Static(id="status", markup=False)
        self._only_since = self._armed = self._busy = self._warned = False
        self._arming: Timer | None = None

    def body(self) -> ComposeResult:
        yield from (self._panels, self._diff, self._status)

    def on_mount(self) -> None:
        self._open(self._need)

    @property
    def _subject(self) -> tuple[Path, str]:
        """The key for unsent comments. It is the task where there is one, so that they outlive a replaced case."""
        return self._need.root, (self._evidence and self._evidence.case.task) or self._need.subject

    @property
    def _comments(self) -> Comments:
        return self.board.comments.setdefault(self._subject, {})

    def keys(self) -> list[tuple[str, str]]:
        evidence = self._evidence
        if not evidence or self._busy:
            return [("esc", "back")] if self._busy else [("s", "skip"), ("esc", "back")]
        keys = [("y", "approve")] if self._armed else []
        keys.append(("n", f"reject with {count(len(self._comments), 'comment')}" if self._comments else "reject"))
        keys += [("c", "comment")] if evidence.whole else []
        keys += [("d", "all" if self._only_since else "since last")] if evidence.since else []
        keys += [("s", "skip"), ("esc", "back")]
        return keys + ([("[ ]", evidence.whole.unit), ("z", "zoom"), ("tab", "scroll")] if evidence.whole else [])

    def _say(self, text: str, style: str = "") -> None:
        self._status.update(block(text, style))
        self._status.display = bool(text)
        self.show_keys()

    def _open(self, need: Need) -> None:
        self._need, self._evidence = need, None
        self._visited.add(need.key)
        self._armed = self._warned = False
        self._busy = True
        self._load(need)

    @work
    async def _load(self, need: Need) -> None:
        self.crumb = f"{need.project}/{need.subject}"
        try:
            case = await in_thread(partial(details.read_case, need.root, need.subject))
            last_shown = self.board.shown_heads.get((need.root, case.task))
            read = plan_evidence.gather if case.page.text("plan") else gather
            evidence = await in_thread(partial(read, need.root, need.subject, last_shown))
        except (OverseerError, OSError) as error:
            self._busy = False
            self._panels.show([])
            self.add_class("no-diff")
            self._say(f"✗ {describe(error)}", BAD)
            return
        if evidence.case.task and evidence.whole:
            self.board.shown_heads[need.root, evidence.case.task] = evidence.head
        others = len(self._waiting())
        self.crumb = f"{need.project}/{case.task or case.id}" + (f" ({others} more)" if others else "")
        self._evidence, self._only_since, self._busy = evidence, evidence.since is not None, False
        self._panels.show([])  # So that each panel starts at its top.
        self._panels.show(evidence.parts)
        self._show_diff()
        self.update()
        self._arm_later()

    def _show_diff(self) -> None:
        evidence = self._evidence
        assert evidence
        self.set_class(not evidence.head, "no-diff").remove_class("only-diff")
        diff = (evidence.since if self._only_since else evidence.whole) or Diff()
        if evidence.diff_error:
            self._diff.border_title = "Changes"
            self._diff.show(None, evidence.head, {}, f"The diff cannot be read: {evidence.diff_error}")
        else:
            title = "Since you last looked" if self._only_since else "Changes" if diff.unit == "file" else "The plan"
            whole = f" (in all: {totals(evidence.whole)})" if self._only_since and evidence.whole else ""
            self._diff.border_title = line(f"{title}: {totals(diff)}{whole}")
            name, base = evidence.case.page.text("plan") or evidence.case.task, evidence.case.page.text("base")
            rest = f"overseer diff {name}" if name else f"git diff {base} {evidence.head}"
            cut = f"The rest is too large to show. See `{rest}`."
            self._diff.show(diff, evidence.head, self._comments, cut if diff.truncated else "")
        if evidence.head:
            self._diff.focus()
        else:
            self.focus_next()

    def _arm_later(self) -> None:
        def arm() -> None:
            self._armed = True
            self.show_keys()

        self._armed = False
        if self._arming:
            self._arming.stop()
        self._arming = self.set_timer(ARMING_SECONDS, arm)
        self.show_keys()

    def _waiting(self) -> Sequence[Need]:
        """Return the approvals that this screen has not shown yet, oldest first."""
        needs = self.board.latest.status.needs if self.board.latest.status else ()
        return [need for need in needs if need.kind == "approval" and need.key not in self._visited]

    def _go_on(self) -> bool:
        """Open the next approval, or close the screen and return False if there is none."""
        waiting = self._waiting()
        if waiting:
            self._open(waiting[0])
        elif self.is_active:
            self.dismiss()
        return bool(waiting)

    def on_key(self, event: events.Key) -> None:
        """Disarm `y` after any other letter, which is probably part of a word typed in the wrong place."""
        if self._evidence and event.character and event.character.isalpha():
            self._arm_later()

    def on_diff_view_moved(self) -> None:
        anchor = self._diff.anchor_at_cursor
        if anchor and anchor in self._comments:
            self._say(f"● {self._comments[anchor]}")
        elif str(self._status.content).startswith("●"):
            self._say("")

    def action_skip(self) -> None:
        if not self._busy:
            self._say("")
            self._go_on()

    def action_toggle_diff(self) -> None:
        if self._evidence and self._evidence.since:
            self._only_since = not self._only_since
            self._show_diff()
            self.show_keys()

    def action_zoom(self) -> None:
        """Cycle through both views, only the diff, and only the evidence."""
        only_evidence = self.has_class("only-diff")
        only_diff = not (only_evidence or self.has_class("no-diff"))
        if self._evidence and self._evidence.head:
            self.set_class(only_diff, "only-diff").set_class(only_evidence, "no-diff")
            self.call_after_refresh(self.focus_next if only_evidence else self._diff.focus)

    async def action_comment(self) -> None:
        anchor, comments = self._diff.anchor_at_cursor, self._comments
        if self._busy or not (anchor and self._evidence and self._evidence.whole):
            await self.action_reject()  # What is typed next must go to a prompt, not be taken as keys.
            return

        def keep(typed: Typed | None) -> None:
            comments.pop(anchor, None)
            if typed and typed.text.strip():
                comments[anchor] = typed.text.strip()
            self._warned = False
            self._diff.action_move(0)
            self.show_keys()

        code = anchor.line.text.strip() if anchor.line.number else ""
        await self.app.push_screen(Prompt(f"Comment on {anchor.place}", code, comments.get(anchor, ""), "keep"), keep)

    async def action_reject(self) -> None:
        evidence, subject = self._evidence, self._subject
        if self._busy or not evidence:
            return

        def send(typed: Typed | None) -> None:
            assert typed
            self.board.drafts[subject] = typed.text
            reason = rejection(typed.text, self._comments, evidence.head)
            if typed.sent and reason:
                self._decide(evidence, reason)
            elif typed.sent:
                self._say("✗ Say what must change, or comment on a line with c.", BAD)

        hint = "What must change?"
        if self._comments:
            hint = f"{count(len(self._comments), 'comment')} will be sent. Add more here if you like."
        await self.app.push_screen(Prompt("Reject", hint, self.board.drafts.get(subject, ""), "reject"), send)

    def action_approve(self) -> None:
        if self._busy or not self._evidence:
            return
        if not self._armed:
            self._arm_later()
        elif self._comments and not self._warned:
            self._warned = True
            self._arm_later()
            unsent = count(len(self._comments), "unsent comment")
            self._say(f"! You have {unsent}. Press n to reject with them, or y again to drop them.", BAD)
        else:
            self._decide(self._evidence, None)

    def _decide(self, evidence: Evidence, reason: str | None) -> None:
        """Approve, or with a `reason` reject."""
        self._busy = True
        self._say("Approving…" if reason is None else "Rejecting…", FAINT)
        # The application's worker, so that the outcome is told even if this screen is closed meanwhile.
        self.app.run_worker(self._send(self._need, self._subject, evidence, reason))

    async def _send(self, need: Need, subject: tuple[Path, str], evidence: Evidence, reason: str | None) -> None:
        board = self.board
        outcome = await in_thread(partial(_answer, need.root, evidence, reason))
        board.read_again(need.root)
        if outcome.ok:
            board.comments.pop(subject, None)
            board.drafts.pop(subject, None)
            outcome = Outcome(True, f"{'Approved' if reason is None else 'Rejected'} {need.project}/{subject[1]}.")
        if not self.is_attached:
            board.tell(outcome)
        elif not outcome.ok:
            self._say(f"✗ {outcome.text}", BAD)
            self._open(need)
        else:
            self._say(f"✓ {outcome.text}", GOOD)
            if not self._go_on():
                board.tell(outcome)


def _answer(root: Path, evidence: Evidence, reason: str | None) -> Outcome:
    return answer_shown(root, evidence.case.id, as_shown(evidence.case), "yes" if reason is None else f"no: {reason}")
