"""What a forge promises, in words that are the same for every forge."""

from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, TypeVar

from lab.errors import OverseerError

T = TypeVar("T")
Failure = Literal["auth", "rate_limit", "unreachable", "timeout", "config", "malformed", "not_found"]
State = Literal["open", "closed", "merged"]
Checks = Literal["none", "pending", "success", "failure"]
RemarkKind = Literal["comment", "inline_comment", "review", "approval", "changes_requested", "dismissed"]


class ForgeError(OverseerError):
    """A forge could not be asked, or refused. `status` is that of its reply, if there was one."""

    def __init__(self, kind: Failure, cause: str, remedy: str = "", *, status: int | None = None) -> None:
        super().__init__(cause, remedy)
        self.kind, self.status = kind, status


async def attempt(call: Awaitable[T]) -> T | ForgeError:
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


@dataclass(frozen=True)
class Seen:
    """One look at a pull request. A part that could not be read holds the reason."""

    pull: Pull
    remarks: Sequence[Remark] | ForgeError
    checks: Checks | ForgeError


class Forge(Protocol):
    async def poll(self, pulls: Sequence[PullId]) -> dict[PullId, Seen | ForgeError]:
        """An answer for each of `pulls`, as the server has it now. One's failure does not cost the others."""
