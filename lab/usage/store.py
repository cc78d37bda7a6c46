"""A root's model calls, copied from its runs' signals into a database that outlives them.

`collect` copies what is new. `read` writes nothing: it adds what is not copied yet to what is, so both give the same.
"""

import json
import math
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass, fields, replace
from pathlib import Path
from sqlite3 import Connection
from typing import Any, NamedTuple

from lab import runs
from lab.roots import make_state_dir, state_dir
from lab.system.files import names_in
from lab.system.sqlite import transaction
from lab.usage import Spend
from lab.usage.prices import QUARTER_HOUR, list_price
from lab.usage.schema import VERSIONS, Priced
from lab.usage.signals import Call, News, Progress, read_news
from lab.work import all_work, unpruned_work
from lab.work.finished import open_seats

_PROGRESS = [each.name for each in fields(Progress)]
_SUMS = "max(at), sum(input), sum(output), sum(cache_read), sum(cache_write), sum(usd)"
_OF_SEATS = "(:seats IS NULL OR seat IN (SELECT value FROM json_each(:seats)))"
_WORTH_REMEMBERING = 16_384  # Bytes.

_quiet: dict[Path, tuple[tuple[int, int], int]] = {}
"""For a file of signals: its inode and copied offset, and the offset up to which the rest is not about usage."""


class RunUsage(NamedTuple):
    seat: str
    id: str
    task: str | None
    role: str
    profile: str
    harness: str
    progress: Progress


@dataclass(frozen=True)
class Usage:
    spends: list[Spend]
    runs: list[RunUsage]
    """Oldest first within a seat."""


class _Uncopied(NamedTuple):
    run: RunUsage
    since: int
    """The offset in its signals from which this was read."""
    calls: list[tuple[Call, Priced]]


def usage_dir(root: Path) -> Path:
    return state_dir(root) / "usage"


def collect(root: Path, seats: Collection[str] | None = None) -> None:
    """Copy what is new in these seats, or in all. If it raises, their runs' folders must not be deleted."""
    with _reading(root) as db:
        uncopied = list(_uncopied(root, db, _stored_runs(db, seats), seats))
    if not uncopied:
        return
    make_state_dir(root)
    usage_dir(root).mkdir(exist_ok=True)
    with transaction(_file(root), VERSIONS) as db:
        offsets = {key: run.progress.offset for key, run in _stored_runs(db, seats).items()}
        if any(offsets.get((each.run.seat, each.run.id), 0) != each.since for each in uncopied):
            uncopied = list(_uncopied(root, db, _stored_runs(db, seats), seats))  # Another process came between.
        for each in uncopied:
            _save(db, each)


@contextmanager
def renaming(root: Path, seat: str, new_seat: str, task: str) -> Iterator[None]:
    """Wrap the renaming of a seat's folder. Its calls then count for `new_seat` and `task`."""
    collect(root, [seat])
    if not _file(root).exists():
        yield
        return
    with transaction(_file(root), VERSIONS) as db:
        db.execute("UPDATE runs SET seat = ?, task = ? WHERE seat = ?", (new_seat, task, seat))
        yield


def read(
    root: Path,
    since: float = 0,
    seats: Collection[str] | None = None,
    by_time: bool = False,
    reprice: Callable[[Spend, Priced], Spend] = lambda spend, _: spend,
) -> Usage:
    """The calls made from `since` on. With `by_time`, no Spend covers more than a quarter of an hour."""
    # The agents of work that was pruned before `since` had ended by then, so their runs are passed over.
    active = open_seats(root, or_pruned_after=since) if since and seats is None else seats
    with _reading(root) as db:
        known = _stored_runs(db, active)
        rows = _stored_sums(db, since, seats, by_time) if db else []
        for each in list(_uncopied(root, db, known, active)):
            known[each.run.seat, each.run.id] = each.run
            sums = _by_quarter([(call, priced) for call, priced in each.calls if call.at >= since])
            owner = each.run.seat, each.run.task, each.run.role, each.run.profile
            rows += [(priced, *owner, model, *numbers) for (model, _, priced), numbers in sums.items()]
    spends = [reprice(Spend._make(row[1:]), Priced(row[0])) for row in rows]
    return Usage(spends, [known[key] for key in sorted(known)])


def _file(root: Path) -> Path:
    return usage_dir(root) / "usage.db"


@contextmanager
def _reading(root: Path) -> Iterator[Connection | None]:
    if not _file(root).exists():
        yield None
        return
    with transaction(_file(root), VERSIONS, write=False) as db:
        yield db


def _chosen(seats: Collection[str] | None) -> dict[str, object]:
    return {"seats": None if seats is None else json.dumps(list(seats))}


def _stored_runs(db: Connection | None, seats: Collection[str] | None) -> dict[tuple[str, str], RunUsage]:
    query = f"SELECT seat, id, task, role, profile, harness, {', '.join(_PROGRESS)} FROM runs WHERE {_OF_SEATS}"
    rows = db.execute(query, _chosen(seats)) if db else ()
    return {(row[0], row[1]): RunUsage._make([*row[:6], Progress(*row[6:])]) for row in rows}


def _stored_sums(db: Connection, since: float, seats: Collection[str] | None, by_time: bool) -> list[Sequence[Any]]:
    """Return rows of a Priced and a Spend's fields.

    Whole quarters come from their sums, and the one in which `since` falls from its calls.
    """
    first = math.ceil(since / QUARTER_HOUR)
    query = f"""
        SELECT priced, seat, task, role, profile, model, {_SUMS}, sum(calls) FROM quarters JOIN runs ON run = number
        WHERE quarter >= :first AND {_OF_SEATS} GROUP BY run, model, {"quarter," if by_time else ""} priced
        UNION ALL
        SELECT priced, seat, task, role, profile, model, {_SUMS}, count(*)
        FROM calls INDEXED BY calls_by_time JOIN runs ON run = number
        WHERE at >= :since AND at < :first * {QUARTER_HOUR} AND {_OF_SEATS} GROUP BY run, model, priced
    """
    return db.execute(query, _chosen(seats) | {"first": first, "since": since}).fetchall()


