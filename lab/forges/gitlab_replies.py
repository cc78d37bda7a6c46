"""Models of GitLab's replies. Unknown fields are ignored, and a null boolean means false."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import AliasPath, Field

from lab.forges.model import (
    BY_A_PERSON,
    NEEDS_MAINTAINER,
    Action,
    Check,
    CheckState,
    Issue,
    Mergeability,
    MergeMethod,
    MergeState,
    Pull,
    Remark,
    State,
    Thread,
)
from lab.forges.replies import Sha, Shape, place_of, seconds

DEVELOPER = 30
"""The least access level that may push."""

_STATES: dict[str, State] = {"closed": "closed", "merged": "merged"}
_RESULTS: dict[str, CheckState] = {
    "success": "success",
    "failed": "failure",
    "canceled": "cancelled",
    "skipped": "skipped",
}
_BRIEF = ("unchecked", "checking", "preparing", "approvals_syncing")
_MERGE_STATES: dict[str, tuple[Action, str]] = {
    **dict.fromkeys(("mergeable", "draft_status", "not_open"), ("merge", "")),
    **dict.fromkeys(_BRIEF, ("wait", "the forge is still testing the merge")),
    "ci_still_running": ("wait", "its pipeline must pass, and is still running"),
    "ci_must_pass": ("wait", "its pipeline must pass, and has not"),
    "status_checks_must_pass": ("wait", "its external status checks must pass"),
    "merge_time": ("wait", "it may not be merged before a set time"),
    "merge_request_blocked": ("wait", "another merge request must be merged first"),
    "commits_status": ("wait", "the forge finds no commits on its branch"),
    "not_approved": ("person", "an approval is required"),
    "code_owners_approval": ("person", "a code owner's approval is required"),
    "requested_changes": ("person", "a reviewer requests changes"),
    "discussions_not_resolved": ("person", "all threads must be resolved"),
    "need_rebase": ("update", "it must be up to date with its base"),
    "conflict": ("rework", "it conflicts with its base"),
}
# The system notes about a train. Only a removal that GitLab made by itself goes on with a reason.
_TRAIN_NOTE = re.compile(
    r"(?P<added>started a|added this merge request to the|enabled automatic add to) merge train.*"
    r"|((removed|aborted) this merge request from the|(cancell?ed|aborted) automatic add to) merge train"
    r"( because (?P<reason>.*?))?[.\s]*(\[Learn more\].*)?",
    re.DOTALL,
)


class Account(Shape):
    id: int
    username: str


class Pipeline(Shape):
    id: int
    project_id: int
    status: str
    sha: Sha = ""
    ref: str = ""
    web_url: str = ""

    @property
    def state(self) -> CheckState:
        return _RESULTS.get(self.status, "pending")

    @property
    def kind(self) -> str:
        """`merge` or `train` if it runs on a commit that GitLab made for that purpose; otherwise empty."""
        match = re.fullmatch(r"refs/merge-requests/\d+/(merge|train)", self.ref)
        return match[1] if match else ""


class Job(Shape):
    """A job, or a bridge to another pipeline."""

    id: int
    name: str
    status: str
    allow_failure: bool | None = None
    web_url: str = ""
    failure_reason: str | None = None
    downstream_pipeline: Pipeline | None = None

    def check(self, project: int, required: bool) -> Check:
        state = _RESULTS.get(self.status, "pending")
        return Check(self.name, state, required, self.web_url, self.failure_reason or "", f"{project}/jobs/{self.id}")


class Listed(Shape):
    """A merge request or an issue, as it appears in a list."""

    iid: int
    title: str
    description: str | None = None
    web_url: str
    author: str = Field("ghost", validation_alias=AliasPath("author", "username"))
    labels: tuple[str, ...] = ()
    state: Literal["opened", "closed", "locked", "merged"]

    def issue(self) -> Issue:
        state = _STATES.get(self.state, "open")
        return Issue(self.iid, self.title, self.description or "", self.author, self.web_url, state)


class Request(Listed):
    """What lists of merge requests say too."""

    draft: bool | None = None
    sha: Sha | None
    """None for a moment after it is opened."""
    source_branch: str
    target_branch: str
    detailed_merge_status: str = "unchecked"
    has_conflicts: bool | None = None
    merge_commit_sha: Sha | None = None
    squash_commit_sha: Sha | None = None
    squash: bool | None = None
    merge_when_pipeline_succeeds: bool | None = None
    """Whether any kind of auto-merge is set, a place on a train included."""


class MergeRequest(Request):
    can_merge: bool | None = Field(True, validation_alias=AliasPath("user", "can_merge"))
    head_pipeline: Pipeline | None = None

    def pull(self) -> Pull:
        state = _STATES.get(self.state, "open")
        return Pull(state, bool(self.draft), self.title, self.sha or "", self.author, self.web_url)

    @property
    def hides_pipelines(self) -> bool:
        return "head_pipeline" not in self.model_fields_set

    @property
    def left_a_train(self) -> bool:
        """Whether its newest pipeline is a train's, which GitLab cancels for a request that is taken off."""
        pipeline = self.head_pipeline
        return bool(pipeline and pipeline.kind == "train" and pipeline.status in ("canceling", "canceled"))

    @property
    def needs_pipeline_to_rejoin(self) -> bool:
        """Where pipelines must pass, the cancelled one keeps it off the train until there is a newer one."""
        return self.left_a_train and self.detailed_merge_status in ("ci_must_pass", "ci_still_running")

    @property
    def mergeability(self) -> Mergeability:
        status = self.detailed_merge_status
        if status == "conflict" or (self.has_conflicts and status != "need_rebase"):
            return "conflict"
        return "unknown" if self.merge_state.brief else "clean"

    @property
    def merge_state(self) -> MergeState:
        status = self.detailed_merge_status
        if self.state == "locked":
            return MergeState("wait", "it is being merged", brief=True)
        action, why = _MERGE_STATES.get(status, ("hold", f"GitLab says {status}"))
        if action == "merge" and not self.can_merge:
            return NEEDS_MAINTAINER
        return MergeState(action, why, brief=status in _BRIEF)


