"""One cause is one need, however many files or tasks it touches."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from lab.text import count, one_line
from observe.model import Need
from observe.rows import Row

_QUOTED = re.compile(r"'[^']*'")
_NAMED = 5


def by_fault(rows: Iterable[Row]) -> list[list[Row]]:
    """Group the `invalid:` rows that have the same cause, whichever id or value each one quotes."""
    groups: dict[str, list[Row]] = {}
    for row in sorted((row for row in rows if row.key.startswith("invalid:")), key=lambda row: row.key):
        groups.setdefault(_QUOTED.sub("", row.facts["cause"]), []).append(row)
    return list(groups.values())


def one_per_awaited_task(needs: Iterable[Need], awaited: Mapping[str, str]) -> Iterator[Need]:
    """Merge the needs of the tasks that one task holds up. `awaited` names that task for each need's subject."""
    groups: dict[str, list[Need]] = {}
    for need in needs:
        if need.kind == "dependency" and need.subject in awaited:
            groups.setdefault(awaited[need.subject].lower(), []).append(need)
        else:
            yield need
    for group in groups.values():
        first, *others = sorted({need.subject for need in group})
        names = ", ".join(others[:_NAMED]) + (" and more" if len(others) > _NAMED else "")
        also = f" That holds up {count(len(others), 'other task')} too: {names}." if others else ""
        yield from (
            replace(need, summary=one_line(need.summary + also, 700)) for need in group if need.subject == first
        )
