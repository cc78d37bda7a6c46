"""Sending the outboxes' notices to ntfy and Apprise, with back-off, and letting held ones go when quiet hours end."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

from lab.errors import OverseerError
from lab.settings import Settings, load_settings
from lab.system.backoff import doubling
from lab.text import count
from observe.faults import fault_of
from observe.status.reading import place_of
from observe.threads import in_thread
from overseer.daemon.duties import Duties, Duty, note
from overseer.notify import channels, outbox, quiet
from overseer.notify.channel import Channel, Message, Unsendable
from overseer.notify.local import settings_for
from overseer.notify.notice import LABELS, Button
from overseer.notify.ntfy import NtfyChannel
from overseer.notify.outbox import Entry

RETRIES = doubling(2, 600)
REPORTED_AFTER = 5
"""Failures in a row, after which the channel's error is itself a need."""
MINUTE = 60.0
_STAY_SECONDS = 24 * 3600
_SENT_SINGLY = 5
_LINES_IN_A_SUMMARY = 15


@dataclass(frozen=True)
class _Item:
    root: Path
    entry: Entry
    quiet: bool
    """Quiet hours hold it now."""


@dataclass
class _Outage:
    failures: int = 0
    until: float = 0
    """The monotonic time of the next try."""


class Deliverer(Duty):
    cares_about = ("needs",)

    def __init__(self, duties: Duties) -> None:
        super().__init__(duties)
        self._current: set[Path] = set()
        """The roots whose outbox this process has brought up to date. Another may list needs that are long over."""
        self._user: Settings | None = None
        self._outages: dict[str, _Outage] = {}
        for loop in self.loops.values():
            loop.look_for_needs()

    def changed(self, root: Path, what: str) -> None:
        if what == "needs":
            self._current.add(root)
        super().changed(root, what)

    async def step(self) -> float:
        roots = self._current & self.loops.keys()
        items = await in_thread(self._read, roots)
        for root in {item.root for item in items if item.entry.state == "held" and not item.quiet}:
            self.look_for_needs(root)
        usable = await in_thread(channels.configured, self._user) if items and self._user else []
        unsent = {channel.id: [item for item in items if _is_unsent(item.entry, channel)] for channel in usable}
        due = {name: [item for item in waiting if not item.quiet] for name, waiting in unsent.items()}
        for channel_id in [name for name in self._outages if not due.get(name)]:
            del self._outages[channel_id]
            self.report(channel_id, "")
        async with anyio.create_task_group() as group:
            for channel in usable:
                if due[channel.id] and self._outages.get(channel.id, _Outage()).until <= time.monotonic():
                    group.start_soon(self._deliver, channel, due[channel.id])
        await self._clear([item for item in items if item.entry.state == "over"], usable)

        held = unsent != due or any(item.entry.state == "held" for item in items)
        oldest_kept = time.time() - _STAY_SECONDS
        retrying = any(item.entry.since > oldest_kept for name in self._outages for item in due[name])
        awaited = any(root not in roots and not loop.errors for root, loop in self.loops.items())
        self.unfinished = held or retrying or awaited
        waits = [outage.until - time.monotonic() for outage in self._outages.values()]
        # Quiet hours end on the minute. Looking each minute also allows for sleep and a changed time zone.
        return min([*waits, MINUTE - time.time() % MINUTE + 0.1 if self.unfinished else math.inf])

    def _read(self, roots: set[Path]) -> list[_Item]:
        with suppress(OverseerError, OSError):  # The last good settings stay.
            user = load_settings(Path.home().resolve())
            if self._user and self._user.config.notify != user.config.notify:
                for outage in self._outages.values():
                    outage.until = 0
            self._user = user
        items = []
        for root in roots:
            with suppress(OverseerError, OSError):  # The root's own loop reports it, and the others go on.
                entries = outbox.load(root).entries.values()
                if entries:
                    settings = settings_for(place_of(root))
                    items += [_Item(root, each, _is_quiet(settings, each)) for each in entries]
        return sorted(items, key=lambda item: item.entry.since)

    async def _deliver(self, channel: Channel, items: Sequence[_Item]) -> None:
        plain = [item for item in items if not _buttons(item.entry, channel)]
        together = plain if len(plain) > _SENT_SINGLY else []
        singly = [[item] for item in items if not together or _buttons(item.entry, channel)]
        try:
            for batch in filter(None, [together, *singly]):
                await self._send(channel, batch)
        except Exception as error:
            outage = self._outages.setdefault(channel.id, _Outage())
            outage.failures += 1
            outage.until = time.monotonic() + RETRIES.after(outage.failures)
            failure = f"{_failure_prefix(channel)} {fault_of(error).error}"
            if outage.failures == 1:
                await note(self.home, f"{failure} They are tried again.")
            if outage.failures == REPORTED_AFTER:
                self.report(channel.id, failure)
        else:
            if self._outages.pop(channel.id, None):
                await note(self.home, f"Notices reach {channel.name} again.")
            self.report(channel.id, "")

    async def _send(self, channel: Channel, batch: Sequence[_Item]) -> None:
        """Send one message. Its buttons are saved before and the delivery after, so a kill at worst repeats it."""
        first, notice = batch[0], batch[0].entry.notice
        values: dict[str, Button] = {}
        if _buttons(first.entry, channel):
            values = await in_thread(_offer, first)
            if not values:
                return
            self.duties.tell(first.root, "offers")
        if len(batch) > 1:
            message = _summary(batch)
        else:
            title, body = (
                (f"Overseer, {notice.headline}", notice.text) if notice.text else ("Overseer", notice.headline)
            )
            message = Message(title, body, notice.key, {LABELS[each.choice]: value for value, each in values.items()})
        try:
            await channel.send(message)
        except Unsendable as error:
            if message.body == notice.headline or len(batch) > 1:
                raise
            # Most likely too long for this server. Without its text, no button may vouch for that text.
            await note(first.root, f"A notice goes to {channel.name} without its text and buttons: {error}")
            await channel.send(Message("Overseer", notice.headline, notice.key))
        for item in batch:
            await in_thread(_mark_sent, item, channel)

    async def _clear(self, items: Sequence[_Item], usable: Sequence[Channel]) -> None:
        """Take buttons that are of no more use off the phone. It is tried once, since a tap on one does nothing."""
        for item in items:
            for channel in usable:
                if isinstance(channel, NtfyChannel) and channel.id in item.entry.sent:
                    with suppress(OverseerError), anyio.move_on_after(2):
                        await channel.clear(item.entry.notice.key)
            await in_thread(_forget, item)


