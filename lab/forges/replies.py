"""Models of the reply fields that GitHub and Gitea share. Unknown fields are ignored; a missing one is an error."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import Annotated, Any

from pydantic import AliasChoices, AliasPath, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict  # Before Python 3.12, pydantic refuses the one in `typing`.

from lab.forges.model import ForgeError, Issue, LostReply, Remark, RemarkKind, T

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
    typename: str = ""


class Authored(Shape):
    user: User | None = None
    html_url: str = ""

    @property
    def author(self) -> str:
        if not self.user:
            return "ghost"
        # Only GraphQL leaves this ending off.
        return f"{self.user.login}[bot]" if self.user.typename == "Bot" else self.user.login


class Comment(Authored):
    id: int
    body: str | None = None
    created_at: datetime | None = None
    pull_request_review_id: int | None = None
    path: str = ""
    # On GitHub, which has `line`, `position` counts the lines of the diff instead.
    line: int | None = Field(None, validation_alias=AliasChoices("line", "position"))

    def remark(self, kind: RemarkKind) -> Remark:
        place = place_of(self.path, self.line)
        return Remark(kind, self.id, self.author, self.body or "", self.html_url, seconds(self.created_at), place)


class Review(Authored):
    id: int
    state: str
    body: str | None = None
    submitted_at: datetime | None = None
    dismissed: bool = False
    comments_count: int = 0
    commit_id: Sha | None = Field(None, validation_alias=AliasChoices("commit_id", AliasPath("commit", "oid")))
    official: bool = False

    @property
    def submitted(self) -> bool:
        """Say whether this is a real review, and not an unsent draft or Gitea's placeholder for a requested one."""
        return self.state not in ("PENDING", "REQUEST_REVIEW")

    def remark(self) -> Remark:
        kind = "dismissed" if self.dismissed else _REVIEWS.get(self.state, "review")
        remark = Remark(kind, self.id, self.author, self.body or "", self.html_url, seconds(self.submitted_at))
        return replace(remark, commit=self.commit_id or "", can_write=self.official)


class Permission(Shape):
    permission: str

    @property
    def can_write(self) -> bool:
        return self.permission in ("write", "admin", "owner")


class Label(Shape):
    name: str


class Ticket(Authored):
    """An issue or a pull request, as it appears in a list."""

    number: int
    title: str
    body: str | None = None
    labels: list[Label] | None = None
    pull_request: object = None
    state: str = "open"

    @property
    def label_names(self) -> list[str]:
        return [label.name for label in self.labels or ()]

    def issue(self) -> Issue:
        return Issue(self.number, self.title, self.body or "", self.author, self.html_url, self.state)


def place_of(path: str, line: int | None) -> str:
    return f"{path}:{line}" if line else path


def label_filter(label: str) -> dict[str, str]:
    """Return the query that filters by `label`. It is empty if the label has a comma, which servers split on."""
    return {} if "," in label else {"labels": label}


def has_label(labels: Iterable[str], label: str) -> bool:
    return label.casefold() in map(str.casefold, labels)


def by_number(issues: Iterable[Issue]) -> list[Issue]:
    """Sort issues by number. One that was on two pages counts once."""
    found = {issue.number: issue for issue in issues}
    return [found[number] for number in sorted(found)]


def written(shape: type[T], data: object) -> T:
    """Parse the reply to a write. An unreadable one, such as a proxy's page, raises LostReply."""
    try:
        return parse(shape, data)
    except ForgeError as error:
        raise LostReply(error) from None


def parse(shape: type[T], data: object, field: str = "") -> T:
    """Validate a reply, or only one `field` of it."""
    try:
        valid = _adapter(shape, field).validate_python(data)  # type: ignore[arg-type]
    except ValidationError as failure:
        place = ".".join(map(str, failure.errors()[0]["loc"])) or "the top"
        cause = f"the reply is not what this kind of forge sends (at {place})"
        raise ForgeError("malformed", cause, "Check the server's kind and url") from None
    parsed: T = valid[field] if field else valid
    return parsed


def parse_list(shape: type[T], data: object) -> list[T]:
    return parse(list[shape], data)  # type: ignore[valid-type]


def too_long() -> ForgeError:
    return ForgeError("malformed", f"a list is longer than the limit of {MAX_PAGES} pages")


@cache
def _adapter(shape: Any, field: str) -> TypeAdapter[Any]:
    return TypeAdapter(TypedDict("Reply", {field: shape}) if field else shape)  # type: ignore[operator]


def seconds(moment: datetime | None) -> float:
    return moment.timestamp() if moment and moment.tzinfo else 0
