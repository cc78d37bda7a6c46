"""A digest in words, which its three forms for people share. Every result is plain text."""

import shlex
import time
from itertools import filterfalse
from typing import NamedTuple

from lab.text import count, one_line
from lab.work.flags import counts_in_words
from overseer.digest.model import Digest, Entry


class Section(NamedTuple):
    key: str
    heading: str
    entries: tuple[Entry, ...]


def sections(digest: Digest) -> list[Section]:
    """Return the sections that have entries. A failed task appears once, under Failed.

    A plan's entry stands for those of its tasks that need nobody.
    """
    needs = tuple(entry for entry in digest.needs if entry not in digest.failed)
    every = (
        Section("needs", "Needs you", needs),
        Section("done", "Done", tuple(filterfalse(_is_member, digest.done))),
        Section("assumptions", "Assumed", digest.assumptions),
        Section("running", "Running", tuple(filterfalse(_is_member, digest.running))),
        Section("failed", "Failed", tuple(each for each in digest.failed if each.command or not _is_member(each))),
    )
    return [section for section in every if section.entries]


def _is_member(entry: Entry) -> bool:
    return bool(entry.plan and entry.task)


def tree(entry: Entry) -> list[tuple[str, str]]:
    """Return a line and a phase for each task of a plan. A part is left out unless it is being checked or is stuck."""
    quiet = ("queued", "awaiting_approval", "approved", "merged", "done", "cancelled")
    shown = [(lines, task) for lines, task in entry.tree if task.key or task.phase not in quiet]
    last = max((at for at, (lines, _) in enumerate(shown) if len(lines) == 3), default=0)
    rows = []
    for at, (lines, task) in enumerate(shown):
        if at >= last:  # The tree now ends here, so its trunk must too.
            lines = ("└─ " if at == last else "   ") + lines[3:]
        rows.append((lines + one_line(task.label), task.phase.replace("_", " ")))
    return rows


def headline(digest: Digest) -> str:
    needs, sizes = len(digest.needs), {section.key: len(section.entries) for section in sections(digest)}
    parts = [f"{needs} need{'s' * (needs == 1)} you" if needs else "Nothing needs you", f"{sizes.get('done', 0)} done"]
    parts += [count(len(digest.assumptions), "assumption")] if digest.assumptions else []
    parts += [f"{sizes[word]} {word}" for word in ("running", "failed") if word in sizes]
    parts += [count(digest.flakes, "flaky check")] if digest.flakes else []
    return ", ".join(parts) + "."


def cost(digest: Digest) -> str:
    """Word the cost, or return an empty string if no call is recorded, which is not a cost of zero."""
    return f"Cost: {digest.cost}." if digest.cost.calls else ""


def period(digest: Digest) -> str:
    return f"{digest.root.name}, since {clock(digest.since, digest.at)}"


def clock(moment: float, now: float) -> str:
    """Local time, with as much of the date as it takes."""
    same_day = time.localtime(moment)[:3] == time.localtime(now)[:3]
    pattern = "%H:%M" if same_day else "%a %H:%M" if now - moment < 6 * 86400 else "%d %b %H:%M"
    return time.strftime(pattern, time.localtime(moment))


def label(entry: Entry) -> str:
    """What the entry is about: `Approve: Add a limit`, or the title alone."""
    return f"Approve: {entry.title}" if entry.kind == "approval" and (entry.head or entry.is_plan) else entry.title


def commands(entry: Entry) -> list[str]:
    look = [f"overseer diff {shlex.quote(entry.name)}"] if entry.kind == "approval" and entry.head else []
    if entry.kind == "approval" and entry.is_plan and not entry.head:
        look = [f"overseer plan show {entry.plan}"]
    return [*look, entry.command] if entry.command else []


def flags(entry: Entry) -> list[str]:
    """Return a line for each kind of flag, and one with the test counts."""
    kinds = dict.fromkeys(flag.kind for flag in entry.flags)
    lines = [one_line(f"{kind}: " + "; ".join(x.summary for x in entry.flags if x.kind == kind), 400) for kind in kinds]
    return lines + [f"tests: {counts_in_words(entry.tests, entry.base_tests)}"] * bool(entry.tests)
