"""The lab's end of what plans and dependencies need from other machines. Hosts hear of each other only through it."""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from lab.errors import OverseerError
from lab.hosts.protocol import Malformed, Shared, adapter, as_text, checked
from lab.plans.parts import Report
from lab.plans.reach import keep_report
from lab.state.schema import store_dir, store_file
from lab.system.stamps import Stamp, stamp_of
from lab.tasks.siblings import Siblings, known_siblings, learn, siblings_file
from lab.work.handovers import open_plan_ids
from overseer.link.connection import Link

_log = logging.getLogger(__name__)

_UNDONE_SECONDS = 5
_DONE_SECONDS = 300
"""How often the lab's own tasks are read for the hosts that depend on them."""


class Sharing:
    def __init__(self, lab: Path, links: Mapping[str, Link]) -> None:
        self._lab, self._links = lab, links
        self.plans: list[str] = []
        self._stamps: object = None
        self._wanted: dict[str, list[str]] = {}
        """What each host wants to hear of; under an empty name, what the lab does."""
        self._heard: dict[str, Siblings] = {}
        self._own: Siblings = {}
        self._own_stamp: object = None
        self._reading = asyncio.Lock()

    def refresh(self) -> bool:
        """Read the lab's open plans and wanted tasks again if they have changed, and return whether they had."""
        stamps = stamp_of(str(store_file(self._lab))), stamp_of(str(siblings_file(self._lab)))
        if stamps == self._stamps:
            return False
        self._stamps = stamps
        with suppress(OverseerError, OSError):
            self.plans = open_plan_ids(self._lab)
            self._wanted[""] = list(known_siblings(self._lab))
        self._learn()
        return True

    def wanted_of(self, projects: Mapping[str, str]) -> list[str]:
        own = set(map(str.lower, projects))
        return sorted({name for names in self._wanted.values() for name in names if name.rpartition("/")[0] in own})

    def take(self, link: Link, shared: Shared) -> bool:
        """Keep what a host was asked for, and nothing else. Return whether it now wants other tasks than before."""
        assert link.setup
        try:
            for project, reports in as_text(shared.reports).items():
                for plan, report in reports.items():
                    if project in link.setup.projects and plan in link.setup.plans:
                        keep_report(self._lab, link.name, project, plan, checked(Report, report))
            tasks: Siblings = checked(Siblings, as_text(shared.tasks))
        except (ValueError, RecursionError) as error:
            raise Malformed(f"it sent a plan's report that is not valid: {error}") from None
        asked = set(link.setup.wanted)
        self._heard[link.name] = {
            name: task for name, task in tasks.items() if name in asked and (not task or task.id.lower() in ("", name))
        }
        before, self._wanted[link.name] = self._wanted.get(link.name, []), shared.wanted
        self._learn()
        return before != shared.wanted

    def _learn(self) -> None:
        wanted = set(self._wanted.get("", ()))
        try:
            learn(self._lab, {name: task for name, task in self._of_hosts().items() if name in wanted})
        except (OverseerError, OSError) as error:
            _log.warning("What the hosts said of their tasks could not be saved: %s", error)
            self._stamps = None

    def _of_hosts(self) -> Siblings:
        return {name: task for host in self._links for name, task in self._heard.get(host, {}).items()}

    @property
    def hosts_want(self) -> bool:
        return any(self._wanted.get(host) for host in self._links)

    async def tell(self) -> None:
        """Send each host what it wants, if that has changed."""
        async with self._reading:
            names = sorted({name for host in self._links for name in self._wanted.get(host, ())})
            settled = all(task and task.status == "done" for task in self._own.values())
            now = time.time() // _DONE_SECONDS if settled else time.time() // _UNDONE_SECONDS
            current = names, now, work_stamp(self._lab)
            if current != self._own_stamp:
                self._own_stamp = current
                with suppress(OverseerError, OSError):  # The lab's own need.
                    self._own = await asyncio.to_thread(_describe, self._lab, names)
        known = self._of_hosts() | self._own
        for host, link in self._links.items():
            tasks = {name: known[name] for name in self._wanted.get(host, ()) if name in known}
            if tasks:
                link.send_if_new(Shared(tasks=adapter(Siblings).dump_python(tasks)))


def work_stamp(lab: Path) -> Stamp:
    """Return a stamp that differs after each change to the lab's own work."""
    return stamp_of(str(store_dir(lab) / ".changed"))


def _describe(lab: Path, names: list[str]) -> Siblings:
    from lab.lifecycle.siblings import describe_tasks  # It loads the life cycle, which most keepers never need.

    return describe_tasks(lab, names)
