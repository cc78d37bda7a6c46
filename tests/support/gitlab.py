"""A stand-in for GitLab on loopback, written from its documentation. `glab` and python-gitlab are tested against it.

It has not been compared with GitLab itself. alice maintains each project, bob develops and carol may only read.
"""

import os
import re
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count
from urllib.parse import quote, unquote, urlencode

from tests.support.loopback import Response, serve

LEVELS = {"alice": 40, "bob": 30, "carol": 20}
_next_id = count(1000).__next__
_MR = r"/merge_requests/(\d+)"


class Refusal(Exception):
    def __init__(self, status, message):
        self.response = Response({"message": message}, status)


def _now():
    return datetime.now(UTC).isoformat()


def _user(name):
    return {"id": list(LEVELS).index(name) + 1, "username": name, "name": name, "state": "active"}


def _note(author, body, by_hand, **more):
    assert by_hand or not re.search(r"^/\w", body, re.MULTILINE), "GitLab would run a quick action"
    fields = {"id": _next_id(), "body": body, "author": _user(author), "created_at": _now()}
    return fields | {"system": False, "resolvable": False} | more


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
        fields |= {"labels": list(labels), "author": _user(author), "web_url": f"/{self.path}/-/issues/{iid}"}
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
    merge_error: str | None = None
    merge_commit: str | None = None
    versions: list = field(default_factory=list)
    discussions: list = field(default_factory=list)
    verdicts: dict = field(default_factory=dict)

    @property
    def head(self):
        return self.versions[-1]["head_commit_sha"]

    @property
    def draft(self):
        return bool(re.match(r"\s*(draft:|\[draft\]|\(draft\))", self.title, re.IGNORECASE))

    @property
    def pipeline(self):
        """Until a push has a pipeline, this is still that of an earlier one."""
        heads = [version["head_commit_sha"] for version in self.versions]
        return next((each for each in reversed(self.source.pipelines) if each["sha"] in heads), None)

    def push(self, head=None):
        self.versions.append({"id": _next_id(), "head_commit_sha": head or os.urandom(20).hex(), "created_at": _now()})
        return self.head

    def comment(self, body, author="bob", by_hand=True, **more):
        note = _note(author, body, by_hand=by_hand, **more)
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
        return discussion["notes"][-1]

    def review(self, user, approve=True):
        self.verdicts[user] = "approved" if approve else "requested_changes"
        self.comment("approved this merge request" if approve else "requested changes", user, system=True)

    def merge(self, squash=False, message="Merge"):
        bare = self.project.bare
        commit = bare.merge(self.target_branch, self.head, squash, message) if bare else os.urandom(20).hex()
        self.state, self.merge_commit, self.on_train = "merged", commit, False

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
        return self

    def merge_status(self):
        """GitLab gives one reason at a time."""
        settings, pipeline = self.project.settings, self.pipeline
        result = pipeline["status"] if pipeline and pipeline["sha"] == self.head else None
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
        fields |= {"target_project_id": self.project.id, "web_url": self.url, "author": _user(self.author)}
        fields |= {"detailed_merge_status": self.merge_status(), "has_conflicts": self.conflicts, "labels": []}
        return fields | {"merge_commit_sha": self.merge_commit, "created_at": self.versions[0]["created_at"]}

    def json(self, user):
        pipeline = self.pipeline and {key: value for key, value in self.pipeline.items() if not isinstance(value, list)}
        fields = self.listed() | {"user": {"can_merge": LEVELS[user] >= 30}, "merge_error": self.merge_error}
        return fields | ({} if self.project.hides_pipelines else {"head_pipeline": pipeline})