def _uncopied(
    root: Path, db: Connection | None, known: Mapping[tuple[str, str], RunUsage], seats: Collection[str] | None
) -> Iterator[_Uncopied]:
    owners: dict[str, tuple[str | None, str]] = {runs.OVERSEER: (None, runs.OVERSEER)}
    unread_work = iter((unpruned_work, all_work))  # Finished work is read only for a seat that no other has.
    for seat in runs.seats(root) if seats is None else seats:
        seat_dir = runs.seat_dir(root, seat)
        for name in (name for name in names_in(seat_dir) if name[0].isdigit()):
            run = known.get((seat, name))
            before = run.progress if run else Progress()
            try:
                file = os.stat(f"{seat_dir}/{name}/signals.jsonl")
                if file.st_size == before.offset:
                    continue
                news = _news(seat_dir / name / "signals.jsonl", before, file)
            except (FileNotFoundError, NotADirectoryError):
                continue
            if news.progress == before or not (db or _is_about_usage(news)):  # No database for nothing.
                continue
            if not run:
                for read_work in unread_work if seat not in owners else ():
                    owners |= {each.id: (work.task, each.role) for work in read_work(root) for each in work.assignments}
                    if seat in owners:
                        break
                task, role = owners.get(seat, (None, "unknown"))
                record = runs.load(seat_dir / name)
                launched = (record.profile, record.harness) if record else ("", "")
                run = RunUsage(seat, name, task, role, *launched, before)
            elif db:
                for repeated in _stored_ids(db, run, news.calls):
                    del news.calls[repeated]
            calls = [_priced(call) for call in news.calls.values()]
            yield _Uncopied(run._replace(progress=news.progress), before.offset, calls)


def _news(path: Path, before: Progress, file: os.stat_result) -> News:
    """As `read_news`. Signals that say nothing of usage are never copied, so a process remembers how far they go."""
    start, (known_as, quiet_to) = before, _quiet.get(path, (None, 0))
    if known_as == (file.st_ino, before.offset) and quiet_to <= file.st_size:
        start = replace(before, offset=quiet_to)
    news = read_news(path, start, file.st_size, file.st_mtime)
    says_nothing = not news.calls and replace(news.progress, offset=before.offset) == before
    if says_nothing and file.st_size - before.offset > _WORTH_REMEMBERING:
        _quiet[path] = (file.st_ino, before.offset), news.progress.offset
    return news


def _stored_ids(db: Connection, run: RunUsage, ids: Collection[str]) -> list[str]:
    query = """SELECT id FROM calls WHERE run = (SELECT number FROM runs WHERE seat = ? AND id = ?)
        AND id IN (SELECT value FROM json_each(?))"""
    return [row[0] for row in db.execute(query, (run.seat, run.id, json.dumps(list(ids))))]


def _priced(call: Call) -> tuple[Call, Priced]:
    if call.usd is not None:
        return call, Priced.BY_TOKENS if call.usd and any(call.tokens) else Priced.APART
    usd = list_price(call.model, call.tokens, call.at, call.service_tier)
    return call._replace(usd=usd), Priced.NOT if usd is None else Priced.BY_TOKENS


def _is_about_usage(news: News) -> bool:
    return bool(news.calls) or news.progress != Progress(news.progress.offset)


_Sums = tuple[float, int, int, int, int, float | None, int]


def _by_quarter(calls: list[tuple[Call, Priced]]) -> dict[tuple[str, int, Priced], _Sums]:
    groups: dict[tuple[str, int, Priced], list[Call]] = {}
    for call, priced in calls:
        groups.setdefault((call.model, int(call.at // QUARTER_HOUR), priced), []).append(call)
    sums: dict[tuple[str, int, Priced], _Sums] = {}
    for (model, quarter, priced), group in groups.items():
        tokens = [sum(column) for column in zip(*(call.tokens for call in group), strict=True)]
        usd = None if priced is Priced.NOT else math.fsum(call.usd or 0 for call in group)
        last = max(call.at for call in group)
        sums[model, quarter, priced] = (last, tokens[0], tokens[1], tokens[2], tokens[3], usd, len(group))
    return sums


def _save(db: Connection, uncopied: _Uncopied) -> None:
    run = uncopied.run
    changes = ", ".join(f"{name} = excluded.{name}" for name in _PROGRESS)
    values = (*run[:6], *astuple(run.progress))
    marks = ", ".join("?" * len(values))
    db.execute(f"INSERT INTO runs VALUES (NULL, {marks}) ON CONFLICT (seat, id) DO UPDATE SET {changes}", values)
    number = db.execute("SELECT number FROM runs WHERE seat = ? AND id = ?", (run.seat, run.id)).fetchone()[0]
    db.executemany(
        "INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        ((number, call.id, call.at, call.model, *call.tokens[:4], call.usd, priced) for call, priced in uncopied.calls),
    )
    added = ("input", "output", "cache_read", "cache_write", "usd", "calls")
    db.executemany(
        f"""INSERT INTO quarters VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (run, model, quarter, priced)
        DO UPDATE SET at = max(at, excluded.at), {", ".join(f"{name} = {name} + excluded.{name}" for name in added)}""",
        ((number, *key, *sums) for key, sums in _by_quarter(uncopied.calls).items()),
    )
