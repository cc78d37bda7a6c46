"""Our GraphQL queries for GitHub, and models of their answers."""

from collections.abc import Sequence
from typing import Generic, Literal

from lab.forges.github_api import PAGE
from lab.forges.model import Checks, Mergeability, Pull, PullId, State, T
from lab.forges.replies import Authored, Comment, Review, Sha, Shape, User, parse

_STATES: dict[str, State] = {"OPEN": "open", "CLOSED": "closed", "MERGED": "merged"}
_CHECKS: dict[str, Checks] = {"SUCCESS": "success", "FAILURE": "failure", "ERROR": "failure"}
_MERGEABILITY: dict[str, Mergeability] = {"MERGEABLE": "clean", "CONFLICTING": "conflict"}
_NOT_FAILED = (None, "SUCCESS", "NEUTRAL", "SKIPPED", "PENDING", "EXPECTED")

# The aliases give a node the names that it has in REST and on Gitea.
_AUTHORED = "html_url: url user: author { login typename: __typename }"
_NOTE = f"id: fullDatabaseId body {_AUTHORED}"
POLLED = f"""state isDraft title headRefOid {_AUTHORED}
  statusCheckRollup {{ state commit {{ oid }} }}
  comments(first: {PAGE}) {{ totalCount nodes {{ {_NOTE} created_at: createdAt }} }}
  reviews(first: {PAGE}) {{ totalCount nodes {{ {_NOTE} state submitted_at: submittedAt }} }}
  reviewThreads(first: 1) {{ totalCount }}"""
# `named` is apart from the roll-up, because a token may be refused the names and still read the result.
INSPECTED = f"""{POLLED} headRefName baseRefName mergeable mergeCommit {{ oid }}
  named: statusCheckRollup {{ contexts(first: {PAGE}) {{ totalCount nodes {{
    ... on CheckRun {{ name conclusion }} ... on StatusContext {{ name: context state }}
  }} }} }}"""
REVIEWS = f"""reviews(first: {PAGE}, after: $after) {{
  pageInfo {{ hasNextPage endCursor }}
  nodes {{ {_NOTE} state submitted_at: submittedAt commit {{ oid }} official: authorCanPushToRepository }}
}}"""
MARK_READY = "mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) { clientMutationId } }"


def about(pulls: Sequence[PullId], fields: str, **texts: str | None) -> tuple[str, dict[str, object]]:
    """Build a query for `fields` of each pull request, with its variables. The answers are named `p0`, `p1`, ..."""
    declared, parts = [f"${name}: String" for name in texts], []
    variables: dict[str, object] = dict(texts)
    for i, pull in enumerate(pulls):
        owner, name = pull.repo.split("/")
        variables |= {f"o{i}": owner, f"r{i}": name, f"n{i}": pull.number}
        declared.append(f"$o{i}: String!, $r{i}: String!, $n{i}: Int!")
        parts.append(f"p{i}: repository(owner: $o{i}, name: $r{i}) {{ pullRequest(number: $n{i}) {{ ...asked }} }}")
    return (
        f"query({', '.join(declared)}) {{ {' '.join(parts)} }} fragment asked on PullRequest {{ {fields} }}",
        variables,
    )


class Repository(Shape):
    pullRequest: dict[str, object]


class Polled(Authored):
    state: Literal["OPEN", "CLOSED", "MERGED"]
    isDraft: bool
    title: str
    headRefOid: Sha

    def pull(self) -> Pull:
        return Pull(_STATES[self.state], self.isDraft, self.title, self.headRefOid, self.author, self.html_url)


class _Commit(Shape):
    oid: Sha


class Inspected(Polled):
    headRefName: str
    baseRefName: str
    mergeable: str
    mergeCommit: _Commit | None

    @property
    def mergeability(self) -> Mergeability:
        return _MERGEABILITY.get(self.mergeable, "unknown")


class Draft(Shape):
    id: str
    isDraft: bool


class Viewer(Shape):
    viewer: User


class _Count(Shape):
    totalCount: int


class _Page(_Count, Generic[T]):
    nodes: list[T]


class Activity(Shape):
    comments: _Page[Comment]
    reviews: _Page[Review]
    reviewThreads: _Count


class _Cursor(Shape):
    hasNextPage: bool
    endCursor: str | None


class ReviewPage(Shape):
    pageInfo: _Cursor
    nodes: list[Review]


class _Rollup(Shape):
    state: str
    commit: _Commit | None = None


class _Checked(Shape):
    statusCheckRollup: _Rollup | None


class _Check(Shape):
    name: str
    conclusion: str | None = None
    state: str | None = None


class _Contexts(Shape):
    contexts: _Page[_Check]


def rolled_up(node: object, head: str) -> Checks:
    rollup = parse(_Checked, node).statusCheckRollup
    if not rollup or (rollup.commit and rollup.commit.oid != head):
        return "none"
    return _CHECKS.get(rollup.state, "pending")


def failed_checks(node: dict[str, object]) -> list[str]:
    checks = parse(_Contexts, node["named"]).contexts.nodes if node.get("named") else []
    return sorted({check.name for check in checks if (check.conclusion or check.state) not in _NOT_FAILED})
