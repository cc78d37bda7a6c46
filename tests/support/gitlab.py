"""A stand-in for GitLab on loopback, written from its documentation. `glab` and python-gitlab are tested against it.

It has not been compared with GitLab itself. alice maintains each project, bob develops and carol may only read.
"""

import os
import re
from contextlib import contextmanager
from urllib.parse import parse_qsl, quote, unquote, urlencode

from tests.support.gitlab_data import LEVELS, MergeRequest, Project, pipeline_json, user_json
from tests.support.loopback import Response, serve

_MR = r"/merge_requests/(\d+)"


class Refusal(Exception):
    def __init__(self, status, message):
        self.response = Response({"message": message}, status)


class GitLab:
    def __init__(self):
        self.url, self.projects, self.requests = None, {}, []
        self.tokens = {user: f"glpat-{os.urandom(10).hex()}" for user in LEVELS}
        self.expired, self.refresh_tokens = set(), {}
        """Access tokens that have run out, and whose each unused refresh token is."""
        self.interfere = lambda request: None
        """A test's own function, which may give a Response in the stand-in's place."""
        self.routes = {
            "GET ": lambda request, project: project.json(request.user),
            "GET /issues": self._issues,
            "POST /issues": lambda request, project: project.open_issue(**request.json, author=request.user),
            r"GET /members/all/(\d+)": lambda request, project, id: {"access_level": [*LEVELS.values()][int(id) - 1]},
            "GET /repository/branches/([^/]+)": self._branch,
            "GET /repository/commits/([^/]+)": self._commit,
            "GET /pipelines": self._pipelines,
            r"GET /pipelines/(\d+)/(jobs|bridges)": self._jobs,
            r"GET /jobs/(\d+)/trace": self._trace,
            "GET /merge_requests": self._list,
            "POST /merge_requests": self._create,
            f"GET {_MR}": lambda request, mr: mr.json(request.user),
            f"PUT {_MR}": self._edit,
            f"GET {_MR}/discussions": lambda request, mr: mr.discussions,
            f"GET {_MR}/pipelines": lambda request, mr: [pipeline_json(each) for each in mr.pipelines],
            f"POST {_MR}/pipelines": lambda request, mr: pipeline_json(mr.merged_pipeline("running")),
            f"GET {_MR}/versions": lambda request, mr: mr.versions[::-1],
            f"GET {_MR}/reviewers": lambda r, mr: [{"user": user_json(u), "state": s} for u, s in mr.verdicts.items()],
            f"GET {_MR}/approvals": self._approvals,
            f"GET {_MR}/approval_state": lambda request, mr: {"approval_rules_overwritten": False, "rules": []},
            f"POST {_MR}/approve": self._approve,
            f"POST {_MR}/notes": lambda r, mr: mr.comment(r.json["body"], r.user, by_hand=False)["notes"][0],
            f"POST {_MR}/discussions/([^/]+)/notes": self._reply,
            f"PUT {_MR}/merge": self._merge,
            f"GET /merge_trains{_MR}": self._car,
            f"POST /merge_trains{_MR}": self._board,
            f"POST {_MR}/cancel_merge_when_pipeline_succeeds": self._cancel,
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

    def log_in(self, user):
        """Give an account new OAuth tokens, which ends its old ones."""
        self.expired.add(self.tokens[user])
        self.tokens[user], refresh = os.urandom(32).hex(), os.urandom(32).hex()
        self.refresh_tokens = {token: owner for token, owner in self.refresh_tokens.items() if owner != user}
        self.refresh_tokens[refresh] = user
        return {"access_token": self.tokens[user], "refresh_token": refresh, "token_type": "Bearer", "expires_in": 7200}

    def answer(self, request):
        self.requests.append(request)
        token = request.headers.get("private-token") or request.headers.get("authorization", "").removeprefix("Bearer ")
        request.user = next((user for user, known in self.tokens.items() if known == token), None)
        try:
            return self.interfere(request) or self._oauth(request, token) or self._route(request)
        except Refusal as refusal:
            return refusal.response

    def _oauth(self, request, token):
        if request.path == "/oauth/token":
            user = self.refresh_tokens.get(dict(parse_qsl(request.body.decode()))["refresh_token"])
            return _json(self.log_in(user)) if user else _oauth_error(400, "invalid_grant", "The grant is invalid.")
        return _oauth_error(401, "invalid_token", "Token is expired.") if token in self.expired else None

    def _route(self, request):
        if not request.user:
            raise Refusal(401, "401 Unauthorized")
        if request.path == "/api/v4/user":
            return _json(user_json(request.user))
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

    def _commit(self, request, project, sha):
        if sha not in project.parents:
            raise Refusal(404, "404 Commit Not Found")
        return {"id": sha, "parent_ids": project.parents[sha]}

    def _pipelines(self, request, project):
        if project.hides_pipelines:
            raise Refusal(403, "403 Forbidden")
        return [
            pipeline_json(each) for each in project.pipelines[::-1] if request.query.get("sha") in (each["sha"], None)
        ]

    def _jobs(self, request, project, id, kind):
        (pipeline,) = (each for each in project.pipelines if each["id"] == int(id))
        return [job for job in pipeline[kind] if request.query.get("scope[]") in (job["status"], None)]

    def _trace(self, request, project, id):
        return next(job["log"] for each in project.pipelines for job in each["jobs"] if job["id"] == int(id)).encode()

    def _list(self, request, project):
        names = {"state": "state", "source_branch": "source_branch", "author_username": "author"}
        wanted = {name: request.query[key] for key, name in names.items() if request.query.get(key, "all") != "all"}
        iids = [int(value) for key, value in parse_qsl(request.target.partition("?")[2]) if key == "iids[]"]
        found = (each for each in project.requests.values() if wanted.items() <= vars(each).items())
        return [each.refreshed().listed() for each in found if each.iid in iids or not iids]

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
        mr.title, mr.squash = request.json.get("title", mr.title), request.json.get("squash", mr.squash)
        return mr.json(request.user)

    def _approvals(self, request, mr):
        return {"approved_by": [{"user": user_json(user)} for user, said in mr.verdicts.items() if said == "approved"]}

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
        mr.squash = fields.get("squash") or mr.squash  # Only a true value is heeded.
        mr.merge(fields.get("squash_commit_message") or fields.get("merge_commit_message", "Merge"))
        return mr.json(request.user)

    def _car(self, request, mr):
        if not mr.on_train:
            raise Refusal(404, "404 Merge Train Merge Request Not Found")
        return {"status": "merging" if mr.merging else "fresh"}

    def _board(self, request, mr):
        if mr.queued:
            raise Refusal(409, "Merge request is already set to Auto-Merge")
        mr.squash = request.json.get("squash") or mr.squash
        if request.json.get("auto_merge") and mr.merge_status() == "ci_still_running":
            _require_head(request, mr)
            mr.auto_merge = True
            mr.comment("enabled automatic add to merge train when checks pass", request.user, system=True)
        else:
            _require_mergeable(request, mr)
            mr.join_train(request.user)
        return {"status": "idle"}

    def _cancel(self, request, mr):
        """A failure is answered with 201 too."""
        if not mr.queued or mr.merging:
            return {"status": "error", "message": "Can't cancel the automatic merge", "http_status": 406}
        mr.leave_queue(user=request.user)
        return {"status": "success"}


def _require_head(request, mr):
    if request.json.get("sha", mr.head) != mr.head:
        raise Refusal(409, f"SHA does not match HEAD of source branch: {mr.head}")


def _require_mergeable(request, mr):
    if LEVELS[request.user] < 30:
        raise Refusal(401, "401 Unauthorized")
    if mr.merge_status() != "mergeable":
        raise Refusal(405, "405 Method Not Allowed")
    _require_head(request, mr)


def _oauth_error(status, error, description):
    return Response({"error": error, "error_description": description}, status, {"Content-Type": "application/json"})


def _json(body, method="GET"):
    kind = "text/plain" if isinstance(body, bytes) else "application/json"
    return Response(body, 201 if method == "POST" else 200, {"Content-Type": kind})


@contextmanager
def running_gitlab(certificate=None):
    gitlab = GitLab()
    with serve(gitlab.answer, certificate) as gitlab.url:
        yield gitlab
