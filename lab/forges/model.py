"""The interface that every forge client implements, and the data that it returns."""

from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol, TypeVar

from lab.errors import OverseerError

T = TypeVar("T")
Failure = Literal["auth", "rate_limit", "unreachable", "timeout", "config", "malformed", "not_found"]
State = Literal["open", "closed", "merged"]
Checks = Literal["none", "pending", "success", "failure"]
RemarkKind = Literal["comment", "inline_comment", "review", "approval", "changes_requested", "dismissed"]
Verdict = Literal["review", "approval", "changes_requested"]
Mergeability = Literal["clean", "conflict", "unknown"]
MergeMethod = Literal["merge", "squash", "rebase"]


class ForgeError(OverseerError):
    """A forge could not be asked, or refused. `status` is that of its reply, if there was one."""

    def __init__(self, kind: Failure, cause: str, remedy: str = "", *, status: int | None = None) -> None:
        super().__init__(cause, remedy)
        self.kind, self.status = kind, status


class Refused(ForgeError):
    """The server answered a write with no. Nothing was written."""


class LostReply(ForgeError):
    """A write may or may not have happened. Look for it before sending it again."""

    def __init__(self, error: ForgeError) -> None:
        super().__init__(error.kind, error.cause, "The change may have been made", status=error.status)


async def attempt(call: Awaitable[T]) -> T | ForgeError:
    """Await `call`, returning a ForgeError instead of raising it."""
    try:
        return await call
    except ForgeError as error:
        return error


@dataclass(frozen=True, order=True)
class PullId:
    repo: str
    number: int

    def __str__(self) -> str:
        return f"{self.repo}#{self.number}"


@dataclass(frozen=True)
class Pull:
    state: State
    draft: bool
    title: str
    head: str
    author: str
    url: str


@dataclass(frozen=True)
class Remark:
    """A comment or a submitted review. Its `id` is unique among those of its kind."""

    kind: RemarkKind
    id: int
    author: str
    text: str
    url: str
    at: float
    place: str = ""
    """An inline comment's `path:line`."""
    commit: str = ""
    """From `inspect`: the commit that a review is of."""
    can_write: bool = False
    """From `inspect`: whether a review's author has write access. On Gitea, asking them again withdraws it."""


@dataclass(frozen=True)
class Seen:
    """The result of polling one pull request. A part that could not be read holds the error instead."""

    pull: Pull
    remarks: Sequence[Remark] | ForgeError
    checks: Checks | ForgeError


@dataclass(frozen=True)
class Details:
    """What a gate needs to know of a pull request."""

    pull: Pull
    branch: str
    base: str
    merge_commit: str | None
    """None until it is merged."""
    mergeability: Mergeability
    """`unknown` while the forge is still computing it."""
    remarks: Sequence[Remark]
    checks: Checks | ForgeError
    failed_checks: Sequence[str]
    """Names, as far as the token may read them. Only `checks` says whether any failed."""

    @property
    def approvers(self) -> list[str]:
        """The accounts with write access, other than the author, whose last review approves the current head."""
        approvals = (review for review in self._last_reviews("approval") if review.commit == self.pull.head)
        return [review.author for review in approvals if review.author != self.pull.author]

    @property
    def objectors(self) -> list[str]:
        """The accounts with write access whose last review requests changes. A new push does not clear that."""
        return [review.author for review in self._last_reviews("changes_requested")]

    def _last_reviews(self, kind: Verdict) -> list[Remark]:
        verdicts = (remark for remark in self.remarks if remark.kind in ("approval", "changes_requested", "dismissed"))
        last = {review.author: review for review in sorted(verdicts, key=lambda review: (review.at, review.id))}
        return [review for _, review in sorted(last.items()) if review.kind == kind and review.can_write]


@dataclass(frozen=True)
class Issue:
    number: int
    title: str
    text: str
    author: str
    url: str


class Forge(Protocol):
    """All but `poll` raise ForgeError. A write is sent once, and may raise Refused or LostReply."""

    async def poll(self, pulls: Sequence[PullId]) -> dict[PullId, Seen | ForgeError]:
        """Fetch the current state of each pull request. One that fails has its error, and affects no other."""

    async def inspect(self, id: PullId, checkout: Path | None = None) -> Details:
        """Read afresh. Gitea reports a conflict, a running test and a draft alike, so git is asked in `checkout`.

        Fetch the base branch and the head there first: without both commits, such a pull request stays `unknown`.
        """

    async def account(self) -> str:
        """Return the login that the token belongs to."""

    async def issues(self, repo: str, label: str) -> list[Issue]:
        """Return the open issues with `label`, sorted by number, leaving out pull requests."""

    async def find_pull(self, repo: str, branch: str, marker: str) -> PullId | None:
        """Find the pull request that this account made from `branch` with `marker`, even if closed or merged."""

    async def create_pull(self, repo: str, *, branch: str, base: str, title: str, text: str, marker: str) -> PullId:
        """Open a draft. Refused if `branch` already has an open pull request."""

    async def mark_ready(self, id: PullId) -> None:
        """Take the pull request out of draft, if it is one."""

    async def comment(self, id: PullId, text: str, marker: str) -> None:
        """Post a comment that carries `marker`, by which `markers.find_post` finds it again."""

    async def review(self, id: PullId, commit: str, verdict: Verdict, text: str, marker: str) -> None:
        """Post a verdict on `commit`. The pull request's own author may give only a plain `review`."""

    async def request_merge(self, id: PullId, head: str, method: MergeMethod) -> None:
        """Send one request to merge exactly `head`. Use `merging.merge`, which also determines the outcome."""
