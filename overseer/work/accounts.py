"""A role's own forge account. Its token goes to that role's run, and is kept nowhere."""

import json
import os
import shlex
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import anyio
from pydantic import TypeAdapter

from lab import runs
from lab.errors import OverseerError
from lab.forges.addresses import named_server
from lab.forges.model import ForgeError
from lab.forges.tokens import Token, token_variables
from lab.settings import Settings
from lab.settings.sections import Server
from lab.system.commands import run_command
from lab.system.environment import caller_environment
from lab.system.processes import this_process
from lab.text import one_line
from lab.work import REVIEWER, Assignment, leases

VARIABLE = "OVERSEER_FORGE_TOKEN"
_PATIENCE = 60

Account = tuple[dict[str, str], str | None]


@contextmanager
def leased(settings: Settings, task: str, assignment: Assignment) -> Iterator[Account]:
    """The role's account, for a block that launches its run. If none is launched, the lease is revoked at once."""
    root, role = settings.root, settings.config.roles.get(assignment.role)
    if not (role and role.token_command):
        yield {}, None
        return
    lease = leases.Lease(os.urandom(8).hex(), task, assignment.role, assignment.id, time.time())
    lease, issued = replace(lease, revoke_command=role.revoke_command, launcher=this_process()), False

    def note(**facts: Any) -> None:
        nonlocal lease, issued
        lease, issued = replace(lease, **facts), True
        leases.save(root, lease)

    before = runs.latest(root, assignment.id)
    try:
        yield role_account(settings, assignment.role, note)
    finally:
        if issued:
            run = runs.latest(root, assignment.id)
            note(launcher=None, run=run.id if run and not (before and before.id == run.id) else None)
            leases.revoke_ended(root)


def role_account(settings: Settings, role: str, note: Callable[..., None] = lambda **facts: None) -> Account:
    """The variables that hold the role's token, and its login if the gate must know not to count its approval.

    If the token is a lease, `note` is given each fact about it as soon as that is known.
    """
    chosen, forge = settings.config.roles.get(role), settings.config.ship.forge
    if not (chosen and chosen.token_command):
        return {}, None
    server = named_server(settings, "ship", forge) if forge else None
    printed = _run(settings, role, chosen.token_command)
    is_json = printed.startswith("{")
    is_lease = is_json or bool(chosen.revoke_command)
    if is_lease:
        note()
    secret = _token_of_lease(settings, role, printed, note) if is_json else printed.splitlines()[0]  # As `pass` has it.
    token = Token(secret.strip(), f"roles.{role}.token_command")
    variables = dict.fromkeys((VARIABLE, *(token_variables(server) if server else ())), token.secret)
    gate_needs_it = role != REVIEWER and settings.config.ship.approval == "forge"
    if not (server and (gate_needs_it or is_lease)):
        return variables, None
    with suppress(*() if gate_needs_it else (ForgeError,)):  # An app's token may have no account to ask for.
        login = anyio.run(_login, server, token)
        if is_lease:
            note(account=login)
        return variables, login if gate_needs_it else None
    return variables, None


async def _login(server: Server, token: Token) -> str:
    from lab.forges.connection import connect

    async with connect(server, token) as forge:
        return await forge.account()


def _token_of_lease(settings: Settings, role: str, printed: str, note: Callable[..., None]) -> str:
    try:
        fields = json.loads(printed)
    except (ValueError, RecursionError):
        raise _error(settings, role, "printed JSON that cannot be read") from None
    token, id, expiry = fields.get("token"), fields.get("id"), fields.get("expires_at")
    id = one_line(str(id)) if isinstance(id, str | int) else None
    note(id=id)
    if not (isinstance(token, str) and token.strip()):
        raise _error(settings, role, "printed no valid `token`")
    try:
        moment = None if expiry is None else TypeAdapter(datetime).validate_python(expiry)
    except ValueError:
        raise _error(
            settings, role, "printed no valid `expires_at`", "Give an ISO 8601 time, or seconds since 1970"
        ) from None
    if moment:
        moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
        note(expires_at=moment.timestamp())
        if moment.timestamp() <= time.time():
            what = f"the lease {id}" if id and token not in id else "the lease"
            raise _error(
                settings, role, f"gave nothing usable: {what} expired at {moment.isoformat(timespec='seconds')}"
            )
    return token


def _run(settings: Settings, role: str, command: tuple[str, ...]) -> str:
    try:
        done = run_command(command, timeout=_PATIENCE, env=caller_environment(), cwd=settings.root)
        printed: str = done.stdout.decode("utf-8-sig", errors="replace").strip()
        if printed and not done.returncode:
            return printed
        why = f"exited with status {done.returncode}" if done.returncode else "printed no token"
    except OSError as error:
        why = f"could not start: {error.strerror}"
    except subprocess.TimeoutExpired:
        why = f"gave no answer in {_PATIENCE} s"
    raise _error(settings, role, why)


def _error(settings: Settings, role: str, why: str, remedy: str = "Try it yourself") -> OverseerError:
    """Build the error for a role's failed `token_command`. It never quotes the output, which may hold the token."""
    command = settings.config.roles[role].token_command
    assert command
    return settings.error(("roles", role, "token_command"), f"`{shlex.quote(command[0])}` {why}", remedy)
