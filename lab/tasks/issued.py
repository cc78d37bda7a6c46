"""Keeping new ACE ids apart across projects. An id tells the time in steps of two seconds, so a burst would collide."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from lab import membership
from lab.errors import OverseerError
from lab.system.files import locked, names_in, read_record, write_record
from lab.tasks.ace import id_at


@contextmanager
def issued_ids(root: Path) -> Iterator[set[str]]:
    """The recent ids of other projects, under a lock. Add the new id to the set, and it is kept for the next caller.

    The list is the user's and not a lab's, since a project does not know its lab until that lab has started it.
    """
    import platformdirs

    folder = platformdirs.user_state_path("overseer")
    ids = _ids_in_lab(root)
    with ExitStack() as stack:
        with suppress(OSError, OverseerError):  # A sandbox may close this folder. `PROJECT/ID` tells twins apart.
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked(folder / "task-ids.lock"))
            ids.update((read_record(folder / "task-ids.json") or {}).get("ids", ()))
        yield ids
        now = id_at(datetime.now(UTC))
        with suppress(OSError):
            write_record(folder / "task-ids.json", {"ids": sorted(each for each in ids if each >= now)})


def _ids_in_lab(root: Path) -> set[str]:
    """Collect the task ids of the whole lab from folder names, including those that ACE's own tool made."""
    ids: set[str] = set()
    with suppress(OSError, OverseerError):
        lab = membership.lab_of(root) or root
        for each in (lab, *membership.members(lab)):
            with suppress(OSError):
                ids.update(name.partition("-")[0].lower() for name in names_in(each / ".ace-tasks") if ".t." in name)
    return ids
