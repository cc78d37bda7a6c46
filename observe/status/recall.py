"""The needs that the eyes last saw, cached so that the board has something to paint before it has read the lab."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import platformdirs

from lab import membership
from lab.errors import OverseerError
from lab.system.files import read_record, write_record
from observe.model import Need, oldest_first


def keep(root: Path, needs: Sequence[Need]) -> None:
    with suppress(OSError):
        if not needs:
            _file(root).unlink(missing_ok=True)
        elif list(needs) != _kept(root):
            _file(root).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_record(_file(root), {"needs": list(map(vars, needs))})


def recall(root: Path) -> tuple[Need, ...]:
    """Return the cached needs of a root and of the projects that it started. They may be out of date, or missing."""
    roots = [root]
    with suppress(OverseerError, OSError):
        roots += membership.members(root)
    return oldest_first(need for each in roots for need in _kept(each))


def _kept(root: Path) -> list[Need]:
    with suppress(OverseerError, OSError, KeyError, TypeError):
        if record := read_record(_file(root)):
            return [Need(**each | {"root": Path(each["root"]), "cwd": Path(each["cwd"])}) for each in record["needs"]]
    return []


def _file(root: Path) -> Path:
    name = hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
    return platformdirs.user_cache_path("overseer") / "needs" / f"{name}.json"
