"""A stand-in for GitHub Enterprise Server on loopback, held to GitHub's published schemas.

Queries run on the real GraphQL schema, and REST requests and replies are validated: a breach fails the test.
What the schemas leave unsaid (prices, limits, error types, ETags) follows GitHub's documentation.
"""

import hashlib
import json
import re
from contextlib import contextmanager
from unittest import mock

import graphql

from lab.forges import github_api
from tests.support.github_data import ROLES, WRITERS, Pull, Refusal, Repo, Run, new_sha
from tests.support.github_schemas import load_schemas
from tests.support.loopback import Response, serve

__all__ = ["HOURLY_LIMIT", "GitHub", "Refusal", "Run", "new_sha", "running_github"]

HOURLY_LIMIT = 5000
_NO_ACCESS = {"message": "Resource not accessible by personal access token"}


class GitHub:
    """`points` and `rest_calls` count what is charged to the two hourly limits; `requests` holds every request."""

    def __init__(self, schemas):
        self.schemas = schemas
        self.url = None
        self.tokens = {user: f"ghp_{new_sha()}" for user in ("alice", "bob", "carol")}
        self.pulls, self.issues, self.repos = {}, {}, {}
        self.log_server = None
        self.requests, self.points, self.rest_calls = [], 0, 0
        self.interfere = lambda request: None
        """A test's own function, which may give a Response in the stand-in's place."""
        self.routes = {
            "GET /repos/{owner}/{repo}/issues/{issue_number}/comments": self._notes("comments"),
            "GET /repos/{owner}/{repo}/pulls/{pull_number}/comments": self._notes("inline"),
            "GET /repos/{owner}/{repo}/pulls/{pull_number}/reviews": self._notes("reviews"),
            "GET /repos/{owner}/{repo}/issues": self._list_issues,
            "GET /repos/{owner}/{repo}/pulls": self._list_pulls,
            "GET /repos/{owner}/{repo}/collaborators/{username}/permission": self._permission,
            "GET /repos/{owner}/{repo}/check-runs/{check_run_id}/annotations": self._annotations,
            "GET /repos/{owner}/{repo}/actions/runs": self._workflow_runs,
            "GET /repos/{owner}/{repo}/actions/runs/{run_id}/jobs": self._jobs,
            "GET /repos/{owner}/{repo}/actions/jobs/{job_id}/logs": self._log,
            "POST /repos/{owner}/{repo}/issues": self._create_issue,
            "POST /repos/{owner}/{repo}/pulls": self._create,
            "POST /repos/{owner}/{repo}/issues/{issue_number}/comments": self._comment,
            "POST /repos/{owner}/{repo}/pulls/{pull_number}/reviews": self._review,
            "PUT /repos/{owner}/{repo}/pulls/{pull_number}/merge": self._merge,
        }

    def repo(self, name="team/api"):
        return self.repos.setdefault(name, Repo(name))

    def rename(self, old, new):
        """Pull requests stay under the name that they were opened in."""
        self.repos[new] = self.repo(old)
        self.repos[new].name = new

    def open_pull(self, repo="team/api", **fields):
        number = len(self.pulls) + len(self.issues) + 1
        self.pulls[repo, number] = Pull(self.repo(repo), number, f"{self.url}/{repo}/pull/{number}", **fields)
        self.repo(repo).pulls[number] = self.pulls[repo, number]
        return self.pulls[repo, number]

    def open_issue(self, title, body="", labels=(), repo="team/api"):
        number = len(self.pulls) + len(self.issues) + 1
        fields = {"number": number, "title": title, "body": body, "state": "open", "user": {"login": "carol"}}
        self.repo(repo)
        self.issues[repo, number] = fields | {"labels": [{"name": label} for label in labels]}
        return self.issues[repo, number]

    def answer(self, request):
        self.requests.append(request)
        assert request.headers["user-agent"]
        assert request.headers["x-github-api-version"] == "2022-11-28"
        if response := self.interfere(request):
            return response
        users = {f"Bearer {token}": user for user, token in self.tokens.items()}
        request.user = users.get(request.headers.get("authorization"))
        if not request.user:
            return Response({"message": "Bad credentials"}, 401)
        return self._graphql(request) if request.path == "/api/graphql" else self._rest(request)

    def _graphql(self, request):
        document, variables = self.schemas.document(request.json["query"]), request.json["variables"]
        self.points += self.schemas.points(document, variables)
        root = {"repository": self._repository, "viewer": {"login": request.user}}
        root |= {"markPullRequestReadyForReview": self._mark_ready, "addPullRequestReviewThreadReply": self._reply}
        root |= {"enqueuePullRequest": self._enqueue, "dequeuePullRequest": self._dequeue}
        result = graphql.execute_sync(self.schemas.graphql, document, root, request, variables)
        errors = []
        for error in result.errors or ():
            assert isinstance(error.original_error, Refusal), error
            errors.append({"type": error.original_error.type, "path": error.path, "message": error.message})
        return Response({"data": result.data} | ({"errors": errors} if errors else {}))

    def _repository(self, info, owner, name, **_):
        if f"{owner}/{name}" not in self.repos:
            raise Refusal("NOT_FOUND", f"Could not resolve to a Repository with the name '{owner}/{name}'.")
        return self.repos[f"{owner}/{name}"].node(info.context.user)

    def _own(self, info, id):
        (pull,) = (pull for pull in self.pulls.values() if pull.url == id)
        if info.context.user not in (*WRITERS, pull.author):
            raise Refusal("FORBIDDEN", _NO_ACCESS["message"])
        return pull

    def _mark_ready(self, info, input):
        pull = self._own(info, input["pullRequestId"])
        pull.draft = False
        pull.repo.on_ready(pull)
        return {}

    def _enqueue(self, info, input):
        pull = self._own(info, input["pullRequestId"])
        if not pull.repo.queue or pull.draft or input["expectedHeadOid"] != pull.head or pull.broken_rule():
            raise Refusal("UNPROCESSABLE", "Pull request is not ready to be added to the queue")
        pull.queued = True
        return {}

    def _dequeue(self, info, input):
        self._own(info, input["id"]).leave_queue("MANUAL")
        return {}

    def _reply(self, info, input):
        id = input["pullRequestReviewThreadId"]
        ((pull, first),) = ((pull, note) for pull in self.pulls.values() for note in pull.inline if str(note.id) == id)
        pull.reply(first, input["body"], info.context.user)
        return {}

    def _rest(self, request):
        path = request.path.removeprefix("/api/v3")
        if numbered := re.fullmatch(r"/repositories/(\d+)(/.*)", path):
            path = (
                f"/repos/{next(each for each in self.repos.values() if each.id == int(numbered[1])).name}{numbered[2]}"
            )
        for route, action in self.routes.items():
            method, template = route.split()
            match = re.fullmatch(re.sub(r"\{\w+\}", "([^/]+)", template), path)
            if match and method == request.method:
                self.schemas.check_request(method, template, request)
                owner, name, *rest = match.groups()
                repo = self.repo(f"{owner}/{name}")
                if repo.name != f"{owner}/{name}":
                    moved = request.target.replace(f"/repos/{owner}/{name}", f"/repositories/{repo.id}")
                    return Response({}, 301 if method == "GET" else 307, {"Location": self.url + moved})
                about_a_pull = "_number}" in template
                result = (
                    action(request, repo.pulls[int(rest[0])].refreshed())
                    if about_a_pull
                    else action(request, repo, *rest)
                )
                if isinstance(result, Response):
                    return result
                status, given = result
                etag = f'W/"{hashlib.sha256(json.dumps([request.user, given]).encode()).hexdigest()}"'
                if request.headers.get("if-none-match") == etag:
                    return Response(status=304)
                self.rest_calls += 1
                return Response(self.schemas.reply(method, template, status, given), status, {"ETag": etag})
        raise AssertionError(f"the stand-in has no {request.method} {request.path}")

    def _permission(self, request, repo, login):
        if request.user not in WRITERS:
            return Response({"message": "Must have push access to view collaborator permission."}, 403)
        return 200, {"permission": ROLES.get(login, "READ").lower()}

    def _annotations(self, request, repo, id):
        if repo.hides_check_runs:
            return Response(_NO_ACCESS, 403)
        fields = ("path", "start_line", "message")
        return 200, [
            dict(zip(fields, each, strict=True), annotation_level="failure") for each in repo.run(id).annotations
        ]

    def _workflow_runs(self, request, repo):
        if repo.hides_actions:
            return Response(_NO_ACCESS, 403)
        runs = [run for run in repo.runs.get(request.query["head_sha"], ()) if run.workflow_run]
        ids = sorted({run.workflow_run for run in runs})
        status = {id: repo.suite_status(request.query["head_sha"], id).lower() for id in ids}
        return 200, {
            "workflow_runs": [{"id": id, "workflow_id": 1, "event": "push", "status": status[id]} for id in ids]
        }

    def _jobs(self, request, repo, id):
        runs = [run for runs in repo.runs.values() for run in runs if run.workflow_run == int(id)]
        return 200, {"jobs": [{"id": r.id, "name": r.name, "conclusion": r.result and r.result.lower()} for r in runs]}

    def _log(self, request, repo, id):
        return Response(status=302, headers={"Location": f"{self.log_server}/{id}?signature=s3cret"})

    def serve_log(self, request):
        """Logs lie on another host, which must not be given the token."""
        assert "authorization" not in request.headers
        runs = (run for repo in self.repos.values() for runs in repo.runs.values() for run in runs)
        return Response(next(run.log for run in runs if f"/{run.id}" == request.path).encode())

    def _notes(self, kind):
        return lambda request, pull: (200, [note.rest() for note in _page(request, getattr(pull, kind))])

    def _list_issues(self, request, repo):
        issues = [issue for (home, _), issue in self.issues.items() if self.repos[home] is repo]
        wanted = set(filter(None, request.query.get("labels", "").lower().split(",")))
        issues = [issue for issue in issues if wanted <= {label["name"].lower() for label in issue["labels"]}]
        return 200, _page(request, [issue for issue in issues if request.query["state"] in (issue["state"], "all")])

    def _create_issue(self, request, repo):
        issue = self.open_issue(request.json["title"], request.json["body"], repo=repo.name)
        issue["user"] = {"login": request.user}
        return 201, issue

    def _list_pulls(self, request, repo):
        assert request.query["state"] == "all"
        return 200, _page(request, [pull.rest() for pull in repo.pulls.values() if request.query["head"] == pull.label])

    def _create(self, request, repo):
        fields = request.json
        owner, _, branch = fields.pop("head").rpartition(":")
        fork = self.repos[fields.pop("head_repo")] if owner else None
        fields.pop("maintainer_can_modify", None)
        assert not fork or (fork.parent is repo and fork.name.startswith(f"{owner}/"))
        if any((pull.fork, pull.branch, pull.state) == (fork, branch, "OPEN") for pull in repo.pulls.values()):
            error = {"code": "custom", "message": f"A pull request already exists for {branch}."}
            return 422, {"message": "Validation Failed", "errors": [error]}
        return 201, self.open_pull(repo.name, author=request.user, branch=branch, fork=fork, **fields).rest()

    def _comment(self, request, pull):
        return 201, pull.comment(request.json["body"], request.user).rest()

    def _review(self, request, pull):
        fields = request.json
        state = {"APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED", "COMMENT": "COMMENTED"}[fields["event"]]
        if request.user == pull.author and state != "COMMENTED":
            return 422, {"message": "Unprocessable Entity", "errors": ["Can not approve your own pull request"]}
        if any((review.author, review.state) == (request.user, "PENDING") for review in pull.reviews):
            return 422, {"message": "Unprocessable Entity", "errors": ["User can only have one pending review"]}
        return 200, pull.review(state, fields["body"], request.user, commit=fields["commit_id"]).rest()

    def _merge(self, request, pull):
        fields, repo = request.json, pull.repo
        if request.user not in WRITERS:
            return 403, _NO_ACCESS
        if pull.draft:
            return 405, {"message": "Pull Request is still a draft"}
        if (pull.state, pull.mergeable) != ("OPEN", "MERGEABLE"):
            return 405, {"message": "Pull Request is not mergeable"}
        if fields.get("sha", pull.head) != pull.head:
            return 409, {"message": "Head branch was modified. Review and try the merge again."}
        if fields["merge_method"] not in repo.methods:
            return 405, {"message": "Merge commits are not allowed on this repository."}
        if repo.queue:
            return 405, {"message": "Repository rule violations found\n\nChanges must be made through the merge queue"}
        # Classic protection does not bind an admin, who is not even asked to say so.
        if (rule := pull.broken_rule()) and (repo.rulesets or ROLES[request.user] != "ADMIN"):
            return 405, {"message": rule}
        pull.merge(
            fields["merge_method"], f"{fields.get('commit_title', 'Merge')}\n\n{fields.get('commit_message', '')}"
        )
        return 200, {"sha": pull.merge_commit, "merged": True, "message": "Pull Request successfully merged"}


def _page(request, items):
    size, page = min(int(request.query.get("per_page", 30)), 100), int(request.query.get("page", 1))
    return items[(page - 1) * size : page * size]


@contextmanager
def running_github(tools):
    github = GitHub(load_schemas(tools))
    # Commands that a test runs in other processes still leave a second between writes.
    quick = mock.patch.object(github_api, "WRITE_GAP", 0)
    with quick, serve(github.answer) as github.url, serve(github.serve_log) as github.log_server:
        yield github
