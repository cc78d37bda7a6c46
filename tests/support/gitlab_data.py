"""The projects and merge requests that the stand-in for GitLab holds."""

import os
import re
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count

LEVELS = {"alice": 40, "bob": 30, "carol": 20}
_next_id = count(1000).__next__


def _now():
    return datetime.now(UTC).isoformat()


def user_json(name):
    return {"id": list(LEVELS).index(name) + 1, "username": name, "name": name, "state": "active"}


def _note(author, body, by_hand, **more):
    assert by_hand or not re.search(r"^/\w", body, re.MULTILINE), "GitLab would run a quick action"
    fields = {"id": _next_id(), "body": body, "author": user_json(author), "created_at": _now()}
    return fields | {"system": False, "resolvable": False} | more


def pipeline_json(pipeline):
    """The REST API does not say which push a merged result was made from."""
    return {key: value for key, value in pipeline.items() if key not in ("jobs", "bridges", "source_sha")}


@dataclass(eq=False)
class Project:
    path: str
    bare: object = None
    """A `hosted.Bare`, if heads are to follow real branches and merges are to be made."""
    parent: object = None
    settings: dict = field(default_factory=lambda: {"merge_method": "merge", "squash_option": "default_off"})
    approvals: int = 0
    hides_pipelines: bool = False
    base_head: str = field(default_factory=lambda: os.urandom(20).hex())
    requests: dict = field(default_factory=dict)
    issues: list = field(default_factory=list)
    pipelines: list = field(default_factory=list)
    parents: dict = field(default_factory=dict)
    """Of each commit that GitLab made for a pipeline."""
    id: int = field(default_factory=_next_id)

    def pipeline(self, sha, status, jobs=(), bridges=(), ref="main"):
        """Each job is a dict with a `name`, and perhaps a `status`, a `log` and `allow_failure`."""
        jobs, bridges = ([{"id": _next_id(), "status": status, **job} for job in each] for each in (jobs, bridges))
        fields = {"id": _next_id(), "project_id": self.id, "sha": sha, "status": status, "ref": ref}
        self.pipelines.append(fields | {"jobs": jobs, "bridges": bridges})
        return fields

    def open_issue(self, title, description="", labels=(), state="opened", author="carol"):
        iid = len(self.issues) + 1
        fields = {"id": _next_id(), "iid": iid, "title": title, "description": description, "state": state}
        fields |= {"labels": list(labels), "author": user_json(author), "web_url": f"/{self.path}/-/issues/{iid}"}
        self.issues.append(fields | {"project_id": self.id, "created_at": _now()})
        return self.issues[-1]

    def json(self, user):
        access = {"project_access": None, "group_access": {"access_level": LEVELS[user]}}
        fields = {"id": self.id, "path_with_namespace": self.path, "default_branch": "main", "archived": None}
        parent = {"forked_from_project": {"path_with_namespace": self.parent.path}} if self.parent else {}
        return fields | self.settings | parent | {"permissions": access}


