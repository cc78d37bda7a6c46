"""The usage database's versions, each as the step from the one before."""

from enum import IntEnum
from sqlite3 import Connection

from lab.system.sqlite import Upgrade
from lab.usage import models
from lab.usage.prices import QUARTER_HOUR, Tokens, list_price


class Priced(IntEnum):
    """What a call's dollars rest on."""

    NOT = 0
    BY_TOKENS = 1
    APART = 2
    """The harness gave dollars with no tokens, or tokens with no dollars, so that no rate leads to the price."""


_TABLES = """
    CREATE TABLE runs (
        number INTEGER PRIMARY KEY, seat TEXT NOT NULL, id TEXT NOT NULL, task TEXT COLLATE NOCASE, role TEXT NOT NULL,
        profile TEXT NOT NULL, harness TEXT NOT NULL, offset INTEGER NOT NULL, context INTEGER, context_limit INTEGER,
        skipped INTEGER NOT NULL, problem TEXT NOT NULL, UNIQUE (seat, id)
    );
    CREATE TABLE calls (
        run INTEGER NOT NULL, id TEXT NOT NULL, at REAL NOT NULL, model TEXT NOT NULL, input INTEGER NOT NULL,
        output INTEGER NOT NULL, cache_read INTEGER NOT NULL, cache_write INTEGER NOT NULL, usd REAL,
        PRIMARY KEY (run, id)
    ) WITHOUT ROWID;
    CREATE INDEX calls_by_time ON calls (at);
    -- The sums of `calls` for each quarter of an hour, so that no report reads every call.
    CREATE TABLE quarters (
        run INTEGER NOT NULL, model TEXT NOT NULL, quarter INTEGER NOT NULL, priced INTEGER NOT NULL, at REAL NOT NULL,
        input INTEGER NOT NULL, output INTEGER NOT NULL, cache_read INTEGER NOT NULL, cache_write INTEGER NOT NULL,
        usd REAL, calls INTEGER NOT NULL, PRIMARY KEY (run, model, quarter, priced)
    ) WITHOUT ROWID
"""


def _price_again(db: Connection) -> None:
    """Add `Priced` to each call. Version 1 also billed local models as hosted ones, and did not know Bedrock's ids."""
    db.execute(f"ALTER TABLE calls ADD COLUMN priced INTEGER NOT NULL DEFAULT {Priced.BY_TOKENS}")
    no_tokens = "input + output + cache_read + cache_write = 0"
    db.execute(f"UPDATE calls SET priced = {Priced.APART} WHERE usd = 0 OR {no_tokens}")

    db.create_function("is_mispriced", 1, lambda model: models.is_local(model) or models.has_ollama_tag(model))
    db.create_function("list_price", 6, lambda model, at, *counts: list_price(model, Tokens(*counts), at))
    db.execute(f"""
        UPDATE calls
        SET usd = list_price(model, at, input, output, cache_read, cache_write), priced = {Priced.BY_TOKENS}
        WHERE usd IS NULL
            OR priced = {Priced.BY_TOKENS} AND model IN (SELECT model FROM quarters WHERE is_mispriced(model))
    """)
    db.execute(f"UPDATE calls SET priced = {Priced.NOT} WHERE usd IS NULL")

    db.execute("DELETE FROM quarters")
    db.execute(f"""
        INSERT INTO quarters SELECT run, model, CAST(at / {QUARTER_HOUR} AS INTEGER) AS quarter, priced, max(at),
            sum(input), sum(output), sum(cache_read), sum(cache_write), sum(usd), count(*)
        FROM calls GROUP BY run, model, quarter, priced
    """)


VERSIONS: list[Upgrade] = [_TABLES, _price_again]
