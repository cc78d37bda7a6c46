"""Finding a server's token. It is looked up for each connection, so a new one is used at once."""

import os
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from subprocess import CompletedProcess
from urllib.parse import urlsplit

import anyio

from lab.forges import cache
from lab.forges.addresses import site
from lab.forges.model import ForgeError
from lab.settings.forge_kinds import KINDS, Login
from lab.settings.sections import Server
from lab.text import one_line

_LOGIN_SECONDS = 10
_RENEWAL_SECONDS = 30


@dataclass(frozen=True)
class Token:
    secret: str = field(repr=False)
    origin: str
    """Where it came from, for messages."""
    renew: "Callable[[], Awaitable[Token | None]] | None" = field(default=None, repr=False, compare=False)
    """For a login that lasts only hours: it returns the token that is current now."""
    remedy: str = "Replace the token"
    """What to do if the server refuses it."""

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
    remedy = f"Set {variable}, or run '{login.program} auth login --hostname {hostname}'"
    raise ForgeError("auth", f"there is no token for {hostname}", remedy)


def token_variables(server: Server) -> tuple[str, ...]:
    """Return the environment variables in which Overseer looks for the server's token."""
    kind, usual, address = KINDS[server.kind], tuple[str, ...](), urlsplit(site(server))
    if login := kind.login:
        tenant = login.tenant_domain and address.scheme == "https" and address.netloc.endswith(login.tenant_domain)
        usual = login.public_variables if tenant or site(server) == kind.public_site else login.other_variables
    return (server.token_env, *usual) if server.token_env else usual


def _from_variables(*names: str) -> Token | None:
    return next((Token(secret, name) for name in names if (secret := os.environ.get(name, "").strip())), None)


async def _from_login(login: Login, hostname: str) -> Token | None:
    if login.renew_command:
        # A refresh token works once, and the program rewrites its whole settings file with the next one.
        with suppress(OSError):  # Without a cache folder there is no lock, so the login is only read.
            async with cache.turn(f"login {login.program}"):
                expires = await _printed(login, login.expires_command, hostname) == "true"
                return await (_renewed(login, hostname) if expires else _stored(login, hostname))
    return await _stored(login, hostname)


async def _stored(login: Login, hostname: str) -> Token | None:
    secret = await _printed(login, login.command, hostname)
    return Token(secret, f"{login.program}'s login") if secret else None


async def _renewed(login: Login, hostname: str) -> Token | None:
    """If the renewal fails, return the old token: the server's answer to it tells an outage from a lapsed login."""
    origin, question = f"{login.program}'s login", f"protocol=https\nhost={hostname}\n\n".encode()
    with anyio.CancelScope(shield=True):  # Ended half way, it would lose the new refresh token.
        done = await _run(login, login.renew_command.split(), _RENEWAL_SECONDS, question)
    if not done or done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split()).removeprefix("ERROR ") if done else "no answer"
        origin += f", which it could not renew: {one_line(said, 200).rstrip('.')}"
    remedy = f"Run '{login.program} auth login --hostname {hostname}', best with a personal access token"
    secret = await _printed(login, login.command, hostname)
    return Token(secret, origin, partial(_from_login, login, hostname), remedy) if secret else None


async def _printed(login: Login, command: str, hostname: str) -> str:
    done = await _run(login, [*command.split(), hostname], _LOGIN_SECONDS)
    return done.stdout.decode(errors="replace").strip() if done and done.returncode == 0 else ""


async def _run(
    login: Login, argv: list[str], seconds: float, stdin: bytes | None = None
) -> CompletedProcess[bytes] | None:
    # Asked about one host, the program may answer with a variable that is meant for another.
    hidden = (*login.public_variables, *login.other_variables)
    env = {name: value for name, value in os.environ.items() if name not in hidden}
    with suppress(OSError), anyio.move_on_after(seconds):
        return await anyio.run_process(argv, input=stdin, env={**env, **login.env}, check=False)
    return None
