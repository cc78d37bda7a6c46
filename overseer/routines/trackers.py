"""Where work is recorded: the project's tasks, and the issues of its forge."""

from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass

from lab.errors import OverseerError
from lab.forges.addresses import named_repo, named_server
from lab.forges.connection import connect
from lab.forges.model import Forge, Issue, T
from lab.settings import Settings
from lab.settings.sections import Server
from lab.tasks import load_tasks
from lab.work.errands import all_errands
from observe.threads import run_loop


@dataclass(frozen=True)
class Tracker:
    server: Server
    repo: str

    def ask(self, call: Callable[[Forge], Awaitable[T]]) -> T:
        async def connected() -> T:
            async with connect(self.server) as forge:
                return await call(forge)

        return run_loop(connected())

    def issues(self) -> list[Issue]:
        """Return every issue, open or closed."""
        return self.ask(lambda forge: forge.all_issues(self.repo))


@dataclass(frozen=True)
class Known:
    """A task or an issue."""

    name: str
    status: str
    title: str
    text: str


def named_tracker(settings: Settings, section: str, server_name: str, repo: str | None) -> Tracker:
    server = named_server(settings, section, server_name)
    return Tracker(server, named_repo(settings, section, repo, server))


def trackers(settings: Settings) -> list[Tracker]:
    """The repository that `intake` reads, then the one that `ship` names. New issues go to the first."""
    intake, ship = settings.config.intake, settings.config.ship
    named = [("intake", intake.server, intake.repo)] if intake else []
    named += [("ship", ship.forge, ship.repo)] if ship.forge else []
    return list(dict.fromkeys(named_tracker(settings, *each) for each in named))


def history(settings: Settings) -> list[Known]:
    """Every task and issue, open or closed. If any cannot be read, it raises: a part would pass for the whole."""
    found = list(_tasks(settings))
    for tracker in trackers(settings):
        found += [Known(each.url, each.state, each.title, each.text) for each in tracker.issues()]
    return found


def _tasks(settings: Settings) -> Iterator[Known]:
    errands = {each.task for each in all_errands(settings.root)}
    for private in (False, True):
        tasks = load_tasks(settings.root, private=private)
        if unread := [*tasks.unseen, *(str(bad.error) for bad in tasks.invalid)]:
            raise OverseerError(f"the history is incomplete, so nothing can be filed: {unread[0]}")
        for task in tasks.by_id.values():
            if not (private and task.id in errands):
                yield Known(task.id, task.status, task.title, task.page.body)