class GitLab:
    def __init__(self):
        self.url, self.projects, self.requests = None, {}, []
        self.tokens = {user: f"glpat-{os.urandom(10).hex()}" for user in LEVELS}
        self.interfere = lambda request: None
        """A test's own function, which may give a Response in the stand-in's place."""
        self.routes = {
            "GET ": lambda request, project: project.json(request.user),
            "GET /issues": self._issues,
            "POST /issues": lambda request, project: project.open_issue(**request.json, author=request.user),
            r"GET /members/all/(\d+)": lambda request, project, id: {"access_level": [*LEVELS.values()][int(id) - 1]},
            "GET /repository/branches/([^/]+)": self._branch,
            "GET /pipelines": lambda r, project: [e for e in project.pipelines[::-1] if e["sha"] == r.query["sha"]],
            r"GET /pipelines/(\d+)/(jobs|bridges)": self._jobs,
            r"GET /jobs/(\d+)/trace": self._trace,
            "GET /merge_requests": self._list,
            "POST /merge_requests": self._create,
            f"GET {_MR}": lambda request, mr: mr.json(request.user),
            f"PUT {_MR}": self._edit,
            f"GET {_MR}/discussions": lambda request, mr: mr.discussions,
            f"GET {_MR}/versions": lambda request, mr: mr.versions[::-1],
            f"GET {_MR}/reviewers": lambda r, mr: [{"user": _user(u), "state": s} for u, s in mr.verdicts.items()],
            f"GET {_MR}/approvals": self._approvals,
            f"GET {_MR}/approval_state": lambda request, mr: {"approval_rules_overwritten": False, "rules": []},
            f"POST {_MR}/approve": self._approve,
            f"POST {_MR}/notes": lambda r, mr: mr.comment(r.json["body"], r.user, by_hand=False)["notes"][0],
            f"POST {_MR}/discussions/([^/]+)/notes": self._reply,
            f"PUT {_MR}/merge": self._merge,
            f"GET /merge_trains{_MR}": self._car,
            f"POST /merge_trains{_MR}": self._board,
            f"POST {_MR}/cancel_merge_when_pipeline_succeeds": lambda r, mr: vars(mr).update(on_train=False) or {},
        }

    def project(self, path="team/tools/api"):
        return self.projects.setdefault(path, Project(path))

    def rename(self, old, new):
        self.projects[new] = self.project(old)
        self.projects[new].path = new

    def open_request(self, project=None, source=None, **fields):
        project = project or self.project()
        iid = len(project.requests) + 1
        url = f"{self.url}/{project.path}/-/merge_requests/{iid}"
        project.requests[iid] = MergeRequest(project, source or project, iid, url, **fields).refreshed()
        return project.requests[iid]

    def answer(self, request):
        self.requests.append(request)
        token = request.headers.get("private-token") or request.headers.get("authorization", "").removeprefix("Bearer ")
        request.user = next((user for user, known in self.tokens.items() if known == token), None)
        try:
            return self.interfere(request) or self._route(request)
        except Refusal as refusal:
            return refusal.response

    def _route(self, request):
        if not request.user:
            raise Refusal(401, "401 Unauthorized")
        if request.path == "/api/v4/user":
            return _json(_user(request.user))
        match = re.fullmatch("/api/v4/projects/([^/]+)(.*)", request.path)
        assert match, f"the stand-in has no {request.method} {request.path}"
        name, rest = unquote(match[1]), match[2]
        project = self.projects.get(name) or next((p for p in self.projects.values() if str(p.id) == name), None)
        if not project:
            raise Refusal(404, "404 Project Not Found")
        if name not in (project.path, str(project.id)):
            if request.method != "GET":
                raise Refusal(405, "Non GET methods are not allowed for moved projects")
            moved = request.target.replace(match[1], quote(project.path, safe=""), 1)
            return Response(status=301, headers={"Location": self.url + moved})
        for route, action in self.routes.items():
            if found := re.fullmatch(route, f"{request.method} {rest}"):
                subject, given = project, [unquote(each) for each in found.groups()]
                if _MR in route:
                    subject = project.requests.get(int(given.pop(0)))
                    if not subject:
                        raise Refusal(404, "404 Not found")
                    subject.refreshed()
                body = action(request, subject, *given)
                return self._page(request, body) if isinstance(body, list) else _json(body, request.method)
        raise AssertionError(f"the stand-in has no {request.method} {request.path}")

    def _page(self, request, items):
        size, page = min(int(request.query.get("per_page", 20)), 100), int(request.query.get("page", 1))
        response, more = _json(items[(page - 1) * size : page * size]), page * size < len(items)
        response.headers |= {"x-page": page, "x-per-page": size, "x-next-page": page + 1 if more else ""}
        if more:
            link = f"{self.url}{request.path}?{urlencode(request.query | {'page': page + 1})}"
            response.headers["Link"] = f'<{link}>; rel="next"'
        return response

    def _issues(self, request, project):
        wanted = set(filter(None, request.query.get("labels", "").lower().split(",")))
        issues = [each for each in project.issues if request.query.get("state", "all") in (each["state"], "all")]
        return [each for each in issues if wanted <= {label.lower() for label in each["labels"]}]

    def _branch(self, request, project, name):
        return {"name": name, "commit": {"id": project.bare.tip(name) if project.bare else project.base_head}}

    def _jobs(self, request, project, id, kind):
        (pipeline,) = (each for each in project.pipelines if each["id"] == int(id))
        return [job for job in pipeline[kind] if request.query.get("scope[]") in (job["status"], None)]

    def _trace(self, request, project, id):
        return next(job["log"] for each in project.pipelines for job in each["jobs"] if job["id"] == int(id)).encode()

    def _list(self, request, project):
        names = {"state": "state", "source_branch": "source_branch", "author_username": "author"}
        wanted = {name: request.query[key] for key, name in names.items() if request.query.get(key, "all") != "all"}
        return [each.listed() for each in project.requests.values() if wanted.items() <= vars(each).items()]

    def _create(self, request, source):
        fields = request.json
        assert not re.search(r"^/\w", fields.get("description", ""), re.MULTILINE), "GitLab would run a quick action"
        project = next(each for each in self.projects.values() if each.id == fields.get("target_project_id", source.id))
        for each in project.requests.values():
            if (each.source, each.source_branch, each.state) == (source, fields["source_branch"], "opened"):
                raise Refusal(409, [f"Another open merge request already exists for this source branch: !{each.iid}"])
        given = {
            key: fields[key] for key in ("source_branch", "target_branch", "title", "description") if key in fields
        }
        return self.open_request(project, source, author=request.user, **given).json(request.user)

    def _edit(self, request, mr):
        mr.title = request.json.get("title", mr.title)
        return mr.json(request.user)

    def _approvals(self, request, mr):
        return {"approved_by": [{"user": _user(user)} for user, said in mr.verdicts.items() if said == "approved"]}

    def _approve(self, request, mr):
        if request.user == mr.author:
            raise Refusal(401, "401 Unauthorized")
        _require_head(request, mr)
        mr.review(request.user)
        return self._approvals(request, mr)

    def _reply(self, request, mr, id):
        (discussion,) = (each for each in mr.discussions if each["id"] == id)
        return mr.reply(discussion, request.json["body"], request.user, by_hand=False)

    def _merge(self, request, mr):
        _require_mergeable(request, mr)
        fields = request.json
        mr.merge(
            fields.get("squash"), fields.get("squash_commit_message") or fields.get("merge_commit_message", "Merge")
        )
        return mr.json(request.user)

    def _car(self, request, mr):
        if not mr.on_train:
            raise Refusal(404, "404 Merge Train Merge Request Not Found")
        return {"status": "fresh"}

    def _board(self, request, mr):
        _require_mergeable(request, mr)
        mr.on_train = True
        return {"status": "idle"}


def _require_head(request, mr):
    if request.json.get("sha", mr.head) != mr.head:
        raise Refusal(409, f"SHA does not match HEAD of source branch: {mr.head}")


def _require_mergeable(request, mr):
    if LEVELS[request.user] < 30:
        raise Refusal(401, "401 Unauthorized")
    if mr.merge_status() != "mergeable":
        raise Refusal(405, "405 Method Not Allowed")
    _require_head(request, mr)


def _json(body, method="GET"):
    kind = "text/plain" if isinstance(body, bytes) else "application/json"
    return Response(body, 201 if method == "POST" else 200, {"Content-Type": kind})


@contextmanager
def running_gitlab():
    gitlab = GitLab()
    with serve(gitlab.answer) as gitlab.url:
        yield gitlab
