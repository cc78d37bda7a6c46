"""Merge one exact commit on a forge.

Forges return one status for several causes, so the outcome is found by reading the pull request again.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import anyio

from lab.forges.model import (
    Action,
    Details,
    Forge,
    ForgeError,
    LostReply,
    MergeMethod,
    MergeState,
    PullId,
    Refused,
    attempt,
)

Outcome = Literal["merged", "already_merged", "head_moved", "base_moved", "conflict", "refused", "not_ready", "unknown"]
_RETRYABLE = re.compile("try again later|base branch was modified", re.IGNORECASE)
# For rules that the forge's state did not foretell, as on Gitea, where only admins may read them all.
_REFUSALS: dict[Action, str] = {
    "update": "behind the base|not up to date|head branch is out of date",
    "wait": "status checks?\\b.*(expected|in progress|queued|pending)|head branch was modified",
    "person": "approv|review|conversation|requested changes",
    "enqueue": "through the merge queue",
}


@dataclass(frozen=True)
class Merge:
    outcome: Outcome
    message: str
    head: str | None = None
    """The head that the pull request has now. With `already_merged`, it may not be the expected one."""
    commit: str | None = None
    state: MergeState | None = None
    """With `refused` or `not_ready`: what the rule that stands in the way calls for."""


async def merge(
    forge: Forge,
    id: PullId,
    head: str,
    *,
    method: MergeMethod = "merge",
    checkout: Path | None = None,
    patience: float = 60,
    message: str = "",
    judged: Details | None = None,
) -> Merge:
    """Merge `head`, and no other commit. Safe to call again after any outcome. If it raises, it merged nothing.

    Nothing is sent while a rule stands in the way, since GitHub lets an admin merge over it. `judged` is the pull
    request as the caller has just read it; the merge is then not tried again on another base than that had.
    While the forge is still testing the merge, it is asked again for `patience` seconds. See `Forge.inspect`
    for `checkout`.
    """
    if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", head):
        raise ValueError(f"not a full commit id: {head!r}")  # Given none, a forge merges whatever is there.
    deadline, now = anyio.current_time() + patience, judged
    while True:
        now = now or await forge.inspect(id, checkout)
        result = _obstacle(id, head, now)
        if not result and judged and now.base_head != judged.base_head:
            result = Merge("base_moved", f"{now.base} has just moved.", head)
        result = result or await _merge_once(forge, id, head, method, checkout, message)
        if result.outcome != "not_ready" or anyio.current_time() >= deadline:
            return result
        await anyio.sleep(1)
        now = None


def _obstacle(id: PullId, head: str, now: Details) -> Merge | None:
    actual, state = now.pull.head, now.state
    if now.pull.state == "merged":
        return Merge("already_merged", f"{id} was already merged, at {actual}.", actual, now.merge_commit)
    if now.pull.state == "closed":
        return Merge("refused", f"{id} is closed.", actual)
    if actual != head:
        return Merge("head_moved", f"the head of {id} is {actual}, not {head}.", actual)
    if now.mergeability == "conflict":
        return Merge("conflict", f"{id} conflicts with {now.base}.", actual)
    if now.pull.draft:
        return Merge("refused", f"{id} is a draft.", actual)
    if state.action != "merge":
        return Merge("not_ready" if state.brief else "refused", f"{id}: {state.why}.", actual, state=state)
    return None


async def _merge_once(
    forge: Forge, id: PullId, head: str, method: MergeMethod, checkout: Path | None, message: str
) -> Merge:
    error = await attempt(forge.request_merge(id, head, method, message))
    if error and not isinstance(error, Refused | LostReply):
        raise error
    now = await attempt(forge.inspect(id, checkout))
    if isinstance(now, ForgeError):
        if isinstance(error, Refused):
            raise now
        return Merge("unknown", f"{id} may have been merged, but cannot be read: {now}")

    actual = now.pull.head
    if not isinstance(error, Refused):
        if now.pull.state != "merged":  # The server may still be at work on it.
            return Merge("unknown", f"{id} does not show as merged yet. {error or ''}".strip(), actual)
        if actual == head:
            return Merge("merged", f"{id} is merged.", actual, now.merge_commit)
    if found := _obstacle(id, head, now):
        return found
    assert error
    computing = now.mergeability == "unknown" and "not mergeable" in error.cause.lower()
    if computing or _RETRYABLE.search(error.cause):
        why = f"the forge is still testing the merge of {id}, or it has a conflict"
        return Merge("not_ready", f"{why}.", actual, state=MergeState("wait", why))
    return Merge("refused", f"{id}: {error}", actual, state=refusal_state(error))


def refusal_state(error: ForgeError) -> MergeState:
    """What a refusal calls for, going by its words. One that is not recognised holds the task, and is quoted."""
    actions = (action for action, words in _REFUSALS.items() if re.search(words, error.cause, re.IGNORECASE))
    return MergeState(next(actions, "hold"), f"the forge refused the merge: {error.cause}")
