"""Keeping a lab's links up for as long as its eyes run, and looking again whenever a host pushes."""

import math
from pathlib import Path

import anyio

from lab.topology import remote_projects
from observe.mirrors.following import follow
from observe.mirrors.mirror import read_mirrors
from observe.model import agents_of
from observe.sources import sessions
from observe.threads import in_thread
from observe.watch.trigger import start_cancellable
from overseer.daemon.duties import Duties, Duty

_SETTLE_SECONDS = 0.2


class Linker(Duty):
    def __init__(self, duties: Duties) -> None:
        super().__init__(duties)
        self._following: anyio.CancelScope | None = None
        self._hosts: list[str] | None = None

    def changed(self, root: Path, what: str) -> None:
        if (root, what) == (self.home, "settings"):
            self._hosts = None
            self.trigger.set()

    async def step(self) -> float:
        if self._hosts is None:
            projects = await in_thread(remote_projects, self.home)
            self._hosts = list({str(project.host) for project in projects})
        hosts = self._hosts
        if hosts and not self._following:
            self._following = start_cancellable(self.group, follow, self.home, self.trigger.set)
        elif self._following and not hosts:
            self._following.cancel()
            self._following = None
        self.unfinished = await in_thread(_may_bring_news, self.home, hosts)
        if hosts and self.home in self.loops:
            self.loops[self.home].read_again(sessions.NAME)
            self.loops[self.home].look_for_needs()
            await anyio.sleep(_SETTLE_SECONDS)
        return math.inf


def _may_bring_news(lab: Path, hosts: list[str]) -> bool:
    """Whether any agent or autopilot is at work on a host, or was when it was last heard."""
    projects = [each.status for mirror in read_mirrors(lab, hosts).values() for each in mirror.projects.values()]
    return any(
        any(agent.live for agent in agents_of(each.agent, each.work or ())) or any(w.autopilot for w in each.work or ())
        for each in projects
    )
