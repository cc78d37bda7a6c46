"""The host's end of a link. It pushes what changes, answers requests, and ends with its input or after a silence."""

import asyncio
import os
import signal
import sys
import threading
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import anyio
from anyio.abc import TaskGroup

from lab import logs
from lab.capacity import loads
from lab.capacity.own_load import own_load
from lab.errors import OverseerError, describe
from lab.hosts import calls, dialing, protocol
from lab.hosts.client import end_holder, holder_file, listening
from lab.hosts.protocol import MAX_LINE, VERSION, Malformed, checked, decode, encode
from lab.remote_roots import hosts_dir
from lab.system.files import allow_open_files, locked
from lab.tasks import siblings
from lab.topology import MAX_PROJECTS, find_project
from observe.model import LabStatus, ProjectStatus
from observe.status.feed import Feed
from observe.status.latest import Latest
from observe.status.reading import read_status
from observe.threads import in_thread
from observe.watch.trigger import Trigger, start_cancellable
from overseer.hosts import receipts, satellite
from overseer.hosts.receipts import Receipt

SILENCE_SECONDS = 30
_LOAD_SECONDS = 10
_NO_REQUEST = "0" * 16


def serve() -> None:
    allow_open_files(8 * MAX_PROJECTS)
    output = _Output()
    output.lines.put(b"\n")  # What a start-up file printed may lack its last newline.
    output.send(protocol.Hello(VERSION, dialing.our_version()))
    try:
        anyio.run(_serve, output)
    except (OverseerError, OSError) as error:
        output.send(protocol.Failed(_NO_REQUEST, describe(error)))
    except ExceptionGroup as failed:  # Any task's failure ends it: a server that pushes no more must not seem well.
        cause = failed.exceptions[0]
        expected = isinstance(cause, OverseerError | OSError)
        print(cause if expected else logs.report_bug(cause, "the link")[0], file=sys.stderr, flush=True)
        os._exit(1)
    output.finish()
    os._exit(0)  # Python would wait for the thread that reads standard input.


class _Output:
    """Standard output, written by a thread, so that a frozen link holds up nothing else."""

    def __init__(self) -> None:
        self.lines: SimpleQueue[bytes] = SimpleQueue()
        self._file = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # Nothing else may write to the stream.
        self._thread = threading.Thread(target=self._write, daemon=True)
        self._thread.start()

    def send(self, message: protocol.Message) -> None:
        self.lines.put(encode(message))

    def finish(self) -> None:
        self.lines.put(b"")
        self._thread.join(1)

    def _write(self) -> None:
        with suppress(OSError):
            while line := self.lines.get():
                self._file.write(line)
                self._file.flush()


async def _receive() -> protocol.Message | None:
    """Return the lab's next message, or None at the end of the input or after a silence."""
    line = b""
    with suppress(OSError), anyio.move_on_after(SILENCE_SECONDS):
        line = await anyio.to_thread.run_sync(sys.stdin.buffer.readline, MAX_LINE + 1, abandon_on_cancel=True)
    return decode(line) if line.endswith(b"\n") else None


async def _serve(output: _Output) -> None:
    setup = await _receive()
    if not isinstance(setup, protocol.Setup):
        return
    if setup.protocol != VERSION:
        raise OverseerError(f"the lab speaks protocol {setup.protocol}, and the host {VERSION}", "Upgrade the older")
    lab = satellite.set_up(setup)
    logs.log_to_file(lab, "hosts")
    receipts.forget_old(lab)
    with ExitStack() as holding:
        with locked(hosts_dir(lab) / "starting.lock"):
            end_holder(lab)  # The server of a link that froze. A request that is still on its way to it must not run.
            socket = holding.enter_context(listening(lab))
        async with anyio.create_task_group() as group:
            server = _Server(lab, setup, output, group)
            await asyncio.start_unix_server(server.ask_lab, sock=socket, limit=MAX_LINE)  # Its writes never wait.
            while message := await _receive():
                server.take(message)
            group.cancel_scope.cancel()


