"""The parts of a reply that GitHub and Gitea spell alike. Unknown fields are ignored; a missing one is an error."""

from datetime import datetime
from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from lab.forges.model import ForgeError, Remark, RemarkKind

T = TypeVar("T")
Sha = Annotated[str, Field(pattern=r"^[0-9A-Za-z]{0,64}$")]
MAX_PAGES = 100

_REVIEWS: dict[str, RemarkKind] = {
    "APPROVED": "approval",
    "CHANGES_REQUESTED": "changes_requested",
    "REQUEST_CHANGES": "changes_requested",
    "DISMISSED": "dismissed",
}


class Shape(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class User(Shape):
    login: str


class Authored(Shape):
    user: User | None = None
    html_url: str = ""

    @property
    def author(self) -> str:
        return self.user.login if self.user else "ghost"


class Comment(Authored):
    id: int
    body: str | None = None
    created_at: datetime | None = None
    pull_request_review_id: int | None = None

    def remark(self, kind: RemarkKind) -> Remark:
        return Remark(kind, self.id, self.author, self.body or "", self.html_url, _seconds(self.created_at))


class Review(Authored):
    id: int
    state: str
    body: str | None = None
    submitted_at: datetime | None = None
    dismissed: bool = False
    comments_count: int = 0

    @property
    def submitted(self) -> bool:
        """Not someone's unsent draft, nor the stand-in by which Gitea records a request for a review."""
        return self.state not in ("PENDING", "REQUEST_REVIEW")

    def remark(self) -> Remark:
        kind = "dismissed" if self.dismissed else _REVIEWS.get(self.state, "review")
        return Remark(kind, self.id, self.author, self.body or "", self.html_url, _seconds(self.submitted_at))


def parse(shape: type[T], data: object) -> T:
    try:
        parsed: T = _adapter(shape).validate_python(data)  # type: ignore[arg-type]
    except ValidationError as failure:
        place = ".".join(map(str, failure.errors()[0]["loc"])) or "the top"
        cause = f"the reply is not what this kind of forge sends (at {place})"
        raise ForgeError("malformed", cause, "Check the server's kind and url") from None
    return parsed


def too_long() -> ForgeError:
    return ForgeError("malformed", f"a list is longer than the limit of {MAX_PAGES} pages")


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


def _seconds(moment: datetime | None) -> float:
    return moment.timestamp() if moment and moment.tzinfo else 0
