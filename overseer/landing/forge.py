"""The forge and the git remote that a task ships to."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import anyio

from lab.errors import OverseerError
from lab.forges.addresses import named_repo, named_server, remote_repo, remote_urls, remotes_on
from lab.forges.model import Details, Forge, ForgeError, PullId, Seen, T
from lab.repository.remotes import Remote, base_remote, push_remote
from lab.settings import Settings
from lab.settings.sections import Server
from lab.system import git
from lab.work import Work
from lab.work.ship_rules import config_for
from observe.ledger.pending import note_known
from observe.sources.remote import pull_rows
from overseer.work.base import fetch_branch

_PATIENCE = 60  # Seconds of a rate limit that are waited out.


@dataclass(frozen=True)
class Target:
    name: str
    server: Server
    repo: str
    remote: str
    """The git remote that branches are pushed to."""
    base: Remote | None = None
    pushes_to: str | None = None
    """The repository that `remote` leads to, if that can be told from its URL."""

    def ask(self, call: Callable[[Forge], Awaitable[T]]) -> T:
        from lab.forges.connection import connect  # A project with no forge never pays for it.

        async def connected() -> T:
            async with connect(self.server, patience=_PATIENCE) as forge:
                return await call(forge)

        return anyio.run(connected)

    def fork(self) -> str | None:
        """The repository that branches are pushed to, unless it is `repo` under this name or a former one."""
        other = self.pushes_to
        return None if not other or self.is_named(other) else self.ask(lambda forge: forge.repository(other)).name

    def is_named(self, name: str) -> bool:
        async def same(forge: Forge) -> bool:
            return (await forge.repository(name)).name == (await forge.repository(self.repo)).name

        return name == self.repo or self.ask(same)


def target_of(settings: Settings, work: Work) -> Target | None:
    """Return the forge that the task ships to, or None for a local merge. A task keeps its pull request's."""
    name, pull = config_for(settings.config, work).ship.forge, work.shipment.pull
    target = named_target(settings, name) if name else None
    if not (pull and pull.number):
        return target
    try:
        if target and target.name == pull.server and target.is_named(pull.repo):
            return replace(target, repo=pull.repo)
    except ForgeError as error:
        if error.kind != "not_found":
            raise
    cause = f"{work.task} is published as {pull.server}/{pull.repo}#{pull.number}, which `ship` no longer names"
    raise settings.error(("ship", "server"), cause, "Set it back until the task is merged")


def named_target(settings: Settings, name: str) -> Target:
    root, ship, server = settings.root, settings.config.ship, named_server(settings, "ship", name)
    repo = named_repo(settings, "ship", ship.repo, server)
    remote, urls = push_remote(settings), remote_urls(root, "push")
    if not remote or remote.name not in urls:
        key = "push_remote" if ship.push_remote else "server"
        raise settings.error(("ship", key), f"there is no git remote {remote or 'origin'} to push to", "Add it")
    # A remote may hide behind a proxy or a tunnel, so only one that plainly leads elsewhere is refused.
    known = remotes_on(root, server)
    if known and remote.name not in known:
        cause = f"branches are pushed to the git remote {remote}, which is not {repo} on {name}, nor a fork of it"
        raise settings.error(("ship", "server"), cause, "Point it there, or set ship.push_remote")
    pushes_to = known.get(remote.name)
    if remote_repo(root, urls[remote.name], server) not in (None, pushes_to):
        cause = f"the git remote {remote} fetches from one repository and pushes to another"
        raise settings.error(("ship", "server"), cause, "Give the fork a remote of its own, and set ship.push_remote")
    return Target(name, server, repo, remote.name, base_remote(settings), pushes_to)


def published(settings: Settings, work: Work) -> tuple[Target, PullId]:
    """Return the forge and the id of a task's pull request, which must exist."""
    target, id = target_of(settings, work), pull_id(work)
    assert target and id
    return target, id


def pull_id(work: Work) -> PullId | None:
    pull = work.shipment.pull
    return PullId(pull.repo, pull.number) if pull and pull.number else None


def read_pull(settings: Settings, work: Work, target: Target, id: PullId) -> Details:
    """Read the pull request afresh, and fetch the commits that are needed to tell a conflict on Gitea."""
    root = settings.root
    fetch_branch(root, str(work.base), target.base)
    details = target.ask(lambda forge: forge.inspect(id, root))
    if details.pull.state == "open" and details.pull.head != git.commit_of(root, f"refs/heads/{work.branch}"):
        fetch_branch(root, str(work.branch), Remote(target.remote))
    return details


def note_own(root: Path, target: Target, id: PullId, seen: Seen, *kinds: str) -> None:
    """Acknowledge the pull request's rows that Overseer itself has just changed, so that they wake nobody."""
    with suppress(OverseerError, OSError):
        rows = pull_rows(target.name, target.server, id, seen)
        note_known(root, [row for row in rows if row.key.partition(":")[0] in kinds])
