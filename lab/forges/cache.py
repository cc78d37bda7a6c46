"""A disk cache of ETags and rate limits, shared by the user's processes. Losing it only costs extra requests."""

import hashlib
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
from platformdirs import user_cache_path

from lab.errors import OverseerError
from lab.system.backoff import doubling
from lab.system.files import Busy, locked, read_record, write_record

LONGEST_HOLD = 86400
_REFUSALS = doubling(60, 900)


def recall(key: str) -> dict[str, Any]:
    """Return the fields cached under `key`, or an empty dict if there are none or they cannot be read."""
    with suppress(OSError, OverseerError):
        return read_record(_file(key)) or {}
    return {}


def remember(key: str, fields: Mapping[str, object]) -> None:
    with suppress(OSError):
        _file(key).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_record(_file(key), fields)


def held_until(key: str) -> float | None:
    """Return the time until which requests under `key` are blocked, or None if they are not."""
    until: float = recall(key).get("until", 0)
    return until if 0 < until - time.time() <= LONGEST_HOLD else None


def hold(key: str, seconds: float | None = None, *, spare: int = 0) -> float:
    """Block requests under `key`, and return the time at which the block ends.

    Without `seconds` it lasts a minute, doubled for each refusal in a row. The first `spare` refusals block nothing.
    """
    now, before, in_force = time.time(), recall(key), held_until(key)
    refusals = before.get("refusals", 0) if now - before.get("until", 0) < _REFUSALS.delays[-1] else 0
    refusals += not in_force  # Requests that were already under way count as one.
    stated = seconds is not None
    if seconds is None:
        seconds = 0 if refusals <= spare else _REFUSALS.after(refusals - spare)
    until = max(now + min(seconds, LONGEST_HOLD), in_force or 0)
    remember(key, {"until": until, "refusals": refusals, "stated": stated})
    return until


def note_write(site: str) -> None:
    remember(f"write {site}", {"at": time.time()})


def last_write(site: str) -> float:
    """Return when any of the user's processes last wrote to the server."""
    at: float = recall(f"write {site}").get("at", 0)
    return at


@asynccontextmanager
async def turn(key: str) -> AsyncIterator[None]:
    """Hold a lock that other processes heed too, without keeping this one's other tasks waiting."""
    _file(key).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as held:
        while True:
            with suppress(Busy):
                held.enter_context(locked(_file(key).with_suffix(".lock"), timeout=0))
                break
            await anyio.sleep(0.1)
        yield


def _file(key: str) -> Path:
    """Return the cache file for `key`. It is named by a hash, because a key may contain a token."""
    return user_cache_path("overseer") / "forges" / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"
