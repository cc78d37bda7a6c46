"""Transport for GitLab's REST API: paths, paging, and writes."""

from collections.abc import Sequence
from urllib.parse import quote

from lab.forges.gitlab_replies import Project
from lab.forges.http import Http
from lab.forges.model import ForgeError, PullId, T
from lab.forges.replies import MAX_PAGES, parse, too_long

PAGE = 100


class Api:
    def __init__(self, http: Http) -> None:
        self.http, self.url = http, f"{http.site}/api/v4"
        self._projects: dict[str, Project] = {}

    async def project(self, repo: str) -> Project:
        if repo not in self._projects:
            self._projects[repo] = await self.get(Project, project_path(repo))
        return self._projects[repo]

    async def change(self, method: str, id: PullId, path: str, body: object, refusals: Sequence[int] = ()) -> object:
        """Send a write to a merge request."""
        return await self.write(method, id.repo, f"merge_requests/{id.number}{path}", body, refusals)

    async def write(self, method: str, repo: str, path: str, body: object, refusals: Sequence[int] = ()) -> object:
        """Send a write, addressed by the project's number.

        GitLab refuses one to the path that a project has moved from.
        """
        url = f"{self.url}/projects/{(await self.project(repo)).id}/{path}"
        return (await self.http.write(method, url, body, refusals=refusals)).data

    async def get(self, shape: type[T], path: str) -> T:
        return parse(shape, (await self.http.get(f"{self.url}/{path}")).data)

    async def optional(self, shape: type[T], path: str) -> T | None:
        """Return None for what does not exist, or is hidden from the token."""
        try:
            return await self.get(shape, path)
        except ForgeError as error:
            if error.status not in (403, 404) or error.kind == "rate_limit":
                raise
            return None

    async def pages(self, shape: type[T], path: str) -> list[T]:
        items: list[T] = []
        for page in range(1, MAX_PAGES + 1):
            reply = await self.http.get(f"{self.url}/{path}{'&' if '?' in path else '?'}per_page={PAGE}&page={page}")
            items += parse(list[shape], reply.data)  # type: ignore[valid-type]
            if not reply.headers.get("x-next-page"):
                return items
        raise too_long()


def segment(text: str) -> str:
    return quote(text, safe="")


def project_path(repo: str) -> str:
    return f"projects/{segment(repo)}"


def request_path(id: PullId) -> str:
    return f"{project_path(id.repo)}/merge_requests/{id.number}"
