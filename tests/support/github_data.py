"""What the GitHub stand-in holds: repositories with their rules and checks, and pull requests with their comments."""

import os
import time
from dataclasses import dataclass, field
from itertools import count

ROLES = {"alice": "ADMIN", "bob": "WRITE"}
WRITERS = tuple(ROLES)
next_id = count(3_000_000_000).__next__  # Past 32 bits, as GitHub's own are.
_PASSING = ("SUCCESS", "NEUTRAL", "SKIPPED")


def new_sha():
    return os.urandom(20).hex()


class Refusal(Exception):
    """A GraphQL error of a given type."""

    def __init__(self, type, message):
        super().__init__(message)
        self.type = type


def _time(id):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(id // 2))


def _actor(login):
    return login and {"__typename": "User", "login": login}


def _connection(nodes):
    def page(info, first=None, last=None, after=None, **_):
        start, size = max(len(nodes) - last, 0) if last else int(after or 0), first or last
        place = {"hasNextPage": start + size < len(nodes), "endCursor": str(start + size)}
        return {"totalCount": len(nodes), "pageInfo": place, "nodes": nodes[start : start + size]}

    return page


@dataclass
class Note:
    """A comment, or with a `state` a review. An inline comment has its `review`, and a reply its `thread` too."""

    author: str | None
    body: str
    state: str | None = None
    review: int | None = None
    commit: str | None = None
    thread: int | None = None
    resolved: bool = False
    line: int | None = 1
    id: int = field(default_factory=next_id)

    @property
    def url(self):
        return f"https://github.example.test/notes/{self.id}"

    def node(self):
        fields = {"fullDatabaseId": str(self.id), "body": self.body, "state": self.state, "url": self.url}
        fields |= {"commit": self.commit and {"oid": self.commit}, "authorCanPushToRepository": self.author in WRITERS}
        return fields | {"createdAt": _time(self.id), "submittedAt": _time(self.id), "author": _actor(self.author)}

    def rest(self):
        fields = {"id": self.id, "body": self.body, "html_url": self.url}
        fields["user"] = self.author and {"login": self.author}
        if self.state:
            return fields | {"state": self.state, "submitted_at": _time(self.id)}
        place = {"pull_request_review_id": self.review, "path": "feature.txt", "line": 1, "position": 7}
        return fields | {"created_at": _time(self.id)} | (place if self.review else {})


@dataclass
class Run:
    """A job of Actions; with no `workflow_run`, another app's check run. It has no `result` while it runs."""

    name: str
    result: str | None
    workflow_run: int | None = 4_000_000_000
    log: str = ""
    annotations: tuple = ()
    """Each is a path, a line and a message."""
    id: int = field(default_factory=next_id)


@dataclass(eq=False)
class Repo:
    """The rules are those of every base branch: classic protection, or with `rulesets` a ruleset."""

    name: str
    bare: object = None
    """A `hosted.Bare`, if heads are to follow real branches and merges are to be made."""
    parent: object = None
    methods: tuple = ("merge", "squash", "rebase")
    required: tuple = ()
    approvals: int = 0
    strict: bool = False
    resolved: bool = False
    linear: bool = False
    signed: bool = False
    queue: bool = False
    rulesets: bool = False
    clean_for_admins: bool = False
    """Whether the merge state depends on who asks, as users have reported."""
    hides_check_runs: bool = False
    """As from a fine-grained token."""
    hides_actions: bool = False
    base_head: str = field(default_factory=new_sha)
    runs: dict = field(default_factory=dict)
    pulls: dict = field(default_factory=dict)
    on_ready: object = lambda pull: None
    id: int = field(default_factory=next_id)

    def check(self, commit, name="test", result="SUCCESS", **more):
        self.runs.setdefault(commit, []).append(run := Run(name, result, **more))
        return run

    def run(self, id):
        return next(run for runs in self.runs.values() for run in runs if run.id == int(id))

    def results(self, commit):
        return {run.name: run.result for run in self.runs.get(commit, ())}

    def suite_status(self, commit, workflow_run):
        over = all(run.result for run in self.runs[commit] if run.workflow_run == workflow_run)
        return "COMPLETED" if over else "IN_PROGRESS"

    def rollup(self, commit):
        """Its state counts superseded runs too, which GitHub's own may. The runs are listed newest first."""
        if not (runs := self.runs.get(commit)):
            return None
        results = {run.result for run in runs}
        state = "FAILURE" if results - {None, *_PASSING} else "PENDING" if None in results else "SUCCESS"
        hidden = Refusal("FORBIDDEN", "Resource not accessible by personal access token")
        nodes = [hidden if self.hides_check_runs else self._run_node(commit, run) for run in reversed(runs)]
        return {"state": state, "commit": {"oid": commit}, "contexts": _connection(nodes)}

    def _run_node(self, commit, run):
        workflow_run = run.workflow_run and {"databaseId": run.workflow_run, "event": "push", "workflow": {"id": "1"}}
        suite = {"status": self.suite_status(commit, run.workflow_run), "workflowRun": workflow_run}
        fields = {"__typename": "CheckRun", "name": run.name, "conclusion": run.result, "databaseId": run.id}
        return fields | {"startedAt": _time(run.id), "isRequired": run.name in self.required, "checkSuite": suite}

    def ref(self, branch, user):
        classic = {"requiredApprovingReviewCount": self.approvals, "requiredStatusCheckContexts": self.required}
        classic |= {"requiresConversationResolution": self.resolved, "requiresLinearHistory": self.linear}
        classic |= {"requiresSignatures": self.signed, "requiresCommitSignatures": self.signed, "lockBranch": False}
        classic |= {"requiresStatusChecks": bool(self.required), "requiresStrictStatusChecks": self.strict}
        reviews = {"__typename": "PullRequestParameters", "requiredApprovingReviewCount": self.approvals}
        reviews |= {"requiredReviewThreadResolution": self.resolved}
        checks = {"__typename": "RequiredStatusChecksParameters", "strictRequiredStatusChecksPolicy": self.strict}
        checks |= {"requiredStatusChecks": [{"context": name} for name in self.required]}
        rules = [
            {"type": "PULL_REQUEST", "parameters": reviews},
            {"type": "REQUIRED_STATUS_CHECKS", "parameters": checks},
        ]
        plain = {"REQUIRED_LINEAR_HISTORY": self.linear, "REQUIRED_SIGNATURES": self.signed, "MERGE_QUEUE": self.queue}
        rules += [{"type": type} for type, on in plain.items() if on]
        admin = ROLES.get(user) == "ADMIN"
        return {
            "target": {"__typename": "Commit", "oid": self.bare.tip(branch) if self.bare else self.base_head},
            "refUpdateRule": None if self.rulesets or admin else classic,
            "branchProtectionRule": None
            if self.rulesets
            else classic
            if admin
            else Refusal("FORBIDDEN", "Admins only"),
            "rules": _connection(rules if self.rulesets else []),
        }

    def node(self, user):
        def pull(info, number):
            if number not in self.pulls:
                raise Refusal("NOT_FOUND", f"Could not resolve to a PullRequest with the number of {number}.")
            return self.pulls[number].refreshed().node(user)

        return {
            "nameWithOwner": self.name,
            "isArchived": False,
            "viewerPermission": "ADMIN" if self.name.startswith(f"{user}/") else ROLES.get(user, "READ"),
            "viewerDefaultMergeMethod": self.methods[0].upper(),
            "mergeCommitAllowed": "merge" in self.methods,
            "squashMergeAllowed": "squash" in self.methods,
            "rebaseMergeAllowed": "rebase" in self.methods,
            "parent": self.parent and {"nameWithOwner": self.parent.name},
            "defaultBranchRef": lambda info: self.ref("main", user),
            "ref": lambda info, qualifiedName: self.ref("main", user) if qualifiedName == "refs/heads/main" else None,
            "object": lambda info, oid: {"__typename": "Commit", "statusCheckRollup": self.rollup(oid)},
            "pullRequest": pull,
        }


@dataclass(eq=False)
class Pull:
    repo: Repo
    number: int
    url: str
    title: str = "Add a feature"
    author: str | None = "alice"
    state: str = "OPEN"
    draft: bool = False
    body: str = ""
    branch: str = "feature"
    base: str = "main"
    fork: Repo | None = None
    mergeable: str = "MERGEABLE"
    behind: bool = False
    merge_commit: str | None = None
    head: str = field(default_factory=new_sha)
    lagging: bool = False
    """While it is set, `head` does not follow the branch."""
    branch_head: str | None = None
    queued: bool = False
    removals: list = field(default_factory=list)
    checks: dict = field(default_factory=dict)
    """For a commit with no runs in `repo`: its rolled-up state, or a Refusal."""
    comments: list = field(default_factory=list)
    reviews: list = field(default_factory=list)
    inline: list = field(default_factory=list)

    @property
    def label(self):
        return f"{(self.fork or self.repo).name.split('/')[0]}:{self.branch}"

    def comment(self, body="A comment", author="bob"):
        self.comments.append(Note(author, body))
        return self.comments[-1]

    def review(self, state, body="", author="bob", inline=(), commit=None):
        self.reviews.append(review := Note(author, body, state, commit=commit or self.head))
        self.inline += [Note(author, text, review=review.id) for text in inline]
        return review

    def reply(self, first, body, author="bob"):
        self.inline.append(Note(author, body, review=self.review("COMMENTED", author=author).id, thread=first.id))

    def leave_queue(self, reason):
        self.queued = False
        self.removals.append({"__typename": "RemovedFromMergeQueueEvent", "reason": reason})

    def merge(self, method="merge", message="Merge"):
        bare = self.repo.bare
        self.merge_commit = bare.merge(self.base, self.head, method != "merge", message) if bare else new_sha()
        self.state, self.queued = "MERGED", False

    def refreshed(self):
        bare = self.repo.bare
        if bare and self.state == "OPEN":
            self.branch_head = bare.take((self.fork or self.repo).bare, self.branch)
            self.head = self.head if self.lagging else self.branch_head
            self.behind = bare.is_behind(self.base, self.head)
            self.mergeable = "CONFLICTING" if self.behind and bare.conflicts(self.base, self.head) else "MERGEABLE"
        return self

    def review_decision(self):
        verdicts = {
            each.author: each.state for each in self.reviews if each.author in WRITERS and each.state != "COMMENTED"
        }
        if not self.repo.approvals:
            return None
        if "CHANGES_REQUESTED" in verdicts.values():
            return "CHANGES_REQUESTED"
        return "APPROVED" if list(verdicts.values()).count("APPROVED") >= self.repo.approvals else "REVIEW_REQUIRED"

    def broken_rule(self):
        """The words in which a merge is refused; empty if no rule stands in its way."""
        repo, results = self.repo, self.repo.results(self.head)
        for name in repo.required:
            if results.get(name) not in _PASSING or (repo.strict and self.behind and not repo.queue):
                failing = results.get(name) not in (None, *_PASSING)
                return f'Required status check "{name}" is {"failing" if failing else "expected"}.'
        if self.review_decision() not in (None, "APPROVED"):
            return "At least 1 approving review is required by reviewers with write access."
        if repo.resolved and not all(note.resolved for note in self.inline if not note.thread):
            return "All comments must be resolved."
        return "Commits must have verified signatures." if repo.signed else ""

    def merge_state(self, user):
        if self.mergeable != "MERGEABLE":
            return "DIRTY" if self.mergeable == "CONFLICTING" else "UNKNOWN"
        if self.repo.clean_for_admins and ROLES.get(user) == "ADMIN":
            return "CLEAN"
        if self.repo.strict and self.behind and not self.repo.queue:
            return "BEHIND"
        if self.draft or self.broken_rule():
            return "BLOCKED"
        return "UNSTABLE" if set(self.repo.results(self.head).values()) - set(_PASSING) else "CLEAN"

    def _rollup(self):
        state = self.checks.get(self.head)
        if not isinstance(state, str):
            return state or self.repo.rollup(self.head)
        test = {"__typename": "CheckRun", "name": "test", "conclusion": "FAILURE" if state == "FAILURE" else "SUCCESS"}
        lint = {"__typename": "StatusContext", "context": "lint", "state": "SUCCESS" if state == "FAILURE" else state}
        nodes = [each | {"isRequired": False, "checkSuite": {"status": "COMPLETED"}} for each in (test, lint)]
        return {"state": state, "commit": {"oid": self.head}, "contexts": _connection(nodes)}

    def _thread(self, first):
        unsent = {review.id for review in self.reviews if review.state == "PENDING"}
        notes = [note for note in self.inline if first.id in (note.id, note.thread)]
        nodes = [note.node() | {"state": "PENDING" if note.review in unsent else "SUBMITTED"} for note in notes]
        place = {"path": "feature.txt", "line": first.line, "originalLine": 1, "isOutdated": first.line is None}
        return {"id": str(first.id), "isResolved": first.resolved, "comments": _connection(nodes), **place}

    def node(self, user):
        return {
            "id": self.url,
            "headRefName": self.branch,
            "baseRefName": self.base,
            "headRef": {"target": {"__typename": "Commit", "oid": self.branch_head or self.head}},
            "baseRef": lambda info: self.repo.ref(self.base, user),
            "repository": lambda info: self.repo.node(user),
            "mergeable": self.mergeable,
            "mergeStateStatus": self.merge_state(user),
            "reviewDecision": None if self.repo.rulesets else self.review_decision(),
            "isMergeQueueEnabled": self.repo.queue,
            "isInMergeQueue": self.queued,
            "timelineItems": _connection(self.removals),
            "mergeCommit": self.merge_commit and {"oid": self.merge_commit},
            "url": self.url,
            "title": self.title,
            "author": _actor(self.author),
            "state": self.state,
            "isDraft": self.draft,
            "headRefOid": self.head,
            "statusCheckRollup": self._rollup(),
            "comments": _connection([note.node() for note in self.comments]),
            "reviews": _connection([note.node() for note in self.reviews]),
            "reviewThreads": _connection([self._thread(note) for note in self.inline if not note.thread]),
        }

    def rest(self):
        return {"number": self.number, "title": self.title, "body": self.body, "html_url": self.url}
