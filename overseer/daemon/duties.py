"""What the eyes do only if the settings ask for it. A duty's module is imported when it is first wanted."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from anyio.abc import TaskGroup

from lab.errors import OverseerError
from lab.settings.sections import Config
from observe.faults import fault_of
from observe.ledger.database import log
from observe.threads import in_thread
from observe.watch.trigger import Trigger
from overseer.daemon.lookout import Lookout

_RETRY_SECONDS = 15
_WANTED: Mapping[str, Callable[[Config], object]] = {
    "delivering.Deliverer": lambda config: config.notify.needs_outbox,
    "replies.Listener": lambda config: config.notify.ntfy and config.notify.ntfy.has_buttons,
    "restarting.Restarter": lambda config: config.eyes.restart_overseers,
    "linking.Linker": lambda config: config.hosts,
    "awake.KeepAwake": lambda config: config.eyes.keep_awake,
    "accounting.Accountant": lambda config: config.work.max_usd_per_task or config.work.max_usd_per_day,
    "intake.IntakeTimer": lambda config: config.intake and config.intake.interval,
    "revoking.Revoker": lambda config: any(role.revoke_command for role in config.roles.values()),
    "expiring.Expirer": lambda config: config.work.keep_logs_days is not None,
}


class Duty(ABC):
    """Runs `step` after each change that it cares about, and again when the time that `step` returned is up."""

    cares_about: tuple[str, ...] = ()

    def __init__(self, duties: "Duties") -> None:
        self.duties, self.home, self.loops, self.group = duties, duties.home, duties.loops, duties.group
        self.trigger = Trigger()
        self.unfinished = False
        """Whether it has something left to do for which the eyes should stay."""
        self.stepping = True

    @property
    def keeps_eyes(self) -> bool:
        return self.unfinished or self.stepping or self.trigger.is_set()

    def changed(self, root: Path, what: str) -> None:
        if what in self.cares_about:
            self.trigger.set()

    @abstractmethod
    async def step(self) -> float: ...

    async def run(self) -> None:
        while True:
            self.stepping, failure = True, ""
            try:
                seconds = await self.step()
            except Exception as error:
                seconds, failure = _RETRY_SECONDS, fault_of(error).error
            self.report("step", failure)
            self.stepping = False
            await self.trigger.wait(seconds)

    def look_for_needs(self, root: Path) -> None:
        if root in self.loops:
            self.loops[root].look_for_needs()

    def report(self, part: str, failure: str) -> None:
        """Show a failure in the eyes' status, which makes it a need, until it is reported empty."""
        if self.home in self.loops:
            self.loops[self.home].report(f"{type(self).__name__}:{part}", failure)


async def note(root: Path, text: str) -> None:
    """Add a line to the root's `overseer eyes log`, if that can be done."""
    with suppress(OverseerError, OSError):
        await in_thread(log, root, text)


class Duties:
    def __init__(self, home: Path, loops: Mapping[Path, Lookout], group: TaskGroup) -> None:
        self.home, self.loops, self.group = home, loops, group
        self._running: dict[str, Duty] = {}

    @property
    def keeps_eyes(self) -> bool:
        return any(duty.keeps_eyes for duty in self._running.values())

    def changed(self, loop: Lookout, what: str) -> None:
        if what == "settings" and loop.settings:
            for name, wanted in _WANTED.items():
                if name not in self._running and wanted(loop.settings):
                    module, _, cls = name.partition(".")
                    self._running[name] = getattr(import_module(f"overseer.daemon.{module}"), cls)(self)
                    self.group.start_soon(self._running[name].run)
        self.tell(loop.root, what)

    def tell(self, root: Path, what: str) -> None:
        for duty in self._running.values():
            duty.changed(root, what)
