"""The forge and the git remote that a task ships to."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

from lab import git
from lab.errors import OverseerError
from lab.forges.addresses import named_repo, named_server, remotes_on
from lab.forges.model import Details, Forge, PullId, Seen, T
from lab.settings import Settings
from lab.settings.sections import Server
from lab.work import Work
from lab.work.ship_rules import config_for
from observe.eyes.pending import note_known
from observe.sources.remote import pull_rows
from overseer.delegation.worktree import fetch_branch, remote_of


@dataclass(frozen=True)
class Target:
    name: str
    server: Server
    repo: str
    remote: str

    def ask(self, call: Callable[[Forge], Awaitable[T]]) -> T:
        from lab.forges.connection import connect  # A project with no forge never pays for it.

        async def connected() -> T:
            async with connect(self.server) as forge:
                return await call(forge)

        return anyio.run(connected)


def target_of(settings: Settings, work: Work) -> Target | None:
    """Return the forge that the task ships to, or None for a local merge. A task keeps its pull request's."""
    name, pull = config_for(settings.config, work).ship.forge, work.shipment.pull
    target = named_target(settings, name) if name else None
    if pull and pull.number and (not target or (target.name, target.repo) != (pull.server, pull.repo)):
        cause = f"{work.task} is published as {pull.server}/{pull.repo}#{pull.number}, which `ship` no longer names"
        raise settings.error(("ship", "server"), cause, "Set it back until the task is merged")
    return target


def named_target(settings: Settings, name: str) -> Target:
    server = named_server(settings, "ship", name)
    repo = named_repo(settings, "ship", settings.config.ship.repo, server)
    # A remote may hide behind an SSH alias, so only one that plainly leads elsewhere is refused.
    remote, known = remote_of(settings.root), remotes_on(settings.root, server)
    if not remote or (known and known.get(remote) != repo):
        cause = f"branches are pushed to the git remote {remote or 'origin'}, which is not {repo} on {name}"
        raise settings.error(("ship", "server"), cause, "Point it there; shipping from a fork is not supported")
    return Target(name, server, repo, remote)


def pull_id(work: Work) -> PullId | None:
    pull = work.shipment.pull
    return PullId(pull.repo, pull.number) if pull and pull.number else None


def read_pull(settings: Settings, work: Work, target: Target, id: PullId) -> Details:
    """Read the pull request afresh, and fetch the commits that are needed to tell a conflict on Gitea."""
    root = settings.root
    fetch_branch(root, str(work.base))
    details = target.ask(lambda forge: forge.inspect(id, root))
    if details.pull.state == "open" and not git.commit_of(root, details.pull.head):
        fetch_branch(root, str(work.branch))
    return details


def note_own(root: Path, target: Target, id: PullId, seen: Seen, *kinds: str) -> None:
    """Acknowledge the pull request's rows that Overseer itself has just changed, so that they wake nobody."""
    with suppress(OverseerError, OSError):
        rows = pull_rows(target.name, target.server, id, seen)
        note_known(root, [row for row in rows if row.key.partition(":")[0] in kinds])
