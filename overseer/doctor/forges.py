"""Each server's token, the pull requests that it must be able to read, and where each project ships."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

import anyio

from lab.errors import OverseerError
from lab.forges.addresses import named_server
from lab.forges.model import ForgeError, Repository, attempt
from lab.forges.tokens import Token, find_token
from lab.settings import Settings
from lab.settings.sections import Server
from lab.text import one_line
from observe.reading import Source
from observe.sources import remote
from observe.threads import run_loop
from overseer.doctor.finding import Finding, Status, failure
from overseer.starting.targets import Target

_TEMPORARY = ("rate_limit", "timeout", "unreachable")


def tokens(targets: Mapping[str, Target]) -> list[Finding]:
    return run_loop(_check(targets))


async def _check(targets: Mapping[str, Target]) -> list[Finding]:
    """Ask each server that is in use. For any other, only look for its token."""
    findings: list[Finding] = []
    unused = {name: server for each in targets.values() for name, server in each.settings.config.servers.items()}
    used: dict[str, Server] = {}

    async def ask(subject: str, settings: Settings, server: str, source: Source | None) -> None:
        """Read the source's pull requests, or with no source, look at the account and repository that ship."""
        unused.pop(server, None)
        with suppress(OverseerError):  # Asking it reports that.
            used[server] = named_server(settings, "ship", server)
        findings.extend([await _ask(subject, source)] if source else await _ask_account(subject, settings, server))

    async with anyio.create_task_group() as group:
        for name, target in targets.items():
            for source in remote.sources(target.root, target.settings):
                server = source.name.removeprefix("remote:")
                group.start_soon(ask, f"{name}: {server}", target.settings, server, source)
            if forge := target.settings.config.ship.forge:
                group.start_soon(ask, f"{name}: ship", target.settings, forge, None)
    findings += [await _look_for_token(name, server) for name, server in unused.items()]
    findings += [_expiring_login(name) for name, server in used.items() if await _has_expiring_login(server)]
    return sorted(findings, key=lambda finding: finding.subject)


async def _has_expiring_login(server: Server) -> bool:
    token = await attempt(find_token(server))
    return isinstance(token, Token) and token.renew is not None


def _expiring_login(name: str) -> Finding:
    message = "Its token is a browser login, which must be renewed every two hours. If a renewal is lost, work stops."
    remedy = "For unattended work, give `glab auth login` a personal access token, or set the server's token_env."
    return Finding("forge", f"{name}: login", "warning", message, remedy)


async def _ask(subject: str, source: Source) -> Finding:
    later = "Check the server, then run `overseer doctor` again."
    with anyio.move_on_after(source.deadline):
        fault = (await source.read()).fault
        if not fault:
            return Finding("forge", subject, "ok", "its pull requests can be read")
        if fault.kind in _TEMPORARY:
            return Finding("forge", subject, "warning", fault.error, later)
        return Finding("forge", subject, "error", fault.error, "Mend that, then run `overseer doctor` again.")
    return Finding("forge", subject, "warning", f"It gave no answer in {source.deadline:g} s.", later)


async def _ask_account(subject: str, settings: Settings, server: str) -> list[Finding]:
    from lab.forges.connection import connect
    from overseer.landing.forge import named_target

    try:
        target = named_target(settings, server)
        async with connect(target.server) as forge:
            account = one_line(await forge.account(), 100)
            repo = await forge.repository(target.repo, settings.config.work.base)
            pushes_to = target.pushes_to or target.repo
            source = repo if pushes_to == target.repo else await forge.repository(pushes_to)
    except OverseerError as error:
        temporary = isinstance(error, ForgeError) and error.kind in _TEMPORARY
        return [failure("forge", subject, error, "warning" if temporary else "error")]
    fork = f", from the fork {source.name}" if source.name != repo.name else ""
    found: list[tuple[Status, str, str]] = [("ok", f"it ships to {target.repo} on {server}, as {account}{fork}", "")]
    found += _about_repository(settings, target.repo, account, repo, source)
    return [Finding("forge", subject, status, one_line(message), remedy) for status, message, remedy in found]


def _about_repository(
    settings: Settings, name: str, account: str, repo: Repository, source: Repository
) -> Iterator[tuple[Status, str, str]]:
    """What would keep a task from being published from `source` and merged in `repo`."""
    ship, methods = settings.config.ship, ", ".join(repo.methods) or "no method that Overseer has"
    if repo.name != name:
        yield "warning", f"{name} has been renamed to {repo.name}", "Update the git remote, and ship.repo if it is set."
    if repo.archived:
        yield "error", f"{repo.name} is archived", "Unarchive it, or ship elsewhere."
    if source.name != repo.name and not source.parent:
        cause = f"branches are pushed to {source.name}, which is not a fork of {repo.name}"
        yield "error", cause, "Correct ship.repo or ship.push_remote."
    if not source.can_push:
        remedy = "Give it write access, or push to a fork with ship.push_remote."
        yield "error", f"{account} may not push to {source.name}", remedy
    elif not repo.can_merge:
        yield "ok", f"{account} may not merge in {repo.name}, so each task waits for a maintainer", ""
    if not repo.methods or (ship.method not in repo.methods and "method" in ship.model_fields_set):
        yield "error", f"ship.method is {ship.method}, but {repo.name} allows {methods}", "Change ship.method."
    rules = ", ".join(repo.rules) or "nothing that this token can see"
    yield "ok", f"{repo.name} allows {methods}; its base branch requires {rules}", ""


async def _look_for_token(name: str, server: Server) -> Finding:
    try:
        token = await find_token(server)
    except ForgeError as error:
        return failure("forge", name, error, "warning")
    found = "a token is set" if token else "no token is set, so only public repositories can be read"
    return Finding("forge", name, "ok", f"{found}; not tried, since nothing is watched there")
