"""The process that holds a lab's links. Commands, the board and the eyes reach every host through it.

The first of them starts it, and it ends two minutes after the last has gone.
"""

import asyncio
import os
import signal
import time
from collections.abc import Coroutine
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from lab import logs
from lab.capacity import loads as limits
from lab.capacity.own_load import own_load
from lab.errors import OverseerError, describe
from lab.hosts import dialing, protocol
from lab.hosts.calls import answer
from lab.hosts.client import holder_file, listening
from lab.hosts.protocol import MAX_LINE, Malformed, decode, encode
from lab.remote_roots import mirrors_dir
from lab.roots import state_dir
from lab.system.files import allow_open_files, locked, names_in
from lab.topology import MAX_PROJECTS
from observe.mirrors.mirror import why_down
from overseer.link.connection import Link, wait_for
from overseer.link.sharing import Sharing, work_stamp
from overseer.link.wiring import Wiring

LINGER_SECONDS = 120
_LOAD_SECONDS = 10
_LOCK_SECONDS = 10
"""How long a host may keep the lab's capacity lock."""
_MOST_BUFFERED = 4 * MAX_LINE
_MOST_FROM_HOST = 32
_ASKED_BY_HOSTS = ("relay_sibling_tasks",)
"""The only functions that a host may call here. They tell of tasks that its own depend on."""


async def keep(lab: Path) -> None:
    allow_open_files(8 * MAX_PROJECTS)
    logs.log_to_file(lab, "hosts")
    with listening(lab) as socket:
        keeper = _Keeper(lab)
        keeper.refresh()
        await asyncio.start_unix_server(keeper.serve, sock=socket, limit=MAX_LINE)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # The command that started this waits for it.
        try:
            await keeper.run()
        finally:
            for link in keeper.links.values():
                link.drop("the lab closed it")


