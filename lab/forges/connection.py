"""Connect to a server with the client for its kind of forge."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache

import httpx2

from lab.forges.addresses import host, site
from lab.forges.gitea import Gitea
from lab.forges.github import GitHub
from lab.forges.http import Http
from lab.forges.model import Forge, ForgeError
from lab.forges.tokens import Token, find_token
from lab.settings.sections import Server

FORGES: dict[str, Callable[[Http], Forge]] = {"github": GitHub, "gitea": Gitea, "forgejo": Gitea}

_HEADERS = {"User-Agent": "lab-overseer", "Accept": "application/json"}
_GITHUB_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
_ssl_context = cache(httpx2.create_ssl_context)


@asynccontextmanager
async def connect(server: Server, token: Token | None = None) -> AsyncIterator[Forge]:
    """Open a connection for one poll or one command. It uses the server's own token unless one is given."""
    if not host(server):
        raise ForgeError("config", "the server's url is not a valid address", "Check its host and port")
    token = token or await find_token(server)
    headers = _HEADERS | (_GITHUB_HEADERS if server.kind == "github" else {})
    try:
        client = httpx2.AsyncClient(headers=headers, timeout=None, verify=_ssl_context())
    except (ImportError, ValueError, OSError, httpx2.InvalidURL):
        # The library's own message would quote the proxy's address, password and all.
        cause = "the environment's proxy or certificate settings cannot be used"
        raise ForgeError("config", cause, "Check HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE") from None
    async with client:
        yield FORGES[server.kind](Http(client, site(server), token))
