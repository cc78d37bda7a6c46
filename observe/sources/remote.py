"""Pull requests: one source for each server in use, and three rows for each pull request."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import anyio

from lab.errors import OverseerError
from lab.forges.addresses import BadEntry, Entry, known_servers, parse_entry
from lab.forges.markers import markers
from lab.forges.model import Failure, ForgeError, PullId, Remark, Seen
from lab.settings import Settings
from lab.settings.sections import Server
from lab.text import count, one_line
from lab.work import unpruned_work
from observe import routine
from observe.reading import Fault, Reading, Source, Watch
from observe.rows import Row, make_row

_SETTING = ("observe", "remote", "pull_requests")
_NO_SERVER = "invalid"


def sources(root: Path, settings: Settings) -> list[Source]:
    """Return the sources of pull requests.

    They cover those that the settings list, and ours until their tasks are pruned.
    """
    pulls = (work.shipment.pull for work in unpruned_work(root))
    also = [Entry(pull.server, pull.repo, pull.number) for pull in pulls if pull and pull.number]
    written = settings.config.observe.remote.pull_requests
    if not written and not also:
        return []
    servers = known_servers(settings)
    listed: defaultdict[str, list[Entry | OverseerError]] = defaultdict(list)
    for index, item in enumerate(written):
        try:
            entry = parse_entry(item, servers)
            listed[entry.server].append(entry)
        except BadEntry as bad:
            listed[bad.server or _NO_SERVER].append(settings.error((*_SETTING, index), bad.cause, bad.remedy))
    for entry in also:
        listed[entry.server].append(entry)
    return [Remote(root, name, servers.get(name), entries) for name, entries in sorted(listed.items())]


@dataclass(frozen=True)
class Remote:
    root: Path
    server_name: str
    server: Server | None
    entries: Sequence[Entry | OverseerError]
    interval: float = 0
    """How often it is read, if regularly. All projects with the same interval then share one poll."""
    remote = True

    @property
    def name(self) -> str:
        return f"remote:{self.server_name}"

    @property
    def deadline(self) -> float:
        return 30 + 2 * len(self.entries)

    def watches(self) -> Sequence[Watch]:
        return ()

    async def read(self) -> Reading:
        pulls, mistakes = await anyio.to_thread.run_sync(self._resolve)
        problems = [(ForgeError("config", str(mistake)), None) for mistake in mistakes]
        if not (self.server and pulls):
            return Reading(fault=_fault(problems))
        rows: list[Row] = []
        failures: list[tuple[ForgeError, PullId | None]] = [*problems]
        answers = await _poll(self.server, pulls, self.interval)
        for pull in pulls:
            seen = answers[pull]
            parts = (seen.remarks, seen.checks) if isinstance(seen, Seen) else (seen,)
            failures += [(part, pull) for part in parts if isinstance(part, ForgeError)]
            if isinstance(seen, Seen):
                rows += pull_rows(self.server_name, self.server, pull, seen)
        return await anyio.to_thread.run_sync(routine.marked, self.root, Reading(rows, _fault(failures)))

    def _resolve(self) -> tuple[list[PullId], list[OverseerError]]:
        pulls, mistakes = set(), []
        for entry in self.entries:
            if isinstance(entry, OverseerError):
                mistakes.append(entry)
            elif not self.server:
                mistakes.append(OverseerError(f"there is no server '{entry.server}'", "Add it under 'servers'"))
            else:
                try:
                    pulls.add(entry.resolve(self.root, self.server))
                except OverseerError as error:
                    mistakes.append(OverseerError(f"pull request {entry.number}: {error.cause}", error.remedy))
        return sorted(pulls), mistakes


def paced(source: Source, interval: float) -> Source:
    return replace(source, interval=interval) if isinstance(source, Remote) else source


def pull_rows(name: str, server: Server, id: PullId, seen: Seen) -> Iterator[Row]:
    pull = seen.pull
    title = one_line(pull.title, 300)
    shared = {"forge": server.kind, "server": name, "repo": id.repo, "number": id.number}
    shared |= {"title": title, "author": one_line(pull.author, 100), "url": one_line(pull.url, 500)}

    def row(kind: str, news: str, facts: Mapping[str, object], meaning: object) -> Row:
        key, summary = f"{kind}:{name}/{id}", f"{news}: {title}"
        return make_row(key, f"remote:{name}", summary, {**shared, **facts}, meaning=meaning, open=pull.state == "open")

    event = "draft" if pull.draft and pull.state == "open" else pull.state
    state = {"state": pull.state, "draft": pull.draft, "head": pull.head}
    hint = {"merge_hint": seen.merge_hint} if seen.merge_hint else {}
    yield row("pr", event, {"event": event, **state, **hint}, [state, pull.title])
    if not isinstance(seen.remarks, ForgeError):
        theirs = [remark for remark in seen.remarks if not markers(remark.text)]
        meaning = sorted({(remark.kind, remark.id, *remark.text.splitlines()) for remark in theirs})
        yield row("pr-activity", *_latest(theirs), meaning)
    if not isinstance(seen.checks, ForgeError):
        checks = {"head": pull.head, "result": seen.checks}
        news = "no checks" if seen.checks == "none" else f"checks {seen.checks}"
        yield row("pr-checks", news, {"event": "checks", **checks}, checks)


async def _poll(server: Server, pulls: Sequence[PullId], interval: float) -> Mapping[PullId, Seen | ForgeError]:
    from lab.forges.polling import poll

    return await poll(server, pulls, interval)


def _latest(remarks: Sequence[Remark]) -> tuple[str, dict[str, object]]:
    """Return a summary and facts for the newest remark. Its text stays out: rows end up in prompts."""
    comments = sum(remark.kind in ("comment", "inline_comment") for remark in remarks)
    facts: dict[str, object] = {"event": "none", "comments": comments, "reviews": len(remarks) - comments}
    if not remarks:
        return "no comments or reviews", facts
    last = max(remarks, key=lambda remark: (remark.at, remark.kind != "inline_comment", remark.id, remark.kind))
    author = one_line(last.author, 100)
    facts |= {"event": last.kind, "author": author} | ({"url": one_line(last.url, 500)} if last.url else {})
    what = "dismissed review" if last.kind == "dismissed" else last.kind.replace("_", " ")
    return f"{what} by {author}", facts


def _fault(failures: Sequence[tuple[ForgeError, PullId | None]]) -> Fault | None:
    """The gravest failure, so that the class does not depend on the order of entries or replies."""
    if not failures:
        return None
    error, _ = min(failures, key=lambda failure: get_args(Failure).index(failure[0].kind))
    hit = list(dict.fromkeys(pull for other, pull in failures if pull and str(other) == str(error)))
    place = "" if not hit else f"{hit[0]}: " if len(hit) == 1 else f"{hit[0]} and {len(hit) - 1} more: "
    others = len({str(other) for other, _ in failures}) - 1
    return Fault(error.kind, f"{place}{error}" + (f" And {count(others, 'other problem')}." if others else ""))