class _Position(Shape):
    new_path: str | None = None
    old_path: str | None = None
    new_line: int | None = None
    old_line: int | None = None
    head_sha: Sha | None = None


class Note(Shape):
    id: int
    body: str
    author: Account
    created_at: datetime
    system: bool | None = None
    resolvable: bool | None = None
    resolved: bool | None = None
    position: _Position | None = None

    @property
    def place(self) -> str:
        at = self.position
        return place_of(at.new_path or at.old_path or "", at.new_line or at.old_line) if at else ""

    def remark(self, url: str) -> Remark:
        at, link = seconds(self.created_at), f"{url}#note_{self.id}"
        said = self.id, self.author.username, self.body, link, at
        return Remark("inline_comment", *said, self.place) if self.position else Remark("comment", *said)


class Discussion(Shape):
    id: str
    notes: tuple[Note, ...]

    def thread(self, request: MergeRequest) -> Thread | None:
        """Return the discussion as a thread, or None for a plain comment, which cannot be resolved."""
        notes = [note for note in self.notes if not note.system]
        if not (notes and notes[0].resolvable):
            return None
        remarks, at = tuple(note.remark(request.web_url) for note in notes), notes[0].position
        outdated = bool(at and (at.head_sha != request.sha or not at.new_line))
        return Thread(self.id, notes[0].place, all(n.resolved for n in notes if n.resolvable), remarks, outdated)


def why_off_the_train(discussions: Sequence[Discussion]) -> str:
    """Why the merge request last left the train; empty if it has not since it last joined."""
    notes = sorted((note for each in discussions for note in each.notes if note.system), key=lambda note: -note.id)
    newest = next(filter(None, (_TRAIN_NOTE.fullmatch(note.body) for note in notes)), None)
    return "" if not newest or newest["added"] else newest["reason"] or BY_A_PERSON


class Approver(Shape):
    user: Account
    approved_at: datetime | None = None


class Approvals(Shape):
    approved_by: tuple[Approver, ...] | None = None


class Reviewer(Shape):
    user: Account
    state: str


class Version(Shape):
    head_commit_sha: Sha
    created_at: datetime


class Branch(Shape):
    head: Sha = Field("", validation_alias=AliasPath("commit", "id"))
    protected: bool | None = None
    developers_can_merge: bool | None = None


class Project(Shape):
    id: int
    path_with_namespace: str
    default_branch: str | None = None
    archived: bool | None = None
    parent: str = Field("", validation_alias=AliasPath("forked_from_project", "path_with_namespace"))
    merge_method: str = "merge"
    squash_option: str = "default_off"
    merge_trains_enabled: bool | None = None
    only_allow_merge_if_pipeline_succeeds: bool | None = None
    only_allow_merge_if_all_discussions_are_resolved: bool | None = None
    own_level: int = Field(0, validation_alias=AliasPath("permissions", "project_access", "access_level"))
    group_level: int = Field(0, validation_alias=AliasPath("permissions", "group_access", "access_level"))

    @property
    def level(self) -> int:
        return max(self.own_level, self.group_level)

    @property
    def methods(self) -> tuple[MergeMethod, ...]:
        """Return the merge methods that the project allows.

        A request chooses only whether to squash. `merge` is the project's own way, which may be a fast-forward.
        """
        plain: tuple[MergeMethod, ...] = ("merge", "rebase") if self.merge_method == "ff" else ("merge",)
        by_option: dict[str, tuple[MergeMethod, ...]] = {
            "always": ("squash",),
            "never": plain,
            "default_on": ("squash", *plain),
        }
        return by_option.get(self.squash_option, (*plain, "squash"))

    @property
    def rules(self) -> tuple[str, ...]:
        demands = {
            "a pipeline that passes": self.only_allow_merge_if_pipeline_succeeds,
            "resolved threads": self.only_allow_merge_if_all_discussions_are_resolved,
            "an up-to-date branch": self.merge_method != "merge",
            "merge train": self.merge_trains_enabled,
        }
        return tuple(words for words, demanded in demands.items() if demanded)
