"""Finding a server's token. It is looked up for each connection, so a new one is used at once."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import anyio

from lab.forges.addresses import site
from lab.forges.kinds import KINDS, Login
from lab.forges.model import ForgeError
from lab.settings.sections import Server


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
    login = KINDS[server.kind].login
    if not login:
        return None
    names = token_variables(server)
    hostname = urlsplit(site(server)).netloc
    if token := _from_variables(*names) or await _from_login(login, hostname):
        return token
    variable = names[0] if names else "the server's token_env"
    remedy = f"Set {variable}, or run '{login.command.split()[0]} auth login --hostname {hostname}'"
    raise ForgeError("auth", f"there is no token for {hostname}", remedy)


def token_variables(server: Server) -> tuple[str, ...]:
    """Return the environment variables in which Overseer looks for the server's token."""
    kind, usual = KINDS[server.kind], tuple[str, ...]()
    if kind.login:
        usual = kind.login.public_variables if site(server) == kind.public_site else kind.login.other_variables
    return (server.token_env, *usual) if server.token_env else usual


def _from_variables(*names: str) -> Token | None:
    return next((Token(secret, name) for name in names if (secret := os.environ.get(name, "").strip())), None)


async def _from_login(login: Login, hostname: str) -> Token | None:
    # Asked about another host, the program may answer with the public site's variables.
    env = {name: value for name, value in os.environ.items() if name not in login.public_variables}
    argv = [*login.command.split(), hostname]
    with suppress(OSError), anyio.move_on_after(10):
        done = await anyio.run_process(argv, env={**env, **login.env}, check=False)
        secret = done.stdout.decode(errors="replace").strip()
        if done.returncode == 0 and secret:
            return Token(secret, f"{argv[0]}'s login")
    return None
