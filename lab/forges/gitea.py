"""Gitea and Forgejo. They have no ETags, and no date or counter moves with every change, so a poll reads it all."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, Literal

import anyio
from pydantic import PositiveInt

from lab.forges.http import Http
from lab.forges.model import Checks, ForgeError, Pull, PullId, Remark, Seen, T, attempt
from lab.forges.replies import MAX_PAGES, Authored, Comment, Review, Sha, Shape, parse, too_long

_PAGE = 50
_AT_ONCE = 4


class _Branch(Shape):
    sha: Sha


class _Pull(Authored):
    state: Literal["open", "closed"]
    merged: bool
    title: str
    head: _Branch
    draft: bool = False

    def pull(self) -> Pull:
        state = "merged" if self.merged else self.state
        return Pull(state, self.draft, self.title, self.head.sha, self.author, self.html_url)


class _Status(Shape):
    context: str
    status: str


class _Combined(Shape):
    statuses: list[_Status] | None


class _Limits(Shape):
    max_response_items: PositiveInt


class Gitea:
    def __init__(self, http: Http) -> None:
        self._http = http
        self._api = f"{http.site}/api/v1"

    async def poll(self, pulls: Sequence[PullId]) -> dict[PullId, Seen | ForgeError]:
        seen: dict[PullId, Seen | ForgeError] = {}
        turns = anyio.Semaphore(_AT_ONCE)

        async def look(pull: PullId) -> None:
            async with turns:
                seen[pull] = await attempt(self._look(pull))

        # The first goes alone, so that a bad token or a limit is met once.
        for wave in (pulls[:1], pulls[1:]):
            async with anyio.create_task_group() as group:
                for pull in wave:
                    group.start_soon(look, pull)
        return seen

    async def _look(self, id: PullId) -> Seen:
        pull = (await self._get(_Pull, f"repos/{id.repo}/pulls/{id.number}")).pull()
        return Seen(pull, await attempt(self._remarks(id)), await attempt(self._checks(id.repo, pull.head)))

    async def _remarks(self, id: PullId) -> list[Remark]:
        path = f"repos/{id.repo}/pulls/{id.number}/reviews"
        comments = await self._list(f"repos/{id.repo}/issues/{id.number}/comments", _comments)
        remarks = [comment.remark("comment") for comment in comments]
        for review in await self._list(path, _reviews, some_hidden=True):
            if review.submitted:
                remarks.append(review.remark())
                if review.comments_count:
                    inline = await self._get(list[Comment], f"{path}/{review.id}/comments")
                    remarks += [comment.remark("inline_comment") for comment in inline]
        return remarks

    async def _checks(self, repo: str, head: str) -> Checks:
        # The server's own roll-up covers only the page that it comes with.
        results = set(await self._list(f"repos/{repo}/commits/{head}/status", _statuses)) if head else set()
        if results & {"failure", "error"}:
            return "failure"
        if results - {"success", "warning", "skipped"}:
            return "pending"
        return "success" if results else "none"

    async def _get(self, shape: type[T], path: str) -> T:
        return parse(shape, (await self._http.get(f"{self._api}/{path}")).data)

    async def _list(self, path: str, read: Callable[[Any], dict[Hashable, T]], *, some_hidden: bool = False) -> list[T]:
        """Every item of a list, whether the server pages it, ignores `page`, or leaves hidden rows out of a page."""
        items: dict[Hashable, T] = {}
        size = 0
        for page in range(1, MAX_PAGES + 1):
            reply = await self._http.get(f"{self._api}/{path}{'&' if '?' in path else '?'}limit={_PAGE}&page={page}")
            known = len(items)
            items |= read(reply.data)
            total = parse(int, reply.headers.get("x-total-count", -1))
            if len(items) >= total >= 0 or (total < 0 and len(items) == known):
                return list(items.values())
            if some_hidden and total >= 0:
                size = size or min(_PAGE, (await self._get(_Limits, "settings/api")).max_response_items)
                if page * size >= total:
                    return list(items.values())
            elif len(items) == known:
                raise ForgeError("malformed", "a list changed while its pages were read", "Try again")
        raise too_long()


def _comments(data: object) -> dict[Hashable, Comment]:
    return {comment.id: comment for comment in parse(list[Comment], data)}


def _reviews(data: object) -> dict[Hashable, Review]:
    return {review.id: review for review in parse(list[Review], data)}


def _statuses(data: object) -> dict[Hashable, str]:
    return {status.context: status.status for status in parse(_Combined, data).statuses or ()}
