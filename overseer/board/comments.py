"""Comments on lines of a diff, and the one rejection in which they reach the worker."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from lab.repository.diffs import Line
from lab.text import one_line


class Anchor(NamedTuple):
    """What a comment is attached to."""

    head: str
    line: Line

    @classmethod
    def at(cls, head: str, line: Line) -> "Anchor":
        """Anchor to a line of code, or to the whole file if `line` is a header or a note."""
        if not line.number:
            return cls(head, Line("file", line.path, line.path))
        # A line that is added in the whole diff is context in the diff since the last review.
        return cls(head, line if line.kind == "removed" else line._replace(kind="context", text=line.text.rstrip("\r")))

    @property
    def place(self) -> str:
        place = f"{self.line.path}:{self.line.number}" if self.line.number else self.line.path
        return one_line(place) + " (a removed line)" * (self.line.kind == "removed")


Comments = dict[Anchor, str]


def rejection(reason: str, comments: Mapping[Anchor, str], head: str) -> str:
    """Join the overall reason and the comments, each with its file, line number and the line itself."""
    parts = [reason.strip()]
    for anchor in sorted(comments, key=lambda anchor: (anchor.line.path, anchor.line.number)):
        version = anchor.head[:7] if re.fullmatch("[0-9a-f]{40,}", anchor.head) else "an earlier version"
        earlier = "" if anchor.head == head else f" (as of {version})"
        code = one_line(anchor.line.text, 200) if anchor.line.number else ""
        parts.append(f"{anchor.place}{earlier}: {comments[anchor]}" + (f"\n    > {code}" if code else ""))
    return "\n\n".join(filter(None, parts))
