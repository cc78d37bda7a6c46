"""The needs that the eyes last saw, cached so that the board has something to paint before it has read the lab."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lab import membership
from lab.errors import OverseerError
from lab.system.files import read_record, write_record
from observe.ledger.snapshot import cache_file
from observe.model import Need, oldest_first


def keep(root: Path, needs: Sequence[Need]) -> None:
    file = cache_file("needs", root)
    with suppress(OSError):
        if not needs:
            file.unlink(missing_ok=True)
        elif list(needs) != _kept(root):
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_record(file, {"needs": list(map(vars, needs))})


def recall(root: Path) -> tuple[Need, ...]:
    """Return the cached needs of a root and of the projects that it started. They may be out of date, or missing."""
    roots = [root]
    with suppress(OverseerError, OSError):
        roots += membership.members(root)
    return oldest_first(need for each in roots for need in _kept(each))


def _kept(root: Path) -> list[Need]:
    with suppress(OverseerError, OSError, KeyError, TypeError):
        if record := read_record(cache_file("needs", root)):
            return [Need(**each | {"root": Path(each["root"]), "cwd": Path(each["cwd"])}) for each in record["needs"]]
    return []
