"""A cache of the tasks on other machines that this machine's tasks depend on.

A reader never waits for a link. It notes the names that it wants, and the process that holds the link fills them in.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from lab import state
from lab.errors import OverseerError
from lab.formats.frontmatter import Page
from lab.remote_roots import hosts_dir, satellite_file
from lab.roots import make_state_dir
from lab.system.files import DamagedRecord, locked, read_record
from lab.system.records import load_record, save_record
from lab.tasks.task import Place, Task
from lab.topology import remote_projects

STORE = "sibling"


@dataclass(frozen=True)
class Sibling:
    """A task as another machine sees it. Its title and text do not travel."""

    id: str = ""
    """`PROJECT/ID`, as are its dependencies. Empty if there is no such task."""
    status: str = ""
    place: Place = "current"
    dependencies: tuple[str, ...] = ()
    moving: bool = False
    """Whether someone has begun it, or will."""
    branch: str = ""
    commit: str = ""
    """Its merge into `branch`, if Overseer made one."""

    def as_task(self) -> Task:
        page = Page(f"{STORE}:{self.id.lower()}", {"moving": self.moving}, "", "", 1)
        return Task(self.id, self.id, self.status, "medium", "", self.dependencies, self.place, STORE, page)


Siblings = dict[str, Sibling | None]
"""By `PROJECT/ID` in lower case. None for a task that could not be read, or has not been heard of yet."""


@dataclass(frozen=True)
class _Stored:
    tasks: Siblings = field(default_factory=dict)


def siblings_file(lab: Path) -> Path:
    return hosts_dir(lab) / "siblings.json"


def distant_projects(lab: Path) -> list[str]:
    """The ids of the lab's projects that are not on this machine."""
    satellite = read_record(satellite_file(lab))
    return list(satellite["others"]) if satellite else [project.id for project in remote_projects(lab)]


def known_siblings(lab: Path) -> Siblings:
    with suppress(DamagedRecord):  # Readers ask again for what they want.
        return (load_record(siblings_file(lab), _Stored) or _Stored()).tasks
    return {}


def want(lab: Path, names: Iterable[str], meanwhile: Sibling | None = None) -> None:
    """Ask for these tasks to be fetched. `meanwhile` is cached for any that is not cached yet."""
    with suppress(OverseerError, OSError):  # As in a sandbox. The eyes will ask too.
        _change(lab, dict.fromkeys(names, meanwhile), replace=False)


def learn(lab: Path, heard: Mapping[str, Sibling | None]) -> None:
    _change(lab, heard, replace=True)


def _change(lab: Path, tasks: Mapping[str, Sibling | None], replace: bool) -> None:
    if not tasks:
        return
    (make_state_dir(lab) / "hosts").mkdir(exist_ok=True)
    with locked(hosts_dir(lab) / "siblings.lock", timeout=5):
        before = known_siblings(lab)
        after = {**before, **tasks} if replace else {**tasks, **before}
        if after == before:
            return
        save_record(siblings_file(lab), _Stored(after))
    if replace:
        state.announce_change(lab)  # Tasks that wait for another watch it.
