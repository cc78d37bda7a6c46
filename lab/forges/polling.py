"""Polling many pull requests: side by side on one server, and once for all the projects that watch it."""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

import anyio

from lab.forges import cache
from lab.forges.addresses import site
from lab.forges.model import Checks, Failure, ForgeError, Pull, PullId, Remark, Seen, attempt
from lab.forges.replies import parse
from lab.forges.tokens import Token, find_token
from lab.settings.forge_kinds import KINDS
from lab.settings.sections import Server

Answers = dict[PullId, Seen | ForgeError]

_MAX_CONCURRENT = 4
_WANTED_FOR = 3  # Intervals for which a pull request stays in the shared poll after a project last asked for it.


async def poll_each(pulls: Sequence[PullId], read: Callable[[PullId], Awaitable[Seen | ForgeError]]) -> Answers:
    """Poll each pull request with a request of its own, for a forge that has no batch query."""
    seen: Answers = {}
    limiter = anyio.Semaphore(_MAX_CONCURRENT)

    async def poll_one(pull: PullId) -> None:
        async with limiter:
            seen[pull] = await attempt(read(pull))

    # The first request goes alone, so that a bad token or a rate limit is hit only once.
    for wave in (pulls[:1], pulls[1:]):
        async with anyio.create_task_group() as group:
            for pull in wave:
                group.start_soon(poll_one, pull)
    return seen


async def poll(server: Server, pulls: Sequence[PullId], interval: float = 0) -> Answers:
    """Poll now; or, for a caller that does so every `interval` seconds, share one poll with all others that do.

    Time is cut into slots of that length. The first caller in a slot polls for everyone who has asked lately, in any
    of the user's processes, and the others take its answers, unless anything newer has become known since.
    """
    try:
        token = await find_token(server)
        if interval and KINDS[server.kind].batched:
            with suppress(OSError):  # Without a cache folder, each project polls alone.
                return await _shared(server, token, pulls, interval)
        if KINDS[server.kind].batched:
            cache.remember(f"polled alone {site(server)}", {"at": time.time()})
        return await _ask(server, token, pulls)
    except ForgeError as error:
        return dict.fromkeys(pulls, error)


async def _ask(server: Server, token: Token | None, pulls: Sequence[PullId]) -> Answers:
    from lab.forges.connection import connect  # It imports the clients, which import this module.

    async with connect(server, token) as forge:
        return await forge.poll(pulls)


async def _shared(server: Server, token: Token | None, pulls: Sequence[PullId], interval: float) -> Answers:
    key = f"{site(server)} {token.secret if token else ''} {interval}"
    asked_at = time.time()
    async with cache.turn(f"wanted {key}"):
        before = cache.recall(f"wanted {key}").items()
        wanted = {name: at for name, at in before if abs(asked_at - at) < _WANTED_FOR * max(interval, 10)}
        cache.remember(f"wanted {key}", wanted | dict.fromkeys(map(str, pulls), asked_at))
    async with cache.turn(f"answers {key}"):
        last = cache.recall(f"answers {key}")
        newer = max(cache.last_write(site(server)), cache.recall(f"polled alone {site(server)}").get("at", 0))
        current = max(asked_at - asked_at % interval, newer) <= last.get("began", 0) <= time.time()
        known: dict[str, Any] = last["answers"] if current else {}
        if all(str(pull) in known for pull in pulls):
            with suppress(ForgeError):
                return {pull: parse(StoredAnswer, known[str(pull)]).answer() for pull in pulls}
            known = {}
        others = (
            PullId(name.rpartition("#")[0], int(name.rpartition("#")[2])) for name in cache.recall(f"wanted {key}")
        )
        began = last["began"] if known else time.time()
        answers = await _ask(server, token, sorted({*pulls, *(pull for pull in others if str(pull) not in known)}))
        kept = {str(pull): asdict(StoredAnswer.of(answer)) for pull, answer in answers.items()}
        cache.remember(f"answers {key}", {"began": began, "answers": known | kept})
        return {pull: answers[pull] for pull in pulls}


@dataclass(frozen=True)
class StoredAnswer:
    """An answer as plain data."""

    pull: Pull | None
    remarks: Sequence[Remark]
    checks: Checks
    merge_hint: str
    errors: Mapping[str, tuple[Failure, str, str]]

    @classmethod
    def of(cls, seen: Seen | ForgeError) -> "StoredAnswer":
        if isinstance(seen, ForgeError):
            return cls(None, (), "none", "", {"pull": (seen.kind, seen.cause, seen.remedy)})
        parts = {"remarks": seen.remarks, "checks": seen.checks}.items()
        errors = {name: (part.kind, part.cause, part.remedy) for name, part in parts if isinstance(part, ForgeError)}
        remarks = () if isinstance(seen.remarks, ForgeError) else seen.remarks
        checks = "none" if isinstance(seen.checks, ForgeError) else seen.checks
        return cls(seen.pull, remarks, checks, seen.merge_hint, errors)

    def answer(self) -> Seen | ForgeError:
        errors = {name: ForgeError(*fields) for name, fields in self.errors.items()}
        if not self.pull:
            return errors["pull"]
        return Seen(self.pull, errors.get("remarks", self.remarks), errors.get("checks", self.checks), self.merge_hint)
