"""The client for Gitea and Forgejo.

They have no ETags, and no date or counter that moves with every change, so each poll reads everything.
"""

import re
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlencode

import anyio
from pydantic import PositiveInt

from lab import git
from lab.forges.http import Http
from lab.forges.markers import marked, markers
from lab.forges.model import (
    Checks,
    Details,
    ForgeError,
    Issue,
    Mergeability,
    MergeMethod,
    Pull,
    PullId,
    Refused,
    Remark,
    Seen,
    T,
    Verdict,
    attempt,
)
from lab.forges.replies import (
    MAX_PAGES,
    Authored,
    Comment,
    Review,
    Sha,
    Shape,
    Ticket,
    User,
    label_filter,
    labelled,
    parse,
    too_long,
    written,
)

_PAGE = 50
_MAX_CONCURRENT = 4
_DRAFT = re.compile(r"^(\s*(wip:|\[wip\]))+\s*", re.IGNORECASE)
# With GitHub's spelling, APPROVE, Gitea answers 200 and leaves an unsent review.
_EVENTS: dict[Verdict, str] = {"review": "COMMENT", "approval": "APPROVED", "changes_requested": "REQUEST_CHANGES"}


class _Branch(Shape):
    sha: Sha
    ref: str = ""


class _Pull(Authored):
    state: Literal["open", "closed"]
    merged: bool
    title: str
    head: _Branch
    draft: bool = False

    def pull(self) -> Pull:
        state = "merged" if self.merged else self.state
        return Pull(state, self.draft, self.title, self.head.sha, self.author, self.html_url)


class _Inspected(_Pull):
    base: _Branch
    mergeable: bool
    merge_commit_sha: Sha | None = None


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
        limiter = anyio.Semaphore(_MAX_CONCURRENT)

        async def poll_one(pull: PullId) -> None:
            async with limiter:
                seen[pull] = await attempt(self._read_pull(pull))

        # The first request goes alone, so that a bad token or a rate limit is hit only once.
        for wave in (pulls[:1], pulls[1:]):
            async with anyio.create_task_group() as group:
                for pull in wave:
                    group.start_soon(poll_one, pull)
        return seen

    async def inspect(self, id: PullId, checkout: Path | None = None) -> Details:
        found = await self._get(_Inspected, f"repos/{id.repo}/pulls/{id.number}")
        mergeability: Mergeability = "clean" if found.mergeable else "unknown"
        if checkout and found.state == "open" and not found.mergeable:
            mergeability = await anyio.to_thread.run_sync(_test_merge, checkout, found.base.sha, found.head.sha)
        commit = found.merge_commit_sha if found.merged else None
        remarks, checks = await self._remarks(id), await self._checks(id.repo, found.head.sha)
        return Details(found.pull(), found.head.ref, found.base.ref, commit, mergeability, remarks, *checks)

    async def account(self) -> str:
        return (await self._get(User, "user")).login

    async def issues(self, repo: str, label: str) -> list[Issue]:
        query = urlencode({"type": "issues", "state": "open", **label_filter(label)})
        return labelled(await self._list(f"repos/{repo}/issues?{query}", _tickets), label)

    async def find_pull(self, repo: str, branch: str, marker: str) -> PullId | None:
        # No list can be narrowed to a branch, and `pulls/BASE/HEAD` may give an old one.
        query = urlencode({"type": "pulls", "state": "all", "created_by": await self.account()})
        for ticket in await self._list(f"repos/{repo}/issues?{query}", _tickets):
            if marker in markers(ticket.body):
                head = (await self._get(_Pull, f"repos/{repo}/pulls/{ticket.number}")).head
                if head.ref in (branch, f"refs/pull/{ticket.number}/head"):  # The latter once the branch is deleted.
                    return PullId(repo, ticket.number)
        return None

    async def create_pull(self, repo: str, *, branch: str, base: str, title: str, text: str, marker: str) -> PullId:
        body = {"head": branch, "base": base, "title": f"WIP: {title}", "body": marked(text, marker)}
        return PullId(repo, written(Ticket, await self._write("POST", f"{repo}/pulls", body)).number)

    async def mark_ready(self, id: PullId) -> None:
        path = f"{id.repo}/pulls/{id.number}"
        pull = await self._get(_Pull, f"repos/{path}")
        if pull.draft and written(_Pull, await self._write("PATCH", path, {"title": _DRAFT.sub("", pull.title)})).draft:
            raise Refused("config", f"the title of {id} still marks it as a draft", "Change the title")

    async def comment(self, id: PullId, text: str, marker: str) -> None:
        body = {"body": marked(text, marker)}
        written(Comment, await self._write("POST", f"{id.repo}/issues/{id.number}/comments", body))

    async def review(self, id: PullId, commit: str, verdict: Verdict, text: str, marker: str) -> None:
        path, account = f"{id.repo}/pulls/{id.number}/reviews", await self.account()
        # Gitea would publish a person's half-written review as part of ours.
        for review in await self._list(f"repos/{path}", _reviews, some_hidden=True):
            if review.state == "PENDING" and review.author == account:
                raise Refused("config", f"{account} has an unsent review of {id}", "Submit or delete it")
        body = {"commit_id": commit, "event": _EVENTS[verdict], "body": marked(text, marker)}
        written(Review, await self._write("POST", path, body))

    async def request_merge(self, id: PullId, head: str, method: MergeMethod) -> None:
        await self._write("POST", f"{id.repo}/pulls/{id.number}/merge", {"Do": method, "head_commit_id": head})

    async def _write(self, method: str, path: str, body: object) -> object:
        return (await self._http.write(method, f"{self._api}/repos/{path}", body)).data

    async def _read_pull(self, id: PullId) -> Seen:
        pull = (await self._get(_Pull, f"repos/{id.repo}/pulls/{id.number}")).pull()
        return Seen(pull, await attempt(self._remarks(id)), (await self._checks(id.repo, pull.head))[0])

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

    async def _checks(self, repo: str, head: str) -> tuple[Checks | ForgeError, list[str]]:
        """Return the overall CI result and the names of failed checks. The server's own total covers only one page."""
        statuses = await attempt(self._list(f"repos/{repo}/commits/{head}/status", _statuses)) if head else []
        if isinstance(statuses, ForgeError):
            return statuses, []
        if failed := sorted(each.context for each in statuses if each.status in ("failure", "error")):
            return "failure", failed
        if any(each.status not in ("success", "warning", "skipped") for each in statuses):
            return "pending", []
        return "success" if statuses else "none", []

    async def _get(self, shape: type[T], path: str) -> T:
        return parse(shape, (await self._http.get(f"{self._api}/{path}")).data)

    async def _list(self, path: str, read: Callable[[Any], dict[Hashable, T]], *, some_hidden: bool = False) -> list[T]:
        """Fetch every item of a list, whether the server pages it, ignores `page`, or omits hidden rows from a page."""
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


def _statuses(data: object) -> dict[Hashable, _Status]:
    return {status.context: status for status in parse(_Combined, data).statuses or ()}


def _tickets(data: object) -> dict[Hashable, Ticket]:
    return {ticket.number: ticket for ticket in parse(list[Ticket], data)}


def _test_merge(checkout: Path, base: str, head: str) -> Mergeability:
    try:
        done = git.run(checkout, "merge-tree", "--write-tree", base, head)
    except git.GitError:
        return "unknown"
    if done.returncode == 0:
        return "clean"
    return "conflict" if done.returncode == 1 and done.stdout else "unknown"  # A missing commit is status 1 too.
