"""Connect to a server with the client for its kind of forge."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache
from importlib import import_module

import httpx2

from lab.forges.addresses import host, site
from lab.forges.http import Http
from lab.forges.model import Forge, ForgeError
from lab.forges.tokens import Token, find_token
from lab.settings.forge_kinds import KINDS, Kind
from lab.settings.sections import Server


def _client(kind: Kind) -> Callable[[Http], Forge]:
    module, _, name = kind.client.partition(".")
    client: Callable[[Http], Forge] = getattr(import_module(f"lab.forges.{module}"), name)
    return client


FORGES = {name: _client(kind) for name, kind in KINDS.items()}

_HEADERS = {"User-Agent": "lab-overseer", "Accept": "application/json"}
_ssl_context = cache(httpx2.create_ssl_context)


@asynccontextmanager
async def connect(server: Server, token: Token | None = None, patience: float = 0) -> AsyncIterator[Forge]:
    """Open a connection for one poll or one command. It uses the server's own token unless one is given.

    A rate limit that is said to end within `patience` seconds is waited out.
    """
    if not host(server):
        raise ForgeError("config", "the server's url is not a valid address", "Check its host and port")
    token = token or await find_token(server)
    try:
        client = httpx2.AsyncClient(headers=_HEADERS, timeout=None, verify=_ssl_context())
    except (ImportError, ValueError, OSError, httpx2.InvalidURL):
        # The library's own message would quote the proxy's address, password and all.
        cause = "the environment's proxy or certificate settings cannot be used"
        raise ForgeError("config", cause, "Check HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE") from None
    async with client:
        yield FORGES[server.kind](Http(client, site(server), token, patience))
