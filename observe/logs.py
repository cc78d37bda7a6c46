"""A task's log: each agent's conversation, each report and each job's output, in order, and a page at a time."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lab import jobs, runs
from lab.agents.receipts import pane_text
from lab.cases.secret_runs import job_group
from lab.errors import OverseerError
from lab.hosts.calls import anywhere
from lab.runs import conversation
from lab.secrets.masking import mask
from lab.settings.last_good import known_settings
from lab.system.files import MIB, read_bytes
from lab.system.stamps import modified_at
from lab.text import printable, without_escapes
from lab.work import Assignment, Work, load_work
from lab.work.handovers import load_handover
from lab.work.secrets import known_secrets

_PAGE = 256 * 1024
_SHOWN_JOBS = ("setup", "verify", "step")
_MARKS = {"told": "> ", "typed": "> ", "command": "$ ", "result": "  ", "output": "  "}

_Read = Callable[[int], Iterator[tuple[int, str, str]]]
"""From a position, yield each later one with a kind and a text."""


@dataclass(frozen=True)
class Entry:
    """The field names are public."""

    source: str
    """An assignment, or a job."""
    kind: str
    """`told`, `typed`, `said`, `command`, `result`, `pane`, `report`, or a job's `output`."""
    text: str

    @property
    def lines(self) -> list[str]:
        first = _MARKS.get(self.kind, "")
        later = "  " if self.kind == "command" else first
        return [((later if at else first) + line).rstrip() for at, line in enumerate(self.text.split("\n"))]


@dataclass(frozen=True)
class Page:
    entries: list[Entry]
    seen: dict[str, int]
    """How far each source has been read. The next page begins there."""
    has_more: bool
    is_over: bool
    """Whether nothing more will come unless someone acts."""


class _Source(NamedTuple):
    at: float
    key: str
    name: str
    read: _Read


@anywhere
def read_page(root: Path, task: str, seen: Mapping[str, int], only: str = "", live_panes: bool = True) -> Page:
    """Read on from `seen`. `only` is a role or an assignment. Without `live_panes`, a pane waits for its end."""
    work, handover = load_work(root, task), load_handover(root, task)
    is_driven = bool(handover and handover.state == "open")
    if not work:
        return Page([], dict(seen), False, not is_driven)
    is_over = not (is_driven or work.reserved or any(job.status == "running" for job in jobs.all_jobs(root, work.key)))
    known, entries, now, room = known_secrets(known_settings(root)), list[Entry](), dict(seen), _PAGE if seen else 1
    for source in sorted(_sources(root, work, only, live_panes), key=lambda each: each.at):
        for position, kind, text in source.read(seen.get(source.key, 0)):
            now[source.key] = position
            entries.append(Entry(source.name, kind, text))
            room -= len(text) + 100
            if room <= 0:
                return Page(_cleaned(entries, known), now, True, False)
    return Page(_cleaned(entries, known), now, False, is_over)


def _cleaned(entries: list[Entry], known: Mapping[str, str]) -> list[Entry]:
    """Mask a whole page at once, since each call of the scanner costs more than an entry does."""
    texts = [printable(without_escapes(each.text).expandtabs(4)).strip("\n") for each in entries]
    masked = mask("\n\0\n".join(texts), known).split("\n\0\n")
    masked = masked if len(masked) == len(texts) else [mask(text, known) for text in texts]
    return [Entry(each.source, each.kind, text) for each, text in zip(entries, masked, strict=False)]


def _sources(root: Path, work: Work, only: str, live_panes: bool) -> Iterator[_Source]:
    for each in (each for each in work.begun if only in ("", each.role, each.id)):
        at = each.reserved_at or each.ended_at or float("inf")
        for run in reversed(list(runs.history(root, each.id))):
            at, folder = run.started_at, str(run.folder)
            yield _Source(at, f"{each.id}/{run.id}", each.id, partial(conversation.entries, folder))
            if not conversation.is_noted(folder):
                yield _Source(at, f"{each.id}/{run.id}/pane", each.id, partial(_pane, run, live_panes))
        yield _Source(at, f"{each.id}/report", each.id, partial(_report, each))
    groups = [work.key, *(job_group(run.case) for run in work.shipment.runs if run.case)]
    for job in (job for group in groups for job in jobs.all_jobs(root, group) if not only):
        if job.name.startswith(_SHOWN_JOBS) or job.status in ("failed", "lost"):
            words = job.name.split("-")
            name = "-".join(words[:-2]) if words[0] == "step" else words[0]
            yield _Source(modified_at(job.folder / "job.json") or 0, job.folder.name, name, partial(_output, job))


def _pane(run: runs.Run, live: bool, position: int) -> Iterator[tuple[int, str, str]]:
    with suppress(OverseerError, OSError):
        if position or not (live or run.stopped):
            return
        if run.stopped:
            kept = read_bytes(
                run.folder / conversation.PANE, 64 * MIB, lambda path, how: os.open(path, how | os.O_NOFOLLOW)
            )
            yield 1, "pane", kept.decode(errors="replace")
        elif text := pane_text(run):
            yield 1, "pane", text


def _report(assignment: Assignment, position: int) -> Iterator[tuple[int, str, str]]:
    said, failure = assignment.summary, assignment.failure
    if said and position < 1:
        yield 1, "report", f"Report: {said}"
    if failure and position < 2:
        yield 2, "report", "It reported an error." if failure == said else f"It failed: {failure}"


def _output(job: jobs.Job, position: int) -> Iterator[tuple[int, str, str]]:
    """A position of -1 is after the line that says how it ended."""
    if position < 0:
        return
    with suppress(FileNotFoundError), job.log.open("rb") as log:
        log.seek(position)
        while lines := log.readlines(_PAGE // 4):
            whole = lines if lines[-1].endswith(b"\n") or job.status != "running" else lines[:-1]
            if whole:
                position += sum(map(len, whole))
                yield position, "output", b"".join(whole).decode(errors="replace")
            if whole is not lines:
                break
    if job.status != "running":
        yield -1, "report", "It passed." if job.status == "passed" else f"It failed: {job.cause}."


def as_lines(entries: list[Entry], last_source: str = "", prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield each line with its kind. One of the kind `heading` comes wherever the source changes."""
    for entry in entries:
        if entry.source != last_source:
            yield from (("heading", ""), ("heading", f"== {prefix}{entry.source}"))
        elif entry.kind not in ("result", "output"):
            yield entry.kind, ""
        last_source = entry.source
        yield from ((entry.kind, line) for line in entry.lines)
