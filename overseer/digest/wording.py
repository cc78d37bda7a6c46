"""A digest in words, which its three forms for people share. Every result is plain text."""

import shlex
import time
from typing import NamedTuple

from lab.text import count
from overseer.digest.model import Digest, Entry


class Section(NamedTuple):
    key: str
    heading: str
    entries: tuple[Entry, ...]


def sections(digest: Digest) -> list[Section]:
    """Return the sections that have entries. A failed task appears once, under Failed."""
    needs = tuple(entry for entry in digest.needs if entry not in digest.failed)
    every = (
        Section("needs", "Needs you", needs),
        Section("done", "Done", digest.done),
        Section("assumptions", "Assumed", digest.assumptions),
        Section("running", "Running", digest.running),
        Section("failed", "Failed", digest.failed),
    )
    return [section for section in every if section.entries]


def headline(digest: Digest) -> str:
    needs = len(digest.needs)
    parts = [f"{needs} need{'s' * (needs == 1)} you" if needs else "Nothing needs you", f"{len(digest.done)} done"]
    parts += [count(len(digest.assumptions), "assumption")] if digest.assumptions else []
    parts += [f"{len(entries)} {word}" for word in ("running", "failed") if (entries := getattr(digest, word))]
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
    return f"Approve: {entry.title}" if entry.kind == "approval" and entry.head else entry.title


def commands(entry: Entry) -> list[str]:
    look = [f"overseer diff {shlex.quote(entry.name)}"] if entry.kind == "approval" and entry.head else []
    return [*look, entry.command] if entry.command else []
