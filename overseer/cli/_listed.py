"""A list that covers a lab's hosts too, as one table or one JSON document."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from lab.errors import OverseerError
from lab.hosts.calls import on_hosts
from overseer.addressing import lab_hosts

Cells = tuple[tuple[str | None, Literal["", "dim"]], ...]


@dataclass
class Listed:
    documents: list[dict[str, Any]]
    rows: list[Cells]
    problems: list[str]
    complete: bool
    filtered: bool = False
    """Whether there is more that was not asked for."""


def across_hosts(root: Path, read: Callable[..., Listed], *args: object) -> Listed:
    """Call `read` here and on each host, and join the lists.

    `read` is an `@anywhere` function. A host that cannot be asked makes the list incomplete.
    """
    whole = read(root, *args)
    for host, theirs in on_hosts(root, lab_hosts(root), read, *args).items():
        if isinstance(theirs, OverseerError):
            theirs = Listed([], [], [str(theirs)], complete=False)
        whole.documents += [each | {"host": host} for each in theirs.documents]
        whole.rows += theirs.rows
        whole.problems += theirs.problems
        whole.complete &= theirs.complete
        whole.filtered |= theirs.filtered
    return whole
