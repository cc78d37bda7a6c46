"""Transport for GitHub's GraphQL and REST APIs: endpoints, errors and paging."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Generic

from lab.forges.http import Http, Reply
from lab.forges.model import Failure, ForgeError, LostReply, Refused, T
from lab.forges.replies import MAX_PAGES, Shape, parse, parse_list, too_long, written
from lab.forges.rest import PAGE, Rest

WRITE_GAP = 1.0
_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
_FAILURES: dict[str | None, Failure] = {
    "NOT_FOUND": "not_found",
    "UNPROCESSABLE": "config",
    "FORBIDDEN": "auth",
    "INSUFFICIENT_SCOPES": "auth",
    "SERVICE_UNAVAILABLE": "unreachable",
    "RESOURCE_LIMITS_EXCEEDED": "timeout",
}


class _Error(Shape):
    message: str = ""
    type: str | None = None
    path: tuple[str | int, ...] | None = None


class _Envelope(Shape):
    data: dict[str, Any] | None = None
    errors: tuple[_Error, ...] | None = None


@dataclass(frozen=True)
class Answer:
    data: dict[str, Any]
    errors: dict[tuple[str | int, ...], ForgeError]
    """Errors by their path in `data`. A null at such a path means unknown, not empty."""

    def whole(self) -> dict[str, Any]:
        """Return the data, or raise the first error if any part failed."""
        if self.errors:
            raise next(iter(self.errors.values()))
        return self.data


class Cursor(Shape):
    hasNextPage: bool
    endCursor: str | None


class Page(Shape, Generic[T]):
    pageInfo: Cursor
    nodes: list[T]


async def all_nodes(page: Page[T], page_after: Callable[[str | None], Awaitable[Page[T]]]) -> list[T]:
    """Follow a GraphQL list from its first `page` to its end."""
    nodes: list[T] = []
    for _ in range(MAX_PAGES):
        nodes += page.nodes
        if not page.pageInfo.hasNextPage:
            return nodes
        page = await page_after(page.pageInfo.endCursor)
    raise too_long()


def endpoints(site: str) -> tuple[str, str]:
    """Return the base URLs of the REST and GraphQL APIs."""
    if site == "https://github.com" or site.endswith(".ghe.com"):
        api = site.replace("://", "://api.", 1)
        return api, f"{api}/graphql"
    return f"{site}/api/v3", f"{site}/api/graphql"


class Api(Rest):
    def __init__(self, http: Http) -> None:
        http.headers, http.write_gap = _HEADERS, WRITE_GAP
        rest, self._graphql = endpoints(http.site)
        super().__init__(http, rest)

    async def query(self, query: str, variables: dict[str, object]) -> Answer:
        """Run a GraphQL query, raising if all of it failed. Most failures, even a rate limit, are HTTP 200."""
        return await self._waiting_out_limits(self._query, {"query": query, "variables": variables})

    async def mutate(self, mutation: str, variables: dict[str, object]) -> None:
        await self._waiting_out_limits(self._mutate, {"query": mutation, "variables": variables})

    async def _waiting_out_limits(self, send: Callable[[object], Awaitable[T]], body: object) -> T:
        try:
            return await send(body)
        except ForgeError as error:
            if error.kind != "rate_limit" or not self.http.will_wait():
                raise
        return await send(body)

    async def _query(self, body: object) -> Answer:
        reply = await self.http.send("POST", self._graphql, body)
        return self._answer(reply, parse(_Envelope, reply.data))

    async def _mutate(self, body: object) -> None:
        reply = await self.http.write("POST", self._graphql, body)
        try:
            self._answer(reply, written(_Envelope, reply.data)).whole()
        except ForgeError as error:
            if error.kind == "rate_limit":
                raise
            if error.kind in ("auth", "not_found", "config"):
                raise Refused(error.kind, error.cause, error.remedy) from None
            raise LostReply(error) from None

    def _answer(self, reply: Reply, envelope: _Envelope) -> Answer:
        errors = {}
        for error in envelope.errors or ():
            words = error.message.lower()
            if error.type in ("RATE_LIMITED", "RATE_LIMIT") or (not error.path and "rate limit" in words):
                raise self.http.limited(reply)
            kind = _FAILURES.get(error.type, "timeout" if "timeout" in words else "malformed")
            errors[error.path or ()] = ForgeError(kind, self.http.quote(error.message) or "refused", status=200)
        for path, failure in errors.items():
            if not path or failure.kind == "timeout":
                raise failure
        if envelope.data is None and not errors:
            raise ForgeError("malformed", "the reply holds no data", "Check the server's kind and url")
        return Answer(envelope.data or {}, errors)

    async def get(self, shape: type[T], path: str, field: str = "") -> T:
        return parse(shape, await self.http.revalidated(f"{self.url}/{path}"), field)

    async def pages(self, shape: type[T], path: str) -> list[T]:
        """Fetch a whole REST list. A 304 may lack the link to the next page, so a full page is never the last."""
        items: list[T] = []
        for url in self.page_urls(path):
            more = parse_list(shape, await self.http.revalidated(url))
            items += more
            if len(more) < PAGE:
                break
        return items