class _Server:
    def __init__(self, lab: Path, setup: protocol.Setup, output: _Output, group: TaskGroup) -> None:
        self._lab, self._setup, self._send, self._group = lab, setup, output.send, group
        self._shared, self._sharing = protocol.Shared(), anyio.Lock()
        self._latest, self._news = Latest(()), Trigger()
        self._feed = Feed(lab, self._latest, self._news.set)
        self._seen: dict[str, ProjectStatus] = {}
        self._pushed: dict[str, Any] | None = None
        self._load: protocol.Load | None = None
        self._counting = anyio.Lock()
        self._runs: dict[str, tuple[Receipt, anyio.CancelScope]] = {}
        self._askers: dict[str, asyncio.StreamWriter] = {}
        for work in (self._await_signal, self._feed.run, self._follow_feed, self._beat):
            group.start_soon(work)

    async def _await_signal(self) -> None:
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGHUP) as signals:
            await anext(signals)
            self._group.cancel_scope.cancel()

    def take(self, message: protocol.Message) -> None:
        match message:
            case protocol.Ping():
                self._send(message)
            case protocol.Setup():
                self._set_up(message)
            case protocol.Shared():
                self._group.start_soon(self._learn, message)
            case protocol.Load():
                with suppress(OSError):
                    loads.save_load(self._lab, "lab", message)
            case protocol.Call():
                self._group.start_soon(self._call, message)
            case protocol.Run():
                self._close(message.id, received=False)
                receipt = Receipt(self._lab, message, self._send)
                self._runs[message.id] = receipt, start_cancellable(self._group, self._run, message, receipt)
            case protocol.Answer() if message.id in self._runs:
                self._group.start_soon(self._runs[message.id][0].tell, message)
            case protocol.Interrupt() if message.id in self._runs:
                self._runs[message.id][0].interrupt()
            case protocol.Close():
                self._close(message.id, message.received)
            case protocol.Result() | protocol.Failed() if message.id in self._askers:
                self._askers[message.id].write(encode(message))

    def _close(self, request: str, received: bool) -> None:
        if request in self._runs:
            receipt, following = self._runs.pop(request)
            following.cancel()
            receipt.close(received)

    def _set_up(self, setup: protocol.Setup) -> None:
        before, self._setup = self._setup, setup
        self._group.start_soon(self._share)
        if replace(before, plans=setup.plans, wanted=setup.wanted) != setup:
            satellite.set_up(setup)
            self._pushed = self._pushed and {
                name: each for name, each in self._pushed.items() if name in setup.projects
            }
            self._feed.read_again()

    async def _learn(self, shared: protocol.Shared) -> None:
        async with self._sharing:
            await in_thread(siblings.learn, self._lab, checked(siblings.Siblings, shared.tasks))

    async def _share(self) -> None:
        async with self._sharing:
            before, self._shared = self._shared, await in_thread(satellite.shared, self._lab, self._setup)
            if self._shared != before:
                news = {name: each for name, each in self._shared.reports.items() if each != before.reports.get(name)}
                self._send(replace(self._shared, reports=news))

    async def _call(self, call: protocol.Call) -> None:
        try:
            value = await in_thread(calls.answer, self._lab, call.function, call.arguments)
            self._send(protocol.Result(call.id, value))
        except (OverseerError, OSError) as error:
            self._send(protocol.Failed(call.id, describe(error)))
        except Exception as error:
            self._send(protocol.Failed(call.id, logs.report_bug(error, call.function)[0]))

    async def _run(self, run: protocol.Run, receipt: Receipt) -> None:
        try:
            end = await receipt.follow(await in_thread(self._folder, run.folder))
        except (OverseerError, OSError) as error:
            self._send(protocol.Failed(run.id, describe(error)))
            return
        if run.argv[0] == "start":  # The lab notes the new sessions as known to its agent.
            status = await in_thread(read_status, self._lab, quick=True)
            await self._push(status, list(status.projects))
        await self._push_load()  # First, so that the lab's next command counts what this one launched.
        await self._share()
        self._send(end)

    def _folder(self, name: str | None) -> Path:
        if name is None:
            return self._lab
        if name.startswith(("/", "~")):
            return Path(name).expanduser()
        project = find_project(self._lab, name)
        if project.problem or not project.root:
            raise OverseerError(str(project.problem))
        return project.root

    async def _follow_feed(self) -> None:
        while True:
            await self._news.wait()
            status = self._latest.status
            if self._latest.error or not status:
                raise OverseerError(self._latest.error)
            changed = [each for each in status.projects if each is not self._seen.get(each.id)]
            self._seen = {each.id: each for each in status.projects}
            await self._share()
            await self._push(status, changed)
            await self._push_load()

    async def _push(self, status: LabStatus, projects: list[ProjectStatus]) -> None:
        found = await in_thread(lambda: {each.id: satellite.pushed(status, each) for each in projects})
        changed = {name: each for name, each in found.items() if each != (self._pushed or {}).get(name)}
        if changed or self._pushed is None:
            self._pushed = (self._pushed or {}) | changed
            self._send(protocol.Projects(str(self._lab), changed))

    async def _push_load(self) -> None:
        async with self._counting:
            with suppress(OverseerError, OSError):
                if self._pushed is not None and await in_thread(loads.has_limits, self._lab):
                    load = await in_thread(own_load, self._lab)
                    if load != self._load:
                        self._load = load
                        self._send(load)

    async def _beat(self) -> None:
        while True:
            await anyio.sleep(_LOAD_SECONDS)
            os.utime(holder_file(self._lab))
            await self._push_load()  # Spending changes no status.
            await self._share()

    async def ask_lab(self, lines: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        """Pass on the request of a command on this host: for the capacity lock, or about a task elsewhere."""
        with suppress(EOFError, ConnectionError, Malformed):
            await lines.readuntil()
            request = decode(await lines.readuntil())
            assert isinstance(request, protocol.Reserve | protocol.Call)
            self._askers[request.id] = client
            self._send(request)
            try:
                await lines.read()
            finally:
                del self._askers[request.id]
                if isinstance(request, protocol.Reserve):
                    await self._push_load()
                    self._send(protocol.Close(request.id))
        client.close()
