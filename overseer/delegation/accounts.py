"""A role's own forge account. Its token goes to that role's run, and is kept nowhere."""

import shlex
import subprocess

import anyio

from lab.commands import run_command
from lab.environment import caller_environment
from lab.forges.addresses import named_server
from lab.forges.tokens import Token, token_variables
from lab.settings import Settings
from lab.work import REVIEWER

VARIABLE = "OVERSEER_FORGE_TOKEN"
_PATIENCE = 60


def role_account(settings: Settings, role: str) -> tuple[dict[str, str], str | None]:
    """The variables that hold the role's token, and its login if the gate must know not to count its approval."""
    chosen = settings.config.roles.get(role)
    if not (chosen and chosen.token_command):
        return {}, None
    token, forge = _read(settings, role, chosen.token_command), settings.config.ship.forge
    server = named_server(settings, "ship", forge) if forge else None
    variables = dict.fromkeys((VARIABLE, *(token_variables(server) if server else ())), token.secret)
    if not server or role == REVIEWER or settings.config.ship.approval != "forge":
        return variables, None

    async def login() -> str:
        from lab.forges.connection import connect

        async with connect(server, token) as forge:
            return await forge.account()

    return variables, anyio.run(login)


def _read(settings: Settings, role: str, command: tuple[str, ...]) -> Token:
    """The first line, as `pass` has it. No error quotes the command's output, which may hold the token."""
    try:
        done = run_command(command, timeout=_PATIENCE, env=caller_environment(), cwd=settings.root)
        lines = done.stdout.decode("utf-8-sig", errors="replace").strip().splitlines()
        if lines and not done.returncode:
            return Token(lines[0].strip(), f"roles.{role}.token_command")
        why = f"exited with status {done.returncode}" if done.returncode else "printed no token"
    except OSError as error:
        why = f"could not start: {error.strerror}"
    except subprocess.TimeoutExpired:
        why = f"gave no answer in {_PATIENCE} s"
    raise settings.error(("roles", role, "token_command"), f"`{shlex.quote(command[0])}` {why}", "Try it yourself")