class _Keeper:
    def __init__(self, lab: Path) -> None:
        self.lab, self.links = lab, dict[str, Link]()
        self._wiring, self._sharing = Wiring(lab), Sharing(lab, self.links)
        self._running: dict[str, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._clients, self._watchers = 0, set[asyncio.StreamWriter]()
        self._from_hosts: dict[tuple[str, str], asyncio.Event] = {}
        """The requests that hosts have open here, each with the event of its `Close`."""
        self._own_load = protocol.Load()
        self._load_stamp: object = None

    async def run(self) -> None:
        ended = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, ended.set)
        record, used_at = os.stat(holder_file(self.lab)).st_ino, time.monotonic()
        while not ended.is_set() and time.monotonic() - used_at < LINGER_SECONDS:
            try:
                if os.stat(holder_file(self.lab)).st_ino != record:
                    return
                os.utime(holder_file(self.lab))
            except FileNotFoundError:  # The state folder was deleted, so no command can find this process.
                return
            self.refresh()
            for link in self.links.values():
                link.tick(time.time())
            if self._wiring.limited:
                now = work_stamp(self.lab), time.time() // _LOAD_SECONDS
                if now != self._load_stamp:
                    self._load_stamp = now
                    self._start(self._share_load())
            if self._sharing.hosts_want:
                self._start(self._sharing.tell())
            used_at = time.monotonic() if self._clients else used_at
            await wait_for(ended, 1)

    def refresh(self) -> None:
        """Bring the links in line with the lab's files."""
        if not self._wiring.refresh() | self._sharing.refresh():
            return
        listed = self._wiring.hosts
        for name in [name for name, link in self.links.items() if name not in listed and not link.askers]:
            self.links.pop(name).drop("it has no project left")
            self._running.pop(name).cancel()
        if self._wiring.projects is not None:
            for folder in (mirrors_dir(self.lab), limits.load_file(self.lab, "any").parent):
                for name in names_in(folder):
                    if name.removesuffix(".json") not in listed:
                        (folder / name).unlink(missing_ok=True)
        for name in listed | self.links.keys():
            self._configure(name)
        self._changed()

    def _configure(self, name: str) -> Link:
        if name not in self.links:
            self.links[name] = Link(self.lab, name, self._heard, self._changed)
            self._running[name] = asyncio.create_task(self.links[name].run())
        link = self.links[name]
        try:
            setup = self._wiring.setup(name)
            setup = replace(setup, plans=self._sharing.plans, wanted=self._sharing.wanted_of(setup.projects))
            link.configure(self._wiring.problem or dialing.find_host(name), setup)
        except (OverseerError, OSError) as error:
            if not link.up:  # A slip in the user's file does not cut a link that works.
                link.host = OverseerError(describe(error))
        return link

    def _changed(self) -> None:
        for watcher in self._watchers:
            if not watcher.transport.get_write_buffer_size():
                watcher.write(encode(protocol.Ping()))

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    # What commands ask.

    async def serve(self, lines: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        self._clients += 1
        try:
            opening = decode(await lines.readuntil())
            if isinstance(opening, protocol.Open) and opening.host:
                request = decode(await lines.readuntil())
                assert isinstance(request, protocol.Call | protocol.Run)
                await self._pass_on(opening, request, lines, client)
            else:
                self._watchers.add(client)
                client.write(encode(protocol.Ping()))
                await lines.read()
        except (EOFError, ConnectionError, Malformed):
            pass  # The command has gone.
        finally:
            self._clients -= 1
            self._watchers.discard(client)
            client.close()

    async def _pass_on(
        self,
        opening: protocol.Open,
        request: protocol.Call | protocol.Run,
        lines: asyncio.StreamReader,
        client: asyncio.StreamWriter,
    ) -> None:
        def tell(reply: protocol.Reply) -> None:
            if client.transport.get_write_buffer_size() > _MOST_BUFFERED:
                client.transport.abort()
            elif not client.is_closing():
                client.write(encode(reply))

        assert opening.host
        if opening.ssh_agent and os.path.exists(opening.ssh_agent):
            os.environ["SSH_AUTH_SOCK"] = opening.ssh_agent
        self.refresh()
        link = self.links.get(opening.host) or self._configure(opening.host)
        await _await_link(link, opening.patience)
        if not link.up:
            tell(protocol.Failed(request.id, why_down(link.name, link.state), down=True))
            return
        link.askers[request.id], connection, received = tell, link.connection, False
        link.ping()
        link.send(request)
        try:
            if opening.patience is not None:
                self._start(_lose_patience(link, request.id, opening.patience))
            while True:
                message = decode(await lines.readuntil())
                received = isinstance(message, protocol.Close) and message.received
                if isinstance(message, protocol.Answer | protocol.Interrupt) and link.connection == connection:
                    link.send(message)
        finally:
            if link.askers.get(request.id) is tell:
                del link.askers[request.id]
                link.send(protocol.Close(request.id, received))

    # What hosts send.

    def _heard(self, link: Link, message: protocol.Message) -> None:
        if isinstance(message, protocol.Load):
            with suppress(OSError):
                limits.save_load(self.lab, link.name, message)
            self._tell_loads()
        elif isinstance(message, protocol.Shared):
            if self._sharing.take(link, message):
                for name in self.links:
                    self._configure(name)
            if self._sharing.hosts_want:
                self._start(self._sharing.tell())
        elif isinstance(message, protocol.Reserve | protocol.Call):
            if sum(name == link.name for name, _ in self._from_hosts) >= _MOST_FROM_HOST:
                link.send(protocol.Failed(message.id, "the lab is busy", down=True))
            elif (link.name, message.id) not in self._from_hosts:
                self._from_hosts[link.name, message.id] = asyncio.Event()
                self._start(self._answer(link, message))
        elif isinstance(message, protocol.Close):
            if (link.name, message.id) in self._from_hosts:
                self._from_hosts[link.name, message.id].set()
        else:
            raise Malformed(f"it sent a message that only a lab may send ({type(message).__name__.lower()})")

    async def _answer(self, link: Link, request: protocol.Reserve | protocol.Call) -> None:
        try:
            if isinstance(request, protocol.Reserve):
                await self._lend_lock(link, request.id)
            elif request.function in _ASKED_BY_HOSTS:
                arguments = request.arguments | {"lab": "."}
                value = await asyncio.to_thread(answer, self.lab, request.function, arguments)
                link.send(protocol.Result(request.id, value))
            else:
                raise OverseerError("a host may not ask the lab for that")
        except (OverseerError, OSError) as error:
            link.send(protocol.Failed(request.id, describe(error)))
        finally:
            del self._from_hosts[link.name, request.id]

    async def _lend_lock(self, link: Link, request: str) -> None:
        """Hold the lab's capacity lock while a host reserves a launch. It sends its new load before its `Close`."""
        closed = self._from_hosts[link.name, request]
        with ExitStack() as stack:
            await asyncio.to_thread(stack.enter_context, locked(state_dir(self.lab) / "capacity.lock"))
            self.refresh()
            await self._share_load()
            link.send(protocol.Result(request))
            await wait_for(closed, _LOCK_SECONDS)

    async def _share_load(self) -> None:
        self._own_load = await asyncio.to_thread(own_load, self.lab)
        self._tell_loads()

    def _tell_loads(self) -> None:
        """Tell each host what the lab and the other hosts use, if that has changed."""
        if not self._wiring.limited:
            return
        loads = limits.read_loads(self.lab)
        for name, link in self.links.items():
            link.send_if_new(limits.added([self._own_load, *(load for host, load in loads.items() if host != name)]))


async def _await_link(link: Link, patience: float | None) -> None:
    """Wait until the link is up or has failed.

    A command that is aimed at this host tries it afresh. One that reads every host waits only for a first try.
    """
    if link.up or (patience is not None and link.was_tried):
        return
    link.retry_now()
    await wait_for(link.settled, None if patience is None else dialing.CONNECT_SECONDS + patience)


async def _lose_patience(link: Link, request: str, patience: float) -> None:
    owed = link.owed_since or time.time()
    await asyncio.sleep(max(0, owed + patience - time.time()))
    if link.owed_since == owed and request in link.askers:
        link.askers[request](protocol.Failed(request, f"the host {link.name} is not answering.", down=True, sent=True))
