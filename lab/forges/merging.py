"""Merge one exact commit on a forge.

Forges return one status for several causes, so the outcome is found by reading the pull request again.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import anyio

from lab.forges.model import Forge, ForgeError, LostReply, MergeMethod, PullId, Refused, attempt

Outcome = Literal["merged", "already_merged", "head_moved", "conflict", "refused", "not_ready", "unknown"]
_RETRYABLE = re.compile("try again later|base branch was modified", re.IGNORECASE)


@dataclass(frozen=True)
class Merge:
    outcome: Outcome
    message: str
    head: str | None = None
    """The head that the pull request has now. With `already_merged`, it may not be the expected one."""
    commit: str | None = None


async def merge(
    forge: Forge,
    id: PullId,
    head: str,
    *,
    method: MergeMethod = "merge",
    checkout: Path | None = None,
    patience: float = 60,
) -> Merge:
    """Merge `head`, and no other commit. Safe to call again after any outcome. If it raises, it merged nothing.

    While the forge is still testing the merge, it is asked again for `patience` seconds. See `Forge.inspect`
    for `checkout`.
    """
    if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", head):
        raise ValueError(f"not a full commit id: {head!r}")  # Given none, a forge merges whatever is there.
    deadline = anyio.current_time() + patience
    while True:
        result = await _merge_once(forge, id, head, method, checkout)
        if result.outcome != "not_ready" or anyio.current_time() >= deadline:
            return result
        await anyio.sleep(1)


async def _merge_once(forge: Forge, id: PullId, head: str, method: MergeMethod, checkout: Path | None) -> Merge:
    error = await attempt(forge.request_merge(id, head, method))
    if error and not isinstance(error, Refused | LostReply):
        raise error
    now = await attempt(forge.inspect(id, checkout))
    if isinstance(now, ForgeError):
        if isinstance(error, Refused):
            raise now
        return Merge("unknown", f"{id} may have been merged, but cannot be read: {now}")

    actual = now.pull.head
    if now.pull.state == "merged":
        if isinstance(error, Refused) or actual != head:
            return Merge("already_merged", f"{id} was already merged, at {actual}.", actual, now.merge_commit)
        return Merge("merged", f"{id} is merged.", actual, now.merge_commit)
    if not isinstance(error, Refused):  # The server may still be at work on it.
        return Merge("unknown", f"{id} does not show as merged yet. {error or ''}".strip(), actual)
    if now.pull.state == "closed":
        return Merge("refused", f"{id} is closed.", actual)
    if actual != head:
        return Merge("head_moved", f"the head of {id} is {actual}, not {head}.", actual)
    if now.mergeability == "conflict":
        return Merge("conflict", f"{id} conflicts with {now.base}.", actual)
    computing = now.mergeability == "unknown" and "not mergeable" in error.cause.lower()
    if computing or _RETRYABLE.search(error.cause):
        return Merge("not_ready", f"the forge is still testing the merge of {id}, or it has a conflict.", actual)
    return Merge("refused", f"{id}: {error}", actual)
