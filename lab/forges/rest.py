"""What the forges' REST APIs have in common: typed reads and writes, numbered pages, and logs."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Container, Iterator

from lab.forges.checks import log_tail
from lab.forges.http import Http
from lab.forges.model import ForgeError, T
from lab.forges.replies import MAX_PAGES, parse, too_long, written

PAGE = 100


async def if_visible(call: Awaitable[T]) -> T | None:
    """Await `call`, returning None for what does not exist or is hidden from the token."""
    try:
        return await call
    except ForgeError as error:
        if error.status not in (403, 404) or error.kind == "rate_limit":
            raise
        return None


class Rest(ABC):
    """The API at `url`, to which every path is relative."""

    def __init__(self, http: Http, url: str) -> None:
        self.http, self.url = http, url

    async def get(self, shape: type[T], path: str, field: str = "") -> T:
        """Fetch a reply, or only one `field` of it."""
        return parse(shape, (await self.http.get(f"{self.url}/{path}")).data, field)

    async def optional(self, shape: type[T], path: str, field: str = "") -> T | None:
        return await if_visible(self.get(shape, path, field))

    async def write(self, method: str, path: str, body: object, refusals: Container[int] = ()) -> object:
        return (await self.http.write(method, f"{self.url}/{path}", body, refusals=refusals)).data

    async def create(self, shape: type[T], path: str, body: object) -> T:
        return written(shape, await self.write("POST", path, body))

    async def log(self, path: str) -> str:
        """Fetch the end of a job's log, as plain text."""
        return log_tail(await self.http.tail(f"{self.url}/{path}"))

    @abstractmethod
    async def pages(self, shape: type[T], path: str) -> list[T]:
        """Fetch every item of a list. Each forge has its own way to tell the last page."""

    def page_urls(self, path: str, size: str = f"per_page={PAGE}") -> Iterator[str]:
        """Yield the URL of each page of a list. Asking for more pages than the limit raises."""
        for page in range(1, MAX_PAGES + 1):
            yield f"{self.url}/{path}{'&' if '?' in path else '?'}{size}&page={page}"
        raise too_long()
