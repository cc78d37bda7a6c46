"""Transport for GitLab's REST API: paths, paging, and writes."""

from collections.abc import Sequence
from urllib.parse import quote

from lab.forges.gitlab_replies import Branch, MergeRequest, Project
from lab.forges.http import Http
from lab.forges.model import PullId, T
from lab.forges.replies import parse_list
from lab.forges.rest import Rest


class Api(Rest):
    def __init__(self, http: Http) -> None:
        super().__init__(http, f"{http.site}/api/v4")
        self._projects: dict[str, Project] = {}

    async def project(self, repo: str) -> Project:
        if repo not in self._projects:
            self._projects[repo] = await self.get(Project, project_path(repo))
        return self._projects[repo]

    async def request(self, id: PullId) -> MergeRequest:
        return await self.get(MergeRequest, request_path(id))

    async def branch(self, repo: str, name: str) -> Branch | None:
        return await self.optional(Branch, f"{project_path(repo)}/repository/branches/{segment(name)}")

    async def writable_path(self, repo: str) -> str:
        """Address a project by its number, since GitLab refuses a write to the path that a project has moved from."""
        return f"projects/{(await self.project(repo)).id}"

    async def change(self, method: str, id: PullId, path: str, body: object, refusals: Sequence[int] = ()) -> object:
        """Send a write to a merge request."""
        project = await self.writable_path(id.repo)
        return await self.write(method, f"{project}/merge_requests/{id.number}{path}", body, refusals)

    async def pages(self, shape: type[T], path: str) -> list[T]:
        items: list[T] = []
        for url in self.page_urls(path):
            reply = await self.http.get(url)
            items += parse_list(shape, reply.data)
            if not reply.headers.get("x-next-page"):
                break
        return items


def segment(text: str) -> str:
    return quote(text, safe="")


def project_path(repo: str) -> str:
    return f"projects/{segment(repo)}"


def request_path(id: PullId) -> str:
    return f"{project_path(id.repo)}/merge_requests/{id.number}"
