"""Serving the page on loopback."""

import asyncio
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import uvicorn

from lab.errors import OverseerError
from overseer.web.guard import Access, guarded
from overseer.web.live import Live
from overseer.web.routes import application


class _Server(uvicorn.Server):
    live: Live

    async def main_loop(self) -> None:
        """Uvicorn's own wakes ten times a second."""
        while not self.should_exit:
            await asyncio.sleep(0.5)
        self.live.close()


def serve(root: Path, port: int, read_only: bool, hosts: Sequence[str], say: Callable[[str], object]) -> None:
    names = [urlsplit(each if "//" in each else f"//{each}").hostname or each for each in hosts]
    access = Access(names, read_only)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise OverseerError(f"cannot listen on port {port}: {error.strerror}", "Give another --port") from None

    async def run() -> None:
        live = Live(root)
        app = guarded(application(live, access), access)
        options = {"log_config": None, "access_log": False, "server_header": False, "proxy_headers": False}
        server = _Server(uvicorn.Config(app, lifespan="off", ws="none", timeout_graceful_shutdown=2, **options))  # type: ignore[arg-type]
        server.live, following = live, asyncio.create_task(live.follow())
        following.add_done_callback(lambda _: setattr(server, "should_exit", True))
        say(f"http://127.0.0.1:{listener.getsockname()[1]}/?token={access.token}")
        for name in names:
            say(f"https://{name}/?token={access.token}")
        say(f"Whoever has this link can {'read all' if read_only else 'approve as you'}. Ctrl-C ends it.")
        await server.serve([listener])
        if following.done():
            following.result()

    with listener, suppress(KeyboardInterrupt):
        asyncio.run(run())
