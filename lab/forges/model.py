"""The interface that every forge client implements, and the data that it returns."""

from collections.abc import Awaitable, Container, Sequence
from dataclasses import dataclass, replace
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
CheckState = Literal["pending", "success", "failure", "skipped", "cancelled", "unknown"]
Action = Literal["merge", "wait", "person", "update", "enqueue", "queued", "rework", "hold"]
METHODS: tuple[MergeMethod, ...] = ("merge", "squash", "rebase")
BY_A_PERSON = "MANUAL"
"""`Details.dequeued` for a pull request that an account took out of the merge queue. The word is GitHub's."""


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
    """From `inspect`: whether its author is known to have write access. On Gitea, an approval must be official too."""

    def with_access(self, writers: Container[str]) -> "Remark":
        return replace(self, can_write=self.author in writers)


@dataclass(frozen=True)
class Thread:
    """A conversation about one place in the change."""

    id: str
    place: str
    """`path:line`, the path alone, or empty if it is about the whole change."""
    resolved: bool
    remarks: tuple[Remark, ...]
    outdated: bool = False
    """Whether its line has changed since, so that `place` is of an earlier commit."""

    def with_access(self, writers: Container[str]) -> "Thread":
        return replace(self, remarks=tuple(remark.with_access(writers) for remark in self.remarks))


@dataclass(frozen=True)
class Check:
    """The newest run of one check."""

    name: str
    state: CheckState
    required: bool = False
    url: str = ""
    summary: str = ""
    job: str = ""
    """What `Forge.failure_report` finds its log by; empty if the forge holds none."""


@dataclass(frozen=True)
class MergeState:
    """What the base's rules call for, in words that all forges share. A draft is judged as if it were ready."""

    action: Action = "merge"
    why: str = ""
    brief: bool = False
    """For `wait`: the forge is only catching up, which usually takes seconds."""


NEEDS_MAINTAINER = MergeState("person", "this account may not merge, so a maintainer must")


@dataclass(frozen=True)
class Repository:
    """A repository as this token sees it."""

    name: str
    """Its name now, in lower case. After a rename, that is not the one that was asked for."""
    can_push: bool
    can_merge: bool
    methods: tuple[MergeMethod, ...]
    rules: tuple[str, ...] = ()
    """What the base branch requires, each as a few words."""
    parent: str = ""
    """The repository that it is a fork of."""
    archived: bool = False


@dataclass(frozen=True)
class Seen:
    """The result of polling one pull request. A part that could not be read holds the error instead."""

    pull: Pull
    remarks: Sequence[Remark] | ForgeError
    checks: Checks | ForgeError
    merge_hint: str = ""
    """It changes when anything else that bears on the merge does, as far as a poll can tell."""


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
    state: MergeState = MergeState()
    runs: tuple[Check, ...] = ()
    red_on_base: tuple[str, ...] = ()
    """Those of `failed_checks` that fail on the base's tip too."""
    threads: tuple[Thread, ...] = ()
    methods: tuple[MergeMethod, ...] = METHODS
    """Those that the repository and the base's rules allow, the repository's default first."""
    base_head: str = ""
    must_be_current: bool = False
    """Whether a rule is known to require that the head contain the base."""
    dequeued: str = ""
    """Why it last left the forge's merge queue."""
    linear: bool = False
    """Whether the base is to get no merge commit from a branch, although only a squash would leave one out."""

    @property
    def approvers(self) -> list[str]:
        """The accounts with write access, other than the author, whose last review approves the current head."""
        return self.approvers_of([self.pull.head])

    def approvers_of(self, commits: Sequence[str]) -> list[str]:
        approvals = (review for review in self._last_reviews("approval") if review.commit in commits)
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
    state: str = "open"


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

    async def all_issues(self, repo: str) -> list[Issue]:
        """Return the open and the closed issues, sorted by number, leaving out pull requests."""

    async def create_issue(self, repo: str, title: str, text: str, marker: str) -> Issue:
        """Open an issue whose text carries `marker`."""

    async def repository(self, repo: str, base: str | None = None) -> Repository:
        """Read a repository, with the rules of `base` or else of its default branch."""

    async def find_pull(self, repo: str, branch: str, marker: str, fork: str | None = None) -> PullId | None:
        """Find the pull request that this account made from `branch` with `marker`, even if closed or merged."""

    async def create_pull(
        self, repo: str, *, branch: str, base: str, title: str, text: str, marker: str, fork: str | None = None
    ) -> PullId:
        """Open a draft, from `branch` of `fork` if one is given. Refused if that has an open pull request."""

    async def mark_ready(self, id: PullId) -> None:
        """Take the pull request out of draft, if it is one."""

    async def comment(self, id: PullId, text: str, marker: str) -> None:
        """Post a comment that carries `marker`, by which `markers.find_post` finds it again."""

    async def reply(self, id: PullId, thread: Thread, text: str, marker: str) -> None:
        """Post in a thread. Resolving it is left to people."""

    async def review(self, id: PullId, commit: str, verdict: Verdict, text: str, marker: str) -> None:
        """Post a verdict on `commit`. The pull request's own author may give only a plain `review`."""

    async def failure_report(self, repo: str, check: Check) -> str:
        """Return a failed check's annotations and the end of its log, as far as the forge holds them."""

    async def request_merge(self, id: PullId, head: str, method: MergeMethod, message: str = "") -> None:
        """Send one request to merge exactly `head`. Use `merging.merge`, which also heeds the rules."""

    async def enqueue(self, id: PullId, head: str, method: MergeMethod) -> None:
        """Put exactly `head` in the forge's merge queue. Only for a pull request whose state is `enqueue`."""

    async def dequeue(self, id: PullId) -> None:
        """Take the pull request out of the forge's merge queue, and cancel what would put it there later.

        Only for one whose state is `queued`. Read it again afterwards: GitLab answers a refusal as it does a success.
        """
