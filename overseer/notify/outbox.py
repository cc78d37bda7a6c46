"""A root's notices: which channel has had each, and the buttons that can still be used.

Only the hash of a button's value is stored, so that reading this file is no way to answer.
"""

import hashlib
import secrets
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from lab.errors import OverseerError
from lab.system.files import locked, read_record, write_record
from observe.ledger.records import make_eyes_dir, outbox_file
from overseer.notify.notice import Button, Notice

_MAX_OFFERS = 30


class Entry(BaseModel):
    notice: Notice
    since: float
    state: Literal["open", "held", "unseen", "over"] = "open"
    """`held` by quiet hours; `unseen` while its file cannot be read; `over` until it is cleared from the phone."""
    sent: dict[str, tuple[Button, ...]] = Field(default_factory=dict)
    """For each channel that has had it, the buttons that it had there."""
    offers: dict[str, Button] = Field(default_factory=dict)
    """The buttons that may be on a phone, by the hash of their value."""

    def offer(self) -> dict[str, Button]:
        """Make a new one-use value for each button. Earlier ones stay good: a send that timed out may have arrived."""
        values = {secrets.token_urlsafe(24): button for button in self.notice.buttons}
        offers = self.offers | {hash_of(value): button for value, button in values.items()}
        self.offers = dict(list(offers.items())[-_MAX_OFFERS:])
        return values


class Outbox(BaseModel):
    entries: dict[str, Entry] = Field(default_factory=dict)
    """By the key of the need."""

    def offered(self, value: str) -> tuple[Entry, Button] | None:
        hashed = hash_of(value)
        return next(((entry, entry.offers[hashed]) for entry in self.entries.values() if hashed in entry.offers), None)


def hash_of(value: str) -> str:
    return hashlib.sha256(value.encode(errors="replace")).hexdigest()


def load(root: Path) -> Outbox:
    path = outbox_file(root)
    try:
        return Outbox.model_validate(read_record(path) or {})
    except ValidationError:
        raise OverseerError("this record is damaged", "Delete it and try again", path=path) from None


@contextmanager
def editing(root: Path) -> Iterator[Outbox]:
    """Lock and yield the outbox, and save its changes unless the block raises."""
    with locked(make_eyes_dir(root) / "notices.lock"):
        outbox = load(root)
        before = outbox.model_dump(mode="json")
        yield outbox
        after = outbox.model_dump(mode="json")
        if after != before:
            write_record(outbox_file(root), after, durable=True)


def update(root: Path, notices: Iterable[Notice], held: Collection[str], may_be_hidden: Callable[[str], bool]) -> None:
    """Make the outbox match the needs that there are now."""
    current = {notice.key: notice for notice in notices}
    with editing(root) as outbox:
        for key, entry in list(outbox.entries.items()):
            if key in current or entry.state == "over":
                continue
            if may_be_hidden(key):
                entry.state = "unseen"
            elif entry.offers:
                entry.state, entry.offers = "over", {}
            else:
                del outbox.entries[key]
        for key, notice in current.items():
            if key not in outbox.entries or outbox.entries[key].state == "over":
                outbox.entries[key] = Entry(notice=notice, since=time.time())
            entry = outbox.entries[key]
            entry.notice, entry.state = notice, "held" if key in held else "open"
