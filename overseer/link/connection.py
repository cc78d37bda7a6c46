"""The lab's end of the stream to one host: connecting with back-off, checking what arrives, and passing it on."""

import asyncio
import logging
import os
import random
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from lab.errors import OverseerError, describe
from lab.hosts import dialing, protocol
from lab.hosts.protocol import MAX_LINE, PING_SECONDS, SILENCE_SECONDS, VERSION, Malformed, as_text, decode, encode
from lab.settings.sections import Host
from lab.system.backoff import doubling
from lab.system.files import MIB, read_record, write_record
from observe.mirrors import mirror
from observe.mirrors.mirror import Mirror

_log = logging.getLogger(__name__)

_HELLO_SECONDS = 30
_MOST_SKIPPED = 64 * 1024
_MOST_KEPT = 32 * MIB
_RETRIES = doubling(1, 60)
_STABLE_SECONDS = 30


def back_off(failures: int) -> float:
    """Seconds before the next attempt: none after a sound link is lost, then 1, 2, 4 and so on, up to a minute."""
    return _RETRIES.after(failures) if failures else 0


async def wait_for(event: asyncio.Event, seconds: float | None) -> None:
    """Wait until the event is set, or the time is up."""
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)


class Link:
    def __init__(
        self, lab: Path, name: str, heard: Callable[["Link", protocol.Message], None], changed: Callable[[], None]
    ):
        """`heard` gets each message that is not about the link itself. `changed` is called once the mirror is saved."""
        self.name = name
        self.host: Host | OverseerError = OverseerError("its settings have not been read")
        self.setup: protocol.Setup | None = None
        self.askers: dict[str, Callable[[protocol.Reply], None]] = {}
        self.owed_since: float | None = None
        """When the oldest line was sent that has had no line after it."""
        self.was_tried = False
        self.settled = asyncio.Event()
        """Set, and then replaced, when an attempt to connect comes to an end, either way."""
        self.connection = 0
        self._file, self._heard, self._changed = mirror.mirror_file(lab, name), heard, changed
        self._projects: dict[str, Any] = {}
        self._sizes: dict[str, int] = {}
        self._last_sent: dict[type, protocol.Message] = {}
        self._process: asyncio.subprocess.Process | None = None
        self._greeted, self._heard_at, self._why_dropped = False, 0.0, ""
        self._retry = asyncio.Event()
        since = None
        with suppress(OverseerError, OSError, KeyError):  # An outage from under an earlier keeper is the same one.
            earlier = read_record(self._file) or {}
            self._projects = earlier["projects"]
            since = earlier["since"] if earlier["state"] != "up" else None
        self.state = Mirror(since=since or time.time(), keeper=os.getpid())

    @property
    def up(self) -> bool:
        return self.state.state == "up"

    def configure(self, host: Host | OverseerError, setup: protocol.Setup) -> None:
        if str(host) != str(self.host):
            self.host = host
            self.drop("its settings changed")
            self.retry_now()
        if setup != self.setup:
            self.setup = setup
            self.send(setup)

    def retry_now(self) -> None:
        self._retry.set()

    def send(self, message: protocol.Message) -> None:
        if self._greeted and self._process and self._process.stdin and not self._process.stdin.is_closing():
            self._process.stdin.write(encode(message))

    def send_if_new(self, message: protocol.Message) -> None:
        """Send a message that replaces the last of its type, unless the host has just that already."""
        if self.up and self._last_sent.get(type(message)) != message:
            self._last_sent[type(message)] = message
            self.send(message)

    def ping(self) -> None:
        self.send(protocol.Ping())
        self.owed_since = self.owed_since or time.time()

    def tick(self, now: float) -> None:
        """The wall clock is used so that a link from before a sleep is doubted at once."""
        if not self.up:
            return
        if self.owed_since and now - self.owed_since > SILENCE_SECONDS:
            self.drop(f"it has not answered for {SILENCE_SECONDS} s")
        elif not self.owed_since and abs(now - self._heard_at) >= PING_SECONDS:
            self.ping()

    def drop(self, why: str) -> None:
        if self._process:
            self._why_dropped = self._why_dropped or why
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            if self._process.stdout:  # Something that it started may still hold the pipe.
                self._process.stdout.set_exception(ConnectionAbortedError())

    async def run(self) -> None:
        failures = 0
        self._save()
        while True:
            self._retry.clear()
            try:
                await self._connect()
            except OverseerError as error:
                cause, remedy = error.cause, error.remedy
            except OSError as error:
                cause, remedy = describe(error), "Correct the host's settings"
            except Exception as error:
                _log.exception("The link to %s failed unexpectedly", self.name)
                cause, remedy = f"unexpected {type(error).__name__}", "See hosts.log in the lab's state folder"
            was_up, now = self.up, time.time()
            stable = was_up and now - (self.state.since or 0) > _STABLE_SECONDS
            failures = 0 if stable else failures + 1
            if cause != self.state.cause:
                _log.warning("The link to %s is down: %s", self.name, cause)
            since = now if was_up else self.state.since
            state: Any = "connecting" if was_up else "down"
            self.state = replace(self.state, state=state, cause=cause, remedy=remedy, since=since)
            self._save()
            for name, tell in list(self.askers.items()):
                tell(protocol.Failed(name, mirror.why_down(self.name, self.state), down=True, sent=True))
            self._settle()
            await wait_for(self._retry, back_off(failures) * random.uniform(0.8, 1))

    def _settle(self) -> None:
        self.settled.set()
        self.settled, self.was_tried = asyncio.Event(), True

    async def _connect(self) -> None:
        """Hold one connection, and raise the reason for its end."""
        host = self.host
        if isinstance(host, OverseerError):
            raise OverseerError(host.cause, host.remedy)
        argv, env = await asyncio.to_thread(dialing.dial, host, "hosts", "serve")
        pipe = asyncio.subprocess.PIPE
        self._process = process = await asyncio.create_subprocess_exec(
            *argv, env=env, stdin=pipe, stdout=pipe, stderr=pipe, limit=MAX_LINE, start_new_session=True
        )
        assert process.stdin and process.stdout and process.stderr
        self._why_dropped, self.owed_since, self.connection = "", None, self.connection + 1
        self._last_sent.clear()
        errors = bytearray()
        reading = asyncio.create_task(_keep_end(process.stderr, errors))
        try:
            with suppress(EOFError, ConnectionError):
                await self._converse(process.stdout)
            if self._why_dropped:
                raise OverseerError(self._why_dropped)
            await asyncio.wait([reading, asyncio.create_task(process.wait())], timeout=2)
            if self.up:
                raise OverseerError("the connection was lost")
            raise dialing.explain(host, process.returncode, errors.decode(errors="replace"))
        finally:
            self.drop("")
            self._process, self._greeted = None, False
            reading.cancel()
            if not process.stdin.is_closing():
                process.stdin.transport.abort()

    async def _converse(self, lines: asyncio.StreamReader) -> None:
        try:
            async with asyncio.timeout(_HELLO_SECONDS):
                hello = await _hello(lines)
                if hello.protocol != VERSION:
                    raise dialing.mismatch(hello)
                assert self.setup
                self._greeted, self.state = True, replace(self.state, installed=as_text(hello.version))
                self.send(self.setup)
                while not self.up:
                    self._take(await _line(lines))
        except TimeoutError:
            raise OverseerError(f"it did not answer within {_HELLO_SECONDS} s") from None
        self._settle()
        while True:
            self._take(await _line(lines))
            await asyncio.sleep(0)  # A host that sends without pause must not starve the others.

    def _take(self, line: bytes) -> None:
        message = decode(line)
        self._heard_at, self.owed_since = time.time(), None
        if isinstance(message, protocol.Projects):
            self._update(message, len(line))
        elif isinstance(message, protocol.Failed) and not self.up:
            raise OverseerError(as_text(message.message))
        elif isinstance(message, protocol.Reply):
            if message.id in self.askers:
                self.askers[message.id](message)
        elif not isinstance(message, protocol.Ping):
            self._heard(self, message)

    def _update(self, message: protocol.Projects, size: int) -> None:
        assert self.setup
        try:
            changed = {name: as_text(each) for name, each in message.changed.items() if name in self.setup.projects}
        except RecursionError:
            raise Malformed("it sent data that is nested too deeply") from None
        for name, each in changed.items():
            mirror.check(each)
            self._sizes[name] = size // len(changed)
        if sum(self._sizes.get(name, 0) for name in self.setup.projects) > _MOST_KEPT:
            raise Malformed(f"its projects' statuses are larger than {_MOST_KEPT // MIB} MiB")
        earlier = self._projects if self.up else {}
        self._projects = {name: each for name, each in (earlier | changed).items() if name in self.setup.projects}
        if not self.up:
            _log.info("The link to %s is up", self.name)
            satellite = as_text(message.lab[:4096])
            self.state = replace(self.state, state="up", cause="", remedy="", since=time.time(), satellite=satellite)
        self._save()

    def _save(self) -> None:
        try:
            self._file.parent.mkdir(exist_ok=True)
            write_record(self._file, vars(self.state) | {"projects": self._projects})
        except OSError:  # As on a full disk. With no mirror its projects are unknown; with an old one they would lie.
            self._file.unlink(missing_ok=True)
        self._changed()


async def _line(lines: asyncio.StreamReader) -> bytes:
    try:
        return await lines.readuntil()
    except asyncio.LimitOverrunError:
        raise Malformed(f"it sent a line longer than {MAX_LINE // MIB} MiB") from None


async def _hello(lines: asyncio.StreamReader) -> protocol.Hello:
    skipped = 0
    while skipped <= _MOST_SKIPPED:
        line = await _line(lines)
        with suppress(Malformed):
            message = decode(line)
            if isinstance(message, protocol.Hello):
                return message
        skipped += len(line)
    raise Malformed("it prints much, but nothing that Overseer would", "Check the host's command and start-up files")


async def _keep_end(stream: asyncio.StreamReader, kept: bytearray) -> None:
    while more := await stream.read(4096):
        kept[:] = (kept + more)[-4096:]
