"""What counts as news at the eyes' first look at a root, when the `start` that asked for it did not wait."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from lab.errors import OverseerError
from lab.roots import own_git_dir
from lab.state.schema import store_file
from lab.system.files import read_record
from lab.system.stamps import CTIME, stamp_of
from observe.ledger.records import first_look_file
from observe.rows import Row
from observe.sources import queue
from observe.watch.folders import locate, survey

_WORKTREE_FILES = ("HEAD", "logs/HEAD", "reftable/tables.list", "locked")


def news(root: Path, rows: Iterable[Row]) -> set[str]:
    """Return the keys of the rows whose files have changed since that start began. Ask after reading the rows."""
    since = None
    with suppress(OverseerError):
        since = (read_record(first_look_file(root)) or {}).get("news_from")
    if not since:
        return set()
    changed = {row.key for row in rows if any(stamp_of(str(file))[CTIME] >= since * 1e9 for file in _files(root, row))}
    if any(key.startswith("task:") for key in changed) or survey(locate(queue.watches(root))).changed_at >= since:
        changed.add(queue.KEY)
    return changed


def _files(root: Path, row: Row) -> list[Path]:
    """Return the files of which one is written whenever the row is revised."""
    if row.key.startswith("worktree:"):
        with suppress(OSError):
            return [own_git_dir(Path(row.facts["path"])) / name for name in _WORKTREE_FILES]
    elif row.facts.get("path"):
        return [root / row.facts["path"]]
    elif row.facts.get("task"):
        return [store_file(root)]
    return []
