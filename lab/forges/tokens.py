"""Finding a server's token. It is looked up for each connection, so a new one is used at once."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import anyio

from lab.forges.addresses import host, site
from lab.forges.model import ForgeError
from lab.settings.sections import Server

_GITHUB = ("GH_TOKEN", "GITHUB_TOKEN")
_ENTERPRISE = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")


@dataclass(frozen=True)
class Token:
    secret: str = field(repr=False)
    origin: str
    """Where it came from, for messages."""

    def __post_init__(self) -> None:
        # The HTTP library would refuse such a header, and quote it in its error.
        if not re.fullmatch(r"[!-~]+", self.secret):
            raise ForgeError("auth", f"{self.origin} does not hold a token", "Set it to the token alone")


async def find_token(server: Server) -> Token | None:
    """Return the server's token, or None for a Gitea server with no `token_env`: public repositories need none."""
    if server.token_env:
        if token := _from_variables(server.token_env):
            return token
        # A name with small letters may be the token itself, pasted in the wrong place.
        name = server.token_env if server.token_env.isupper() else "the variable that token_env names"
        raise ForgeError("auth", f"{name} is not set", f"Set it to a token for {site(server)}")
    if server.kind != "github":
        return None
    names = token_variables(server)
    hostname = urlsplit(site(server)).netloc
    if token := _from_variables(*names) or await _from_gh(hostname):
        return token
    remedy = f"Set {names[0]}, or run 'gh auth login --hostname {hostname}'"
    raise ForgeError("auth", f"there is no token for {hostname}", remedy)


def token_variables(server: Server) -> tuple[str, ...]:
    """Return the environment variables in which Overseer or `gh` looks for the server's token."""
    usual = () if server.kind != "github" else _GITHUB if host(server) == "github.com" else _ENTERPRISE
    return (server.token_env, *usual) if server.token_env else usual


def _from_variables(*names: str) -> Token | None:
    return next((Token(secret, name) for name in names if (secret := os.environ.get(name, "").strip())), None)


async def _from_gh(hostname: str) -> Token | None:
    # Asked about some other hosts, gh would answer with github.com's variables.
    env = {name: value for name, value in os.environ.items() if name not in _GITHUB}
    with suppress(OSError), anyio.move_on_after(10):
        done = await anyio.run_process(["gh", "auth", "token", "--hostname", hostname], env=env, check=False)
        secret = done.stdout.decode(errors="replace").strip()
        if done.returncode == 0 and secret:
            return Token(secret, "gh's login")
    return None
