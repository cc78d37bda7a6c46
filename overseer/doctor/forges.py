"""Each server's token, the pull requests that it must be able to read, and where each project ships."""

from collections.abc import Mapping

import anyio

from lab.errors import OverseerError
from lab.forges.model import ForgeError
from lab.forges.tokens import find_token
from lab.settings import Settings
from lab.settings.sections import Server
from lab.text import one_line
from observe.reading import Source
from observe.sources import remote
from observe.threads import run_loop
from overseer.doctor.finding import Finding, failure
from overseer.starting.targets import Target

_PASSING = ("rate_limit", "timeout", "unreachable")


def tokens(targets: Mapping[str, Target]) -> list[Finding]:
    return run_loop(_check(targets))


async def _check(targets: Mapping[str, Target]) -> list[Finding]:
    """Ask each server that is in use. For any other, only look for its token."""
    findings: list[Finding] = []
    unused = {name: server for each in targets.values() for name, server in each.settings.config.servers.items()}

    async def ask(subject: str, source: Source) -> None:
        findings.append(await _ask(subject, source))

    async def ask_account(subject: str, settings: Settings, server: str) -> None:
        findings.append(await _ask_account(subject, settings, server))

    async with anyio.create_task_group() as group:
        for name, target in targets.items():
            for source in remote.sources(target.root, target.settings):
                server = source.name.removeprefix("remote:")
                unused.pop(server, None)
                group.start_soon(ask, f"{name}: {server}", source)
            if forge := target.settings.config.ship.forge:
                unused.pop(forge, None)
                group.start_soon(ask_account, f"{name}: ship", target.settings, forge)
    findings += [await _look_for_token(name, server) for name, server in unused.items()]
    return sorted(findings, key=lambda finding: finding.subject)


async def _ask(subject: str, source: Source) -> Finding:
    later = "Check the server, then run `overseer doctor` again."
    with anyio.move_on_after(source.deadline):
        fault = (await source.read()).fault
        if not fault:
            return Finding("forge", subject, "ok", "its pull requests can be read")
        if fault.kind in _PASSING:
            return Finding("forge", subject, "warning", fault.error, later)
        return Finding("forge", subject, "error", fault.error, "Mend that, then run `overseer doctor` again.")
    return Finding("forge", subject, "warning", f"It gave no answer in {source.deadline:g} s.", later)


async def _ask_account(subject: str, settings: Settings, server: str) -> Finding:
    from lab.forges.connection import connect
    from overseer.shipping.forge import named_target

    try:
        target = named_target(settings, server)
        async with connect(target.server) as forge:
            account = one_line(await forge.account(), 100)
    except OverseerError as error:
        passing = isinstance(error, ForgeError) and error.kind in _PASSING
        return failure("forge", subject, error, "warning" if passing else "error")
    return Finding("forge", subject, "ok", f"it ships to {target.repo} on {server}, as {account}")


async def _look_for_token(name: str, server: Server) -> Finding:
    try:
        token = await find_token(server)
    except ForgeError as error:
        return failure("forge", name, error, "warning")
    found = "a token is set" if token else "no token is set, so only public repositories can be read"
    return Finding("forge", name, "ok", f"{found}; not tried, since nothing is watched there")
