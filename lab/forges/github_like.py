"""The part of a client that GitHub and Gitea share, since Gitea's REST API follows GitHub's."""

from collections.abc import Iterable
from urllib.parse import quote, urlencode

from lab.forges.markers import marked
from lab.forges.model import Issue, PullId
from lab.forges.replies import Comment, Permission, Ticket, by_number, has_label, label_filter
from lab.forges.rest import Rest


def pull_path(id: PullId) -> str:
    return f"repos/{id.repo}/pulls/{id.number}"


def comments_path(id: PullId) -> str:
    return f"repos/{id.repo}/issues/{id.number}/comments"


class GitHubLike:
    _api: Rest
    _ISSUES = "issues?"
    """The path of a repository's list of issues, ready for more of a query."""

    async def issues(self, repo: str, label: str) -> list[Issue]:
        query = urlencode({"state": "open", **label_filter(label)})
        tickets = await self._api.pages(Ticket, f"repos/{repo}/{self._ISSUES}{query}")
        # Gitea lists every issue for a label that it does not know.
        return _issues_among(ticket for ticket in tickets if has_label(ticket.label_names, label))

    async def all_issues(self, repo: str) -> list[Issue]:
        return _issues_among(await self._api.pages(Ticket, f"repos/{repo}/{self._ISSUES}state=all"))

    async def create_issue(self, repo: str, title: str, text: str, marker: str) -> Issue:
        body = {"title": title, "body": marked(text, marker)}
        return (await self._api.create(Ticket, f"repos/{repo}/issues", body)).issue()

    async def comment(self, id: PullId, text: str, marker: str) -> None:
        await self._api.create(Comment, comments_path(id), {"body": marked(text, marker)})

    async def _permission(self, repo: str, login: str) -> Permission | None:
        """Return an account's access, or None if this token may not ask."""
        return await self._api.optional(Permission, f"repos/{repo}/collaborators/{quote(login, safe='')}/permission")


def _issues_among(tickets: Iterable[Ticket]) -> list[Issue]:
    """GitHub lists pull requests among issues."""
    return by_number(ticket.issue() for ticket in tickets if ticket.pull_request is None)
