"""A list that covers a lab's hosts too, as one table or one JSON document."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from lab.errors import OverseerError
from lab.hosts.calls import on_hosts
from overseer.addressing import lab_hosts
from overseer.cli._output import print_json, print_table, say, warn

Cells = tuple[tuple[str | None, Literal["", "dim"]], ...]


@dataclass
class Listed:
    documents: list[dict[str, Any]]
    rows: list[Cells]
    problems: list[str]
    complete: bool
    filtered: bool = False
    """Whether there is more that was not asked for."""

    def show(self, noun: str, headers: Sequence[str], otherwise: str, output: str) -> None:
        """Print the list, or `otherwise` if there is nothing to list, and exit with 1 if it is incomplete."""
        warn(*self.problems)
        if output == "json":
            print_json({noun: self.documents, "count": len(self.documents), "problems": self.problems})
        elif self.rows:
            print_table(headers, self.rows)
        elif not self.problems:
            say(otherwise)
        sys.exit(not self.complete)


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
