"""The client for github.com and GitHub Enterprise Server.

A poll is one GraphQL point for 25 pull requests. What a query of that price cannot hold (inline comments, lists of
over 100) comes from REST, where asking whether a list has changed is free.
"""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlencode

from lab.forges import github_queries as queries
from lab.forges.github_api import PAGE, Answer, Api
from lab.forges.http import Http
from lab.forges.markers import marked, markers
from lab.forges.model import Details, ForgeError, Issue, MergeMethod, PullId, Remark, Seen, Verdict, attempt
from lab.forges.replies import MAX_PAGES, Comment, Review, Ticket, label_filter, labelled, parse, too_long, written

_BATCH = 25
_EVENTS: dict[Verdict, str] = {"review": "COMMENT", "approval": "APPROVE", "changes_requested": "REQUEST_CHANGES"}


class GitHub:
    def __init__(self, http: Http) -> None:
        self._api = Api(http)

    async def poll(self, pulls: Sequence[PullId]) -> dict[PullId, Seen | ForgeError]:
        seen: dict[PullId, Seen | ForgeError] = {}
        size = _BATCH
        while pulls:
            batch = pulls[:size]
            answer = await attempt(self._api.query(*queries.about(batch, queries.POLLED)))
            if isinstance(answer, ForgeError):
                too_heavy = answer.status == 502 or (answer.kind == "timeout" and answer.status)
                if not too_heavy or len(batch) == 1:
                    return seen | dict.fromkeys(pulls, answer)
                size = len(batch) // 2
                continue
            for index, pull in enumerate(batch):
                seen[pull] = await attempt(self._parse_polled(pull, answer, f"p{index}"))
            pulls = pulls[size:]
        return seen

    async def inspect(self, id: PullId, checkout: Path | None = None) -> Details:
        node, errors = _node(await self._api.query(*queries.about([id], queries.INSPECTED)), "p0")
        errors.pop("named", None)
        hidden_checks = errors.pop("statusCheckRollup", None)
        if errors:
            raise next(iter(errors.values()))
        found = parse(queries.Inspected, node)
        return Details(
            pull=found.pull(),
            branch=found.headRefName,
            base=found.baseRefName,
            merge_commit=found.mergeCommit.oid if found.mergeCommit else None,
            mergeability=found.mergeability,
            remarks=await self._remarks(id, node, await self._reviews(id)),
            checks=hidden_checks or queries.rolled_up(node, found.headRefOid),
            failed_checks=queries.failed_checks(node),
        )

    async def account(self) -> str:
        return parse(queries.Viewer, (await self._api.query("{ viewer { login } }", {})).whole()).viewer.login

    async def issues(self, repo: str, label: str) -> list[Issue]:
        query = urlencode({"state": "open", **label_filter(label)})
        return labelled(await self._api.pages(list[Ticket], f"repos/{repo}/issues?{query}"), label)

    async def find_pull(self, repo: str, branch: str, marker: str) -> PullId | None:
        query = urlencode({"state": "all", "head": f"{repo.split('/')[0]}:{branch}"})
        tickets = await self._api.pages(list[Ticket], f"repos/{repo}/pulls?{query}")
        return next((PullId(repo, ticket.number) for ticket in tickets if marker in markers(ticket.body)), None)

    async def create_pull(self, repo: str, *, branch: str, base: str, title: str, text: str, marker: str) -> PullId:
        body = {"head": branch, "base": base, "title": title, "body": marked(text, marker), "draft": True}
        return PullId(repo, written(Ticket, await self._api.write("POST", f"{repo}/pulls", body)).number)

    async def mark_ready(self, id: PullId) -> None:
        found = parse(queries.Draft, await self._fields(id, "id isDraft"))
        if found.isDraft:
            await self._api.mutate(queries.MARK_READY, {"id": found.id})

    async def comment(self, id: PullId, text: str, marker: str) -> None:
        body = {"body": marked(text, marker)}
        written(Comment, await self._api.write("POST", f"{id.repo}/issues/{id.number}/comments", body))

    async def review(self, id: PullId, commit: str, verdict: Verdict, text: str, marker: str) -> None:
        body = {"commit_id": commit, "event": _EVENTS[verdict], "body": marked(text, marker)}
        written(Review, await self._api.write("POST", f"{id.repo}/pulls/{id.number}/reviews", body))

    async def request_merge(self, id: PullId, head: str, method: MergeMethod) -> None:
        await self._api.write("PUT", f"{id.repo}/pulls/{id.number}/merge", {"sha": head, "merge_method": method})

    async def _parse_polled(self, id: PullId, answer: Answer, alias: str) -> Seen:
        node, errors = _node(answer, alias)
        pull = parse(queries.Polled, node).pull()
        checks = errors.pop("statusCheckRollup", None) or queries.rolled_up(node, pull.head)
        return Seen(pull, next(iter(errors.values())) if errors else await attempt(self._remarks(id, node)), checks)

    async def _fields(self, id: PullId, fields: str, **texts: str | None) -> dict[str, object]:
        data = (await self._api.query(*queries.about([id], fields, **texts))).whole()
        return parse(queries.Repository, data.get("p0")).pullRequest

    async def _reviews(self, id: PullId) -> list[Review]:
        """Fetch all reviews through GraphQL, which unlike REST says whether each author has write access."""
        reviews, after = [], None
        for _ in range(MAX_PAGES):
            page = parse(queries.ReviewPage, (await self._fields(id, queries.REVIEWS, after=after)).get("reviews"))
            reviews += page.nodes
            if not page.pageInfo.hasNextPage:
                return reviews
            after = page.pageInfo.endCursor
        raise too_long()

    async def _remarks(self, id: PullId, node: object, reviews: list[Review] | None = None) -> list[Remark]:
        activity = parse(queries.Activity, node)
        path = f"repos/{id.repo}/pulls/{id.number}"
        comments = activity.comments.nodes
        if activity.comments.totalCount > PAGE:
            comments = await self._api.pages(list[Comment], f"repos/{id.repo}/issues/{id.number}/comments")
        if reviews is None:
            reviews = activity.reviews.nodes
            if activity.reviews.totalCount > PAGE:
                reviews = await self._api.pages(list[Review], f"{path}/reviews")
        inline = await self._api.pages(list[Comment], f"{path}/comments") if activity.reviewThreads.totalCount else []
        unsent = {review.id for review in reviews if not review.submitted}
        return [
            *(comment.remark("comment") for comment in comments),
            *(review.remark() for review in reviews if review.submitted),
            *(comment.remark("inline_comment") for comment in inline if comment.pull_request_review_id not in unsent),
        ]


def _node(answer: Answer, alias: str) -> tuple[dict[str, object], dict[object, ForgeError]]:
    """Return one pull request from a GraphQL answer, and the errors inside it by field name."""
    errors: dict[object, ForgeError]
    errors = {path[2] if path[2:] else None: error for path, error in answer.errors.items() if path[0] == alias}
    repository = answer.data.get(alias)
    if errors and not (isinstance(repository, dict) and repository.get("pullRequest")):
        raise next(iter(errors.values()))
    return parse(queries.Repository, repository).pullRequest, errors
