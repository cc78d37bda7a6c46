"""github.com and Enterprise Server.

A poll is one GraphQL point for 25 pull requests. What a query of that price cannot hold (inline comments, lists of
over 100) comes from REST, where asking whether a list has changed is free.
"""

from collections.abc import Sequence
from typing import Generic, Literal

from lab.forges.github_api import PAGE, Answer, Api
from lab.forges.http import Http
from lab.forges.model import Checks, ForgeError, Pull, PullId, Remark, Seen, State, T, attempt
from lab.forges.replies import Authored, Comment, Review, Sha, Shape, parse

_BATCH = 25
_STATES: dict[str, State] = {"OPEN": "open", "CLOSED": "closed", "MERGED": "merged"}
_CHECKS: dict[str, Checks] = {"SUCCESS": "success", "FAILURE": "failure", "ERROR": "failure"}

# The aliases give a node the names that it has in REST.
_AUTHORED = "html_url: url user: author { login }"
_NOTE = f"id: fullDatabaseId body {_AUTHORED}"
_POLLED = f"""fragment polled on PullRequest {{
  state isDraft title headRefOid {_AUTHORED}
  statusCheckRollup {{ state commit {{ oid }} }}
  comments(first: {PAGE}) {{ totalCount nodes {{ {_NOTE} created_at: createdAt }} }}
  reviews(first: {PAGE}) {{ totalCount nodes {{ {_NOTE} state submitted_at: submittedAt }} }}
  reviewThreads(first: 1) {{ totalCount }}
}}"""


class _Pull(Authored):
    state: Literal["OPEN", "CLOSED", "MERGED"]
    isDraft: bool
    title: str
    headRefOid: Sha

    def pull(self) -> Pull:
        return Pull(_STATES[self.state], self.isDraft, self.title, self.headRefOid, self.author, self.html_url)


class _Repository(Shape):
    pullRequest: dict[str, object]


class _Count(Shape):
    totalCount: int


class _Page(_Count, Generic[T]):
    nodes: list[T]


class _Activity(Shape):
    comments: _Page[Comment]
    reviews: _Page[Review]
    reviewThreads: _Count


class _Commit(Shape):
    oid: Sha


class _Rollup(Shape):
    state: str
    commit: _Commit | None = None


class _Checked(Shape):
    statusCheckRollup: _Rollup | None


class GitHub:
    def __init__(self, http: Http) -> None:
        self._api = Api(http)

    async def poll(self, pulls: Sequence[PullId]) -> dict[PullId, Seen | ForgeError]:
        seen: dict[PullId, Seen | ForgeError] = {}
        size = _BATCH
        while pulls:
            batch = pulls[:size]
            answer = await attempt(self._api.query(*_poll_query(batch)))
            if isinstance(answer, ForgeError):
                too_heavy = answer.status == 502 or (answer.kind == "timeout" and answer.status)
                if not too_heavy or len(batch) == 1:
                    return seen | dict.fromkeys(pulls, answer)
                size = len(batch) // 2
                continue
            for index, pull in enumerate(batch):
                seen[pull] = await attempt(self._seen(pull, answer, f"p{index}"))
            pulls = pulls[size:]
        return seen

    async def _seen(self, id: PullId, answer: Answer, alias: str) -> Seen:
        errors = {path[2:3]: error for path, error in answer.errors.items() if path[0] == alias}
        repository = answer.data.get(alias)
        if errors and not (isinstance(repository, dict) and repository.get("pullRequest")):
            raise next(iter(errors.values()))
        node = parse(_Repository, repository).pullRequest
        pull = parse(_Pull, node).pull()
        checks = errors.pop(("statusCheckRollup",), None) or _checks(node, pull.head)
        return Seen(pull, next(iter(errors.values())) if errors else await attempt(self._remarks(id, node)), checks)

    async def _remarks(self, id: PullId, node: object) -> list[Remark]:
        activity = parse(_Activity, node)
        path = f"repos/{id.repo}/pulls/{id.number}"
        comments, reviews = activity.comments.nodes, activity.reviews.nodes
        if activity.comments.totalCount > PAGE:
            comments = await self._api.pages(list[Comment], f"repos/{id.repo}/issues/{id.number}/comments")
        if activity.reviews.totalCount > PAGE:
            reviews = await self._api.pages(list[Review], f"{path}/reviews")
        inline = await self._api.pages(list[Comment], f"{path}/comments") if activity.reviewThreads.totalCount else []
        unsent = {review.id for review in reviews if not review.submitted}
        return [
            *(comment.remark("comment") for comment in comments),
            *(review.remark() for review in reviews if review.submitted),
            *(comment.remark("inline_comment") for comment in inline if comment.pull_request_review_id not in unsent),
        ]


def _checks(node: object, head: str) -> Checks:
    rollup = parse(_Checked, node).statusCheckRollup
    if not rollup or (rollup.commit and rollup.commit.oid != head):
        return "none"
    return _CHECKS.get(rollup.state, "pending")


def _poll_query(pulls: Sequence[PullId]) -> tuple[str, dict[str, object]]:
    declared, fields = [], []
    variables: dict[str, object] = {}
    for i, pull in enumerate(pulls):
        owner, name = pull.repo.split("/")
        variables |= {f"o{i}": owner, f"r{i}": name, f"n{i}": pull.number}
        declared.append(f"$o{i}: String!, $r{i}: String!, $n{i}: Int!")
        fields.append(f"p{i}: repository(owner: $o{i}, name: $r{i}) {{ pullRequest(number: $n{i}) {{ ...polled }} }}")
    return f"query({', '.join(declared)}) {{ {' '.join(fields)} }} {_POLLED}", variables
