"""Our GraphQL queries for GitHub, and models of their answers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Generic, Literal

from lab.forges import github_checks, github_rules
from lab.forges.model import Checks, Mergeability, Pull, PullId, State, T, Thread
from lab.forges.replies import Authored, Comment, Review, Sha, Shape, parse, place_of
from lab.forges.rest import PAGE

_STATES: dict[str, State] = {"OPEN": "open", "CLOSED": "closed", "MERGED": "merged"}
_CHECKS: dict[str, Checks] = {"SUCCESS": "success", "FAILURE": "failure", "ERROR": "failure"}
_MERGEABILITY: dict[str, Mergeability] = {"MERGEABLE": "clean", "CONFLICTING": "conflict"}

# The aliases give a node the names that it has in REST and on Gitea.
_AUTHORED = "html_url: url user: author { login typename: __typename }"
_NOTE = f"id: fullDatabaseId body {_AUTHORED}"
# Each connection adds half a point to a poll of 50 pull requests, so there are only two.
POLLED = f"""state isDraft title headRefOid {_AUTHORED}
  mergeable mergeStateStatus reviewDecision isInMergeQueue baseRef {{ target {{ oid }} }}
  statusCheckRollup {{ state commit {{ oid }} }}
  comments(first: {PAGE}) {{ totalCount nodes {{ {_NOTE} created_at: createdAt }} }}
  reviews(first: {PAGE}) {{ totalCount nodes {{ {_NOTE} state submitted_at: submittedAt }} }}"""
_VERDICTS = f"""pageInfo {{ hasNextPage endCursor }}
  nodes {{ {_NOTE} state submitted_at: submittedAt commit {{ oid }} official: authorCanPushToRepository }}"""
# `named` is apart from the roll-up, because a token may be refused the names and still read the result.
INSPECTED = f"""{POLLED} headRefName baseRefName mergeCommit {{ oid }} headRef {{ target {{ oid }} }}
  isMergeQueueEnabled reviewThreads(first: 1) {{ totalCount }} verdicts: reviews(first: {PAGE}) {{ {_VERDICTS} }}
  removals: timelineItems(last: 1, itemTypes: [REMOVED_FROM_MERGE_QUEUE_EVENT]) {{
    nodes {{ ... on RemovedFromMergeQueueEvent {{ reason }} }}
  }}
  repository {{ {github_rules.REPOSITORY} }}
  protection: baseRef {{ {github_rules.REF} }}
  named: statusCheckRollup {{ {github_checks.contexts(required=True)} }}"""
_THREADS = f"""reviewThreads(first: {PAGE}, after: $after) {{
  pageInfo {{ hasNextPage endCursor }}
  nodes {{
    id isResolved isOutdated path line originalLine
    comments(last: {PAGE}) {{ totalCount nodes {{ {_NOTE} created_at: createdAt state }} }}
  }}
}}"""
LISTS = {"reviews": f"reviews(first: {PAGE}, after: $after) {{ {_VERDICTS} }}", "reviewThreads": _THREADS}
MARK_READY = "mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) { clientMutationId } }"

REPLY = """mutation($id: ID!, $body: String!) {
  addPullRequestReviewThreadReply(input: {pullRequestReviewThreadId: $id, body: $body}) { clientMutationId }
}"""
ENQUEUE = """mutation($id: ID!, $head: GitObjectID!) {
  enqueuePullRequest(input: {pullRequestId: $id, expectedHeadOid: $head}) { clientMutationId }
}"""
DEQUEUE = "mutation($id: ID!) { dequeuePullRequest(input: {id: $id}) { clientMutationId } }"
REPOSITORY = f"""query($owner: String!, $name: String!, $base: String!) {{ repository(owner: $owner, name: $name) {{
  {github_rules.REPOSITORY} parent {{ nameWithOwner }}
  named: ref(qualifiedName: $base) {{ {github_rules.REF} }} usual: defaultBranchRef {{ {github_rules.REF} }}
}} }}"""


def about(pulls: Sequence[PullId], fields: str, **texts: str | None) -> tuple[str, dict[str, object]]:
    """Build a query for `fields` of each pull request, with its variables. The answers are named `p0`, `p1`, ..."""
    declared, parts = [f"${name}: String" for name in texts], []
    variables: dict[str, object] = dict(texts)
    for i, pull in enumerate(pulls):
        owner, name = pull.repo.split("/")
        variables |= {f"o{i}": owner, f"r{i}": name, f"n{i}": pull.number}
        declared.append(f"$o{i}: String!, $r{i}: String!, $n{i}: Int!")
        parts.append(f"p{i}: repository(owner: $o{i}, name: $r{i}) {{ pullRequest(number: $n{i}) {{ ...asked }} }}")
    query = f"query({', '.join(declared)}) {{ {' '.join(parts)} }} fragment asked on PullRequest {{ {fields} }}"
    return query, variables


class _Commit(Shape):
    oid: Sha


class _Ref(Shape):
    target: _Commit | None = None


class Polled(Authored):
    state: Literal["OPEN", "CLOSED", "MERGED"]
    isDraft: bool
    title: str
    headRefOid: Sha
    mergeable: str = "UNKNOWN"
    mergeStateStatus: str = "UNKNOWN"
    reviewDecision: str | None = None
    isInMergeQueue: bool = False
    baseRef: _Ref | None = None

    def pull(self) -> Pull:
        return Pull(_STATES[self.state], self.isDraft, self.title, self.headRefOid, self.author, self.html_url)

    @property
    def base_head(self) -> str:
        return self.baseRef.target.oid if self.baseRef and self.baseRef.target else ""

    @property
    def merge_hint(self) -> str:
        return f"{self.mergeable} {self.mergeStateStatus} {self.reviewDecision} {self.isInMergeQueue} {self.base_head}"


class _Count(Shape):
    totalCount: int


class _Removal(Shape):
    reason: str | None = None


class _Removals(Shape):
    nodes: list[_Removal | None] | None = None


class Inspected(Polled):
    headRefName: str
    baseRefName: str
    mergeCommit: _Commit | None
    headRef: _Ref | None
    isMergeQueueEnabled: bool
    reviewThreads: _Count
    removals: _Removals
    repository: github_rules.Settings
    protection: github_rules.Ref | None

    @property
    def mergeability(self) -> Mergeability:
        return _MERGEABILITY.get(self.mergeable, "unknown")

    @property
    def lags(self) -> bool:
        """Whether its branch has a newer commit than the pull request shows."""
        return bool(self.headRef and self.headRef.target and self.headRef.target.oid != self.headRefOid)

    @property
    def dequeued(self) -> str:
        return next((each.reason or "no reason is given" for each in self.removals.nodes or () if each), "")


class Draft(Shape):
    id: str
    isDraft: bool


class _Counted(_Count, Generic[T]):
    nodes: list[T]


class Activity(Shape):
    comments: _Counted[Comment]
    reviews: _Counted[Review]


class _ThreadComment(Comment):
    state: str


class ReviewThread(Shape):
    id: str
    isResolved: bool
    isOutdated: bool
    path: str
    line: int | None
    originalLine: int | None
    comments: _Counted[_ThreadComment]

    def thread(self) -> Thread:
        place = place_of(self.path, self.line or self.originalLine)
        sent = (comment.remark("inline_comment") for comment in self.comments.nodes if comment.state != "PENDING")
        remarks = tuple(replace(remark, place=place) for remark in sent)
        return Thread(self.id, place, self.isResolved, remarks, self.isOutdated)


class _Rollup(Shape):
    state: str
    commit: _Commit | None = None


class _Checked(Shape):
    statusCheckRollup: _Rollup | None


def rolled_up(node: object, head: str) -> Checks:
    rollup = parse(_Checked, node).statusCheckRollup
    if not rollup or (rollup.commit and rollup.commit.oid != head):
        return "none"
    return _CHECKS.get(rollup.state, "pending")
