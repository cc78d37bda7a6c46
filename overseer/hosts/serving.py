"""The host's end of a link. It pushes what changes, answers requests, and ends with its input or after a silence."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from lab import logs
from lab.capacity import loads
from lab.capacity.own_load import own_load
from lab.errors import OverseerError, describe
from lab.hosts import calls, dialing
from lab.hosts.client import end_holder, holder_file, listening
from lab.hosts.protocol import (
    MAX_LINE,
    VERSION,
    Answer,
    Call,
    Close,
    Failed,
    Hello,
    Interrupt,
    Load,
    Malformed,
    Message,
    Ping,
    Pong,
    Projects,
    Reserve,
    Result,
    Run,
    Setup,
    Shared,
    checked,
    decode,
    encode,
)
from lab.remote_roots import hosts_dir
from lab.system.files import allow_open_files, locked
from lab.tasks import siblings
from lab.topology import MAX_PROJECTS, find_project
from observe.model import LabStatus, ProjectStatus
from observe.status.feed import Feed
from observe.status.latest import Latest
from observe.status.reading import read_status
from observe.threads import in_thread
from overseer.hosts import receipts, satellite
from overseer.hosts.receipts import Receipt

SILENCE_SECONDS = 30
_LOAD_SECONDS = 10
_NO_REQUEST = "0" * 16


def serve() -> None:
    allow_open_files(8 * MAX_PROJECTS)
    output = _Output()
    output.lines.put(b"\n")  # What a start-up file printed may lack its last newline.
    output.send(Hello(VERSION, dialing.our_version()))
    try:
        asyncio.run(_serve(output))
    except (OverseerError, OSError) as error:
        output.send(Failed(_NO_REQUEST, describe(error)))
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

    def send(self, message: Message) -> None:
        self.lines.put(encode(message))

    def finish(self) -> None:
        self.lines.put(b"")
        self._thread.join(1)

    def _write(self) -> None:
        with suppress(OSError):
            while line := self.lines.get():
                self._file.write(line)
                self._file.flush()


def _read_input(loop: asyncio.AbstractEventLoop, lines: asyncio.Queue[bytes]) -> None:
    with suppress(OSError, RuntimeError):
        while (line := sys.stdin.buffer.readline(MAX_LINE + 1)).endswith(b"\n"):
            loop.call_soon_threadsafe(lines.put_nowait, line)
    with suppress(RuntimeError):
        loop.call_soon_threadsafe(lines.put_nowait, b"")


async def _serve(output: _Output) -> None:
    lines, loop = asyncio.Queue[bytes](), asyncio.get_running_loop()
    threading.Thread(target=_read_input, args=[loop, lines], daemon=True).start()
    for number in (signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, lines.put_nowait, b"")

    async def receive() -> Message | None:
        with suppress(TimeoutError):
            line = await asyncio.wait_for(lines.get(), SILENCE_SECONDS)
            return decode(line) if line else None
        return None

    setup = await receive()
    if not isinstance(setup, Setup):
        return
    if setup.protocol != VERSION:
        raise OverseerError(f"the lab speaks protocol {setup.protocol}, and the host {VERSION}", "Upgrade the older")
    lab = satellite.set_up(setup)
    logs.log_to_file(lab, "hosts")
    receipts.forget_old(lab)
    with locked(hosts_dir(lab) / "starting.lock"):
        end_holder(lab)  # The server of a link that froze. A request that is still on its way to it must not run.
        holding = listening(lab)
        socket = holding.__enter__()
    try:
        server = _Server(lab, setup, output)
        await asyncio.start_unix_server(server.ask_lab, sock=socket, limit=MAX_LINE)
        while message := await receive():
            server.take(message)
    finally:
        holding.__exit__(None, None, None)
    output.finish()
    os._exit(0)  # asyncio would wait for the commands that are still running.


class _Server:
    def __init__(self, lab: Path, setup: Setup, output: _Output) -> None:
        self._lab, self._setup, self._send = lab, setup, output.send
        self._shared, self._sharing = Shared(), asyncio.Lock()
        self._latest, self._news = Latest(()), asyncio.Event()
        self._feed = Feed(lab, self._latest, self._news.set)
        self._seen: dict[str, ProjectStatus] = {}
        self._pushed: dict[str, Any] | None = None
        self._load: Load | None = None
        self._counting = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        self._runs: dict[str, tuple[Receipt, asyncio.Task[None]]] = {}
        self._askers: dict[str, asyncio.StreamWriter] = {}
        for work in (self._feed.run(), self._follow_feed(), self._beat()):
            self._start(work)

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[None]) -> None:
        """End the link if a task has failed, since a server that pushes no more must not seem well."""
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if error:
            expected = isinstance(error, OverseerError | OSError)
            print(error if expected else logs.report_bug(error, "the link")[0], file=sys.stderr, flush=True)
            os._exit(1)

    def take(self, message: Message) -> None:
        if isinstance(message, Ping):
            self._send(Pong())
        elif isinstance(message, Setup):
            self._set_up(message)
        elif isinstance(message, Shared):
            self._start(self._learn(message))
        elif isinstance(message, Load):
            with suppress(OSError):
                loads.save_load(self._lab, "lab", message)
        elif isinstance(message, Call):
            self._start(self._call(message))
        elif isinstance(message, Run):
            earlier = self._runs.pop(message.id, None)
            if earlier:
                earlier[1].cancel()
                earlier[0].close(received=False)
            receipt = Receipt(self._lab, message)
            self._runs[message.id] = receipt, self._start(self._run(message, receipt))
        elif isinstance(message, Answer | Interrupt | Close) and message.id in self._runs:
            receipt, task = self._runs[message.id]
            if isinstance(message, Answer):
                self._start(receipt.tell(message))
            elif isinstance(message, Interrupt):
                receipt.interrupt()
            else:
                task.cancel()
                self._runs.pop(message.id)[0].close(message.received)
        elif isinstance(message, Result | Failed) and message.id in self._askers:
            self._askers[message.id].write(encode(message))

    def _set_up(self, setup: Setup) -> None:
        before, self._setup = self._setup, setup
        self._start(self._share())
        if replace(before, plans=setup.plans, wanted=setup.wanted) != setup:
            satellite.set_up(setup)
            self._pushed = self._pushed and {
                name: each for name, each in self._pushed.items() if name in setup.projects
            }
            self._feed.read_again()

    async def _learn(self, shared: Shared) -> None:
        async with self._sharing:
            await in_thread(partial(siblings.learn, self._lab, checked(siblings.Siblings, shared.tasks)))

    async def _share(self) -> None:
        async with self._sharing:
            before, self._shared = self._shared, await in_thread(partial(satellite.shared, self._lab, self._setup))
            if self._shared != before:
                news = {name: each for name, each in self._shared.reports.items() if each != before.reports.get(name)}
                self._send(replace(self._shared, reports=news))

    async def _call(self, call: Call) -> None:
        try:
            value = await in_thread(partial(calls.answer, self._lab, call.function, call.arguments))
            self._send(Result(call.id, value))
        except (OverseerError, OSError) as error:
            self._send(Failed(call.id, describe(error)))
        except Exception as error:
            self._send(Failed(call.id, logs.report_bug(error, call.function)[0]))

    async def _run(self, run: Run, receipt: Receipt) -> None:
        try:
            end = await receipt.follow(await in_thread(partial(self._folder, run.folder)), self._send)
        except (OverseerError, OSError) as error:
            self._send(Failed(run.id, describe(error)))
            return
        if run.argv[0] == "start":  # The lab notes the new sessions as known to its agent.
            status = await in_thread(partial(read_status, self._lab, quick=True))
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
        while await self._news.wait():
            self._news.clear()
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
            self._send(Projects(str(self._lab), changed))

    async def _push_load(self) -> None:
        async with self._counting:
            with suppress(OverseerError, OSError):
                if self._pushed is not None and await in_thread(partial(loads.has_limits, self._lab)):
                    load = await in_thread(partial(own_load, self._lab))
                    if load != self._load:
                        self._load = load
                        self._send(load)

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(_LOAD_SECONDS)
            os.utime(holder_file(self._lab))
            await self._push_load()  # Spending changes no status.
            await self._share()

    async def ask_lab(self, lines: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        """Pass on the request of a command on this host: for the capacity lock, or about a task elsewhere."""
        with suppress(EOFError, ConnectionError, Malformed):
            await lines.readuntil()
            request = decode(await lines.readuntil())
            assert isinstance(request, Reserve | Call)
            self._askers[request.id] = client
            self._send(request)
            try:
                await lines.read()
            finally:
                del self._askers[request.id]
                if isinstance(request, Reserve):
                    await self._push_load()
                    self._send(Close(request.id))
        client.close()