@dataclass(eq=False)
class MergeRequest:
    project: Project
    source: Project
    iid: int
    url: str
    author: str = "alice"
    title: str = "Add a feature"
    description: str = ""
    source_branch: str = "feature"
    target_branch: str = "main"
    state: str = "opened"
    status: str | None = None
    """A `detailed_merge_status` to give in place of the one that follows from the rest."""
    conflicts: bool = False
    behind: bool = False
    on_train: bool = False
    auto_merge: bool = False
    """Whether it joins the train once its pipeline passes."""
    merging: bool = False
    """Whether the train is merging it, so that it cannot be taken off."""
    squash: bool = False
    merge_commit: str | None = None
    versions: list = field(default_factory=list)
    discussions: list = field(default_factory=list)
    verdicts: dict = field(default_factory=dict)
    updated_at: float = field(default_factory=lambda: time.time())

    @property
    def head(self):
        return self.versions[-1]["head_commit_sha"]

    @property
    def draft(self):
        return bool(re.match(r"\s*(draft:|\[draft\]|\(draft\))", self.title, re.IGNORECASE))

    @property
    def pipeline(self):
        """Until a push has a pipeline, this is still that of an earlier one."""
        return next(iter(self.pipelines), None)

    @property
    def pipelines(self):
        heads, own = [version["head_commit_sha"] for version in self.versions], f"refs/merge-requests/{self.iid}/"
        return [each for each in reversed(self.source.pipelines) if each["sha"] in heads or each["ref"].startswith(own)]

    def merged_pipeline(self, status, kind="merge", jobs=()):
        """Run a pipeline on a merge of the head, or with the kind `train`. A linear project's train rebases."""
        commit, rebased = os.urandom(20).hex(), kind == "train" and self.project.settings["merge_method"] == "ff"
        self.source.parents[commit] = [self.project.base_head, *[self.head] * (not rebased)]
        self.source.pipeline(commit, status, jobs, ref=f"refs/merge-requests/{self.iid}/{kind}")
        self.pipeline["source_sha"] = self.head
        return self.pipeline

    @property
    def queued(self):
        return self.on_train or self.auto_merge

    def join_train(self, user="alice"):
        self.on_train, self.auto_merge = True, False
        self.comment("started a merge train", user, system=True)
        self.merged_pipeline("running", "train")

    def leave_queue(self, reason="MANUAL", user="bob"):
        """A person's removal has no reason. The train's own pipeline is cancelled, and stays the newest."""
        because = "" if reason == "MANUAL" else f" because {reason}. [Learn more]({self.url})."
        if self.on_train:
            self.comment(f"removed this merge request from the merge train{because}", user, system=True)
            self.pipeline["status"] = self.pipeline["status"].replace("running", "canceled")
        else:
            self.comment(f"{'aborted' if because else 'cancelled'} automatic add to merge train{because}", system=True)
        self.on_train = self.auto_merge = False

    def touch(self):
        """A note moves `updated_at` at most once a minute. A pipeline never does."""
        self.updated_at = time.time() if time.time() - self.updated_at > 60 else self.updated_at

    def push(self, head=None):
        self.versions.append({"id": _next_id(), "head_commit_sha": head or os.urandom(20).hex(), "created_at": _now()})
        return self.head

    def comment(self, body, author="bob", by_hand=True, **more):
        note = _note(author, body, by_hand=by_hand, **more)
        self.touch()
        self.discussions.append(
            {"id": os.urandom(20).hex(), "individual_note": not note["resolvable"], "notes": [note]}
        )
        return self.discussions[-1]

    def annotate(self, body, author="bob", path="feature.txt"):
        position = {"new_path": path, "old_path": path, "new_line": 1, "old_line": None, "head_sha": self.head}
        return self.comment(body, author, type="DiffNote", resolvable=True, resolved=False, position=position)

    def reply(self, discussion, body, author="bob", by_hand=True):
        shared = {key: value for key, value in discussion["notes"][0].items() if key.startswith(("resolv", "position"))}
        discussion["notes"].append(_note(author, body, by_hand=by_hand, **shared))
        self.touch()
        return discussion["notes"][-1]

    def review(self, user, approve=True):
        self.verdicts[user] = "approved" if approve else "requested_changes"
        self.comment("approved this merge request" if approve else "requested changes", user, system=True)

    def merge(self, message="Merge"):
        bare, settings = self.project.bare, self.project.settings
        squash = {"always": True, "never": False}.get(settings["squash_option"], self.squash)
        if bare and settings["merge_method"] == "ff" and not squash:
            bare.git("update-ref", f"refs/heads/{self.target_branch}", self.head)
            commit = None
        else:
            commit = bare.merge(self.target_branch, self.head, squash, message) if bare else os.urandom(20).hex()
        self.state, self.merge_commit, self.on_train, self.auto_merge = "merged", commit, False, False

    def refreshed(self):
        bare = self.project.bare
        if bare and self.state == "opened":
            head = bare.take(self.source.bare, self.source_branch)
            if not self.versions or head != self.head:
                self.push(head)
            self.behind = bare.is_behind(self.target_branch, head)
            self.conflicts = self.behind and bare.conflicts(self.target_branch, head)
        elif not self.versions:
            self.push()
        if self.auto_merge and self.merge_status() == "mergeable":
            self.join_train()
        return self

    def merge_status(self):
        """GitLab gives one reason at a time."""
        settings, pipeline = self.project.settings, self.pipeline
        result = pipeline["status"] if pipeline and pipeline.get("source_sha", pipeline["sha"]) == self.head else None
        must_pass = settings.get("only_allow_merge_if_pipeline_succeeds")
        unresolved = any(each["notes"][0].get("resolved") is False for each in self.discussions)
        approvers = [user for user, said in self.verdicts.items() if said == "approved" and LEVELS[user] >= 30]
        reasons = {
            "not_open": self.state != "opened",
            "draft_status": self.draft,
            "conflict": self.conflicts,
            "ci_still_running": must_pass and result in ("running", "pending"),
            "ci_must_pass": must_pass and result != "success",
            "discussions_not_resolved": unresolved and settings.get("only_allow_merge_if_all_discussions_are_resolved"),
            "requested_changes": "requested_changes" in self.verdicts.values(),
            "not_approved": len(approvers) < self.project.approvals,
            "need_rebase": self.behind and settings["merge_method"] != "merge",
        }
        return self.status or next((reason for reason, holds in reasons.items() if holds), "mergeable")

    def listed(self):
        fields = {name: getattr(self, name) for name in ("iid", "title", "description", "state", "draft")}
        fields |= {"source_branch": self.source_branch, "target_branch": self.target_branch, "sha": self.head}
        fields |= {"id": self.iid + 500, "project_id": self.project.id, "source_project_id": self.source.id}
        fields |= {"target_project_id": self.project.id, "web_url": self.url, "author": user_json(self.author)}
        fields |= {"detailed_merge_status": self.merge_status(), "has_conflicts": self.conflicts, "labels": []}
        fields["user_notes_count"] = sum(not note["system"] for each in self.discussions for note in each["notes"])
        fields["updated_at"] = datetime.fromtimestamp(self.updated_at, UTC).isoformat()
        fields |= {"squash": self.squash, "merge_when_pipeline_succeeds": self.queued}
        return fields | {"merge_commit_sha": self.merge_commit, "created_at": self.versions[0]["created_at"]}

    def json(self, user):
        pipeline = self.pipeline and pipeline_json(self.pipeline)
        fields = self.listed() | {"user": {"can_merge": LEVELS[user] >= 30}, "merge_error": None}
        return fields | ({} if self.project.hides_pipelines else {"head_pipeline": pipeline})
