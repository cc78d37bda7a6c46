"""A row: one thing that an overseer cares about, with a revision of what it means."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lab.formats.revisions import revision
from lab.text import one_line

__all__ = ["Row", "make_row", "revision"]


@dataclass(frozen=True)
class Row:
    key: str
    revision: str
    source: str
    summary: str
    facts: Mapping[str, Any]
    open: bool = False
    """Whether it asks for attention when the eyes first arm: unfinished work, an open question, a fault."""
    routine: bool = False
    """Whether the autopilot deals with it, so that the overseer is not told. It is no part of the revision."""


def make_row(
    key: str,
    source: str,
    summary: str,
    facts: Mapping[str, Any],
    *,
    meaning: object = None,
    open: bool = False,
    routine: bool = False,
) -> Row:
    """Return a row whose revision covers `meaning`, or all its facts if no meaning is given."""
    covered = facts if meaning is None else meaning
    return Row(key, revision(covered), source, one_line(summary, 200), facts, open, routine)
