"""Following ntfy's reply topic while any button can be used. A child acts on what is heard."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import anyio

from lab.errors import OverseerError
from lab.settings import load_settings
from lab.system.backoff import doubling
from observe.faults import fault_of
from observe.threads import in_thread
from observe.watch.trigger import start_cancellable
from overseer.daemon.children import run_child
from overseer.daemon.delivering import REPORTED_AFTER, RETRIES
from overseer.daemon.duties import Duties, Duty, note
from overseer.notify import outbox
from overseer.notify.ntfy import Event, NtfyChannel

_RECONNECTS = doubling(1, 60)
_STABLE_SECONDS = 5
_ATTEMPTS = 4
_CHILD_SECONDS = 120


class Listener(Duty):
    cares_about = ("needs", "offers", "settings")

    def __init__(self, duties: Duties) -> None:
        super().__init__(duties)
        self._offers: dict[str, Path] = {}
        """The root of each button that can be used, by the hash of its value."""
        self._channel: NtfyChannel | None = None
        self._following: tuple[object, anyio.CancelScope] | None = None
        self._answering = anyio.Lock()

    async def step(self) -> float:
        await in_thread(self._read, list(self.loops))
        channel = self._channel if self._offers else None
        wanted = channel and (channel.settings.config.notify, frozenset(self._offers.values()))
        if self._following and self._following[0] != wanted:
            async with self._answering:
                self._following[1].cancel()
            self._following = None
        if not channel:
            self.report("stream", "")
        elif not self._following:
            self._following = wanted, start_cancellable(self.group, self._follow, channel)
        self.unfinished = bool(channel)
        return math.inf

    def _read(self, roots: Sequence[Path]) -> None:
        with suppress(OverseerError, OSError):  # The last good settings stay.
            user = load_settings(Path.home().resolve())
            config = user.config.notify.ntfy
            self._channel = NtfyChannel(user, config) if config and config.has_buttons else None
        offers: dict[str, Path] = {}
        for root in roots:
            with suppress(OverseerError, OSError):  # The root's own loop reports it.
                offers |= {each: root for entry in outbox.load(root).entries.values() for each in entry.offers}
        self._offers = offers

    async def _follow(self, channel: NtfyChannel) -> None:
        """Follow the reply topic from the oldest message kept, so that none is missed while the link is down."""
        since, failures = "all", 0
        while True:
            opened_at, failure = math.inf, "The server closes the stream."
            try:
                async with channel.replies(since) as events:
                    async for event in events:
                        if event.event == "message":
                            await self._heard(event)
                            since = event.id if event.id.isalnum() else since
                        elif event.event == "open":
                            opened_at = time.monotonic()
                            self.report("stream", "")
            except Exception as error:
                failure = fault_of(error).error
            failures = 1 if time.monotonic() - opened_at > _STABLE_SECONDS else failures + 1
            if failures == REPORTED_AFTER:
                await note(self.home, f"Replies by phone cannot be heard: {failure}")
            if failures >= REPORTED_AFTER:
                self.report("stream", f"Replies by phone cannot be heard: {failure}")
            await anyio.sleep(_RECONNECTS.after(failures))

    async def _heard(self, event: Event) -> None:
        """Act on a reply if it is the value of a usable button. Another lab may share the topic."""
        value = event.message.strip()
        hashed = outbox.hash_of(value)
        if hashed not in self._offers and (self.trigger.is_set() or self.stepping):
            await in_thread(self._read, list(self.loops))  # It may have been offered just now.
        root = self._offers.get(hashed)
        if not root:
            return
        async with self._answering:
            for attempt in range(1, _ATTEMPTS + 1):
                done, message = await _pass_on(root, value)
                if done or attempt == _ATTEMPTS:
                    break
                await anyio.sleep(RETRIES.after(attempt))
            if not done:
                message = f"A reply by phone could not be recorded: {message}"
            self.report("reply", "" if done else message)
            await note(root, message)
        self.look_for_needs(root)


async def _pass_on(root: Path, value: str) -> tuple[bool, str]:
    """Whether the reply has been dealt with, and what happened."""
    with anyio.move_on_after(_CHILD_SECONDS):
        return await run_child(root, "reply", secret=value)
    return False, f"It was not dealt with in {_CHILD_SECONDS} s."
