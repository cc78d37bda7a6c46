"""Models of Gitea's replies."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, Literal

from pydantic import AliasPath, Field

from lab.forges.model import Check, CheckState, Pull, T, Thread
from lab.forges.replies import Authored, Comment, Review, Sha, Shape, Ticket, User, parse, parse_list, place_of

_STATES: dict[str, CheckState] = {
    **dict.fromkeys(("success", "warning"), "success"),
    **dict.fromkeys(("failure", "error"), "failure"),
    "skipped": "skipped",
}


class _Branch(Shape):
    sha: Sha
    ref: str = ""


class PullRequest(Authored):
    state: Literal["open", "closed"]
    merged: bool
    title: str
    head: _Branch
    draft: bool = False
    mergeable: object = None
    base_head: object = Field(None, validation_alias=AliasPath("base", "sha"))

    def pull(self) -> Pull:
        state = "merged" if self.merged else self.state
        return Pull(state, self.draft, self.title, self.head.sha, self.author, self.html_url)


class Inspected(PullRequest):
    base: _Branch
    mergeable: bool
    merge_commit_sha: Sha | None = None


class Status(Shape):
    context: str
    status: str
    target_url: object = None
    description: object = None

    def check(self) -> Check:
        url = str(self.target_url or "")
        job = re.search(r"/actions/runs/\d+/jobs/\d+$", url)  # Gitea's own CI.
        state = _STATES.get(self.status, "pending")
        return Check(self.context, state, False, url, str(self.description or ""), job[0] if job else "")


class Inline(Comment):
    original_position: int | None = None
    """The line, if it is one that the change removes."""
    resolver: User | None = None


class _Job(Shape):
    id: int
    html_url: str


class Jobs(Shape):
    jobs: list[_Job] | None


class Team(Shape):
    id: int
    permission: str
    units_map: dict[str, str] | None = None


class _Combined(Shape):
    statuses: list[Status] | None


def threads_of(review: Review, comments: Sequence[Inline]) -> list[Thread]:
    """Group a review's comments into threads.

    A conversation is one review's comments on one line. Its first comment says whether it is resolved.
    """
    by_line: dict[tuple[str, str, int], list[Inline]] = {}
    for comment in sorted(comments, key=lambda comment: comment.id):
        side, line = ("new", comment.line) if comment.line else ("old", comment.original_position or 0)
        by_line.setdefault((comment.path, side, line), []).append(comment)
    threads = []
    for (path, side, line), said in by_line.items():
        name, place = f"{said[0].id} {review.commit_id or ''} {side} {line} {path}", place_of(path, line)
        remarks = tuple(replace(comment.remark("inline_comment"), place=place) for comment in said)
        threads.append(Thread(name, place, said[0].resolver is not None, remarks, outdated=side == "old"))
    return threads


_KEYS: dict[type, str] = {User: "login", Comment: "id", Review: "id", Status: "context", Ticket: "number"}


def page_items(shape: type[T], data: object) -> dict[Hashable, T]:
    """Parse one page of a list, and key its items, so that one that is on two pages counts once."""
    items: Any = parse(_Combined, data).statuses if shape is Status else parse_list(shape, data)
    return {getattr(item, _KEYS[shape]): item for item in items or ()}