def _is_quiet(settings: Settings, entry: Entry) -> bool:
    if settings.stand_in:  # The user's file is broken, so what was held stays held.
        return entry.state == "held"
    return quiet.holds(settings.config.notify.quiet_hours, entry.notice.kind, time.time())


def _buttons(entry: Entry, channel: Channel) -> tuple[Button, ...]:
    return entry.notice.buttons if channel.has_buttons else ()


def _failure_prefix(channel: Channel) -> str:
    return f"Notices do not reach {channel.name}:"


def _is_unsent(entry: Entry, channel: Channel) -> bool:
    """Whether to send a notice: once, and again if its buttons change. No channel is told of its own outage."""
    if entry.state != "open" or entry.notice.subject.startswith(_failure_prefix(channel)):
        return False
    return entry.sent.get(channel.id) != _buttons(entry, channel)


def _summary(items: Sequence[_Item]) -> Message:
    """Join a burst of notices into one message, as when tmux dies with fifty overseers in it."""
    lines = [item.entry.notice.headline for item in items[:_LINES_IN_A_SUMMARY]]
    lines += [f"and {len(items) - len(lines)} more"] if len(items) > len(lines) else []
    return Message(f"Overseer: {count(len(items), 'need')}", "\n".join(lines))


def _offer(item: _Item) -> dict[str, Button]:
    """Save and return new button values, or none if the need has ended or changed since it was read."""
    with outbox.editing(item.root) as box:
        entry = box.entries.get(item.entry.notice.key)
        return entry.offer() if entry and entry.state == "open" and entry.notice == item.entry.notice else {}


def _mark_sent(item: _Item, channel: Channel) -> None:
    with outbox.editing(item.root) as box:
        entry = box.entries.get(item.entry.notice.key)
        if entry and entry.since == item.entry.since:
            entry.sent[channel.id] = _buttons(item.entry, channel)


def _forget(item: _Item) -> None:
    with outbox.editing(item.root) as box:
        entry = box.entries.get(item.entry.notice.key)
        if entry and entry.state == "over":
            del box.entries[entry.notice.key]
