"""A stand-in for GitHub Enterprise Server on loopback, held to GitHub's published schemas.

Queries run on the real GraphQL schema, and REST requests and replies are validated: a breach fails the test.
What the schemas leave unsaid (prices, limits, error types, ETags) follows GitHub's documentation.
"""

import hashlib
import json
import os
import re
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count

import graphql

from tests.support.github_schemas import load_schemas
from tests.support.loopback import Response, serve

HOURLY_LIMIT = 5000
WRITERS = ("alice", "bob")
_ids = count(3_000_000_000)  # Past 32 bits, as GitHub's own are.


def new_sha():
    return os.urandom(20).hex()


class Refusal(Exception):
    """A GraphQL error of a given type."""

    def __init__(self, type, message):
        super().__init__(message)
        self.type = type


@dataclass
class Note:
    """A comment, or with a `state` a review. An inline comment has its `review`."""

    author: str | None
    body: str
    state: str | None = None
    review: int | None = None
    commit: str | None = None
    id: int = field(default_factory=lambda: next(_ids))

    @property
    def at(self):
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self.id // 2))

    @property
    def url(self):
        return f"https://github.example.test/notes/{self.id}"

    def node(self):
        fields = {"fullDatabaseId": str(self.id), "body": self.body, "state": self.state, "url": self.url}
        fields |= {"commit": self.commit and {"oid": self.commit}, "authorCanPushToRepository": self.author in WRITERS}
        return fields | {"createdAt": self.at, "submittedAt": self.at, "author": _actor(self.author)}

    def rest(self):
        fields = {"id": self.id, "body": self.body, "html_url": self.url}
        fields["user"] = self.author and {"login": self.author}
        if self.state:
            return fields | {"state": self.state, "submitted_at": self.at}
        place = {"pull_request_review_id": self.review, "path": "feature.txt", "line": 1, "position": 7}
        return fields | {"created_at": self.at} | (place if self.review else {})


@dataclass
class Pull:
    repo: str
    number: int
    url: str
    title: str = "Add a feature"
    author: str | None = "alice"
    state: str = "OPEN"
    draft: bool = False
    body: str = ""
    branch: str = "feature"
    base: str = "main"
    mergeable: str = "MERGEABLE"
    merge_commit: str | None = None
    head: str = field(default_factory=new_sha)
    checks: dict = field(default_factory=dict)
    """The rolled-up state of each commit that has one, or a Refusal."""
    comments: list = field(default_factory=list)
    reviews: list = field(default_factory=list)
    inline: list = field(default_factory=list)

    def comment(self, body="A comment", author="bob"):
        self.comments.append(Note(author, body))
        return self.comments[-1]

    def review(self, state, body="", author="bob", inline=(), commit=None):
        self.reviews.append(review := Note(author, body, state, commit=commit or self.head))
        self.inline += [Note(author, text, review=review.id) for text in inline]
        return review

    def node(self):
        state = self.checks.get(self.head)
        runs = [
            {"__typename": "CheckRun", "name": "test", "conclusion": "FAILURE" if state == "FAILURE" else "SUCCESS"},
            {"__typename": "StatusContext", "context": "lint", "state": "SUCCESS" if state == "FAILURE" else state},
        ]
        rollup = {"state": state, "commit": {"oid": self.head}, "contexts": {"totalCount": 2, "nodes": runs}}
        return {
            "id": self.url,
            "headRefName": self.branch,
            "baseRefName": self.base,
            "mergeable": self.mergeable,
            "mergeCommit": self.merge_commit and {"oid": self.merge_commit},
            "url": self.url,
            "title": self.title,
            "author": _actor(self.author),
            "state": self.state,
            "isDraft": self.draft,
            "headRefOid": self.head,
            "statusCheckRollup": state if isinstance(state, Refusal | None) else rollup,
            "comments": _connection(self.comments),
            "reviews": _connection(self.reviews),
            "reviewThreads": _connection(self.inline),
        }

    def rest(self):
        return {"number": self.number, "title": self.title, "body": self.body, "html_url": self.url}


def _actor(login):
    return login and {"__typename": "User", "login": login}


def _connection(items):
    def page(info, first, after=None, **_):
        start = int(after or 0)
        place = {"hasNextPage": start + first < len(items), "endCursor": str(start + first)}
        return {"totalCount": len(items), "pageInfo": place, "nodes": [i.node() for i in items[start : start + first]]}

    return page


class GitHub:
    """`points` and `rest_calls` count what is charged to the two hourly limits; `requests` holds every request."""

    def __init__(self, schemas):
        self.schemas = schemas
        self.url = None
        self.tokens = {user: f"ghp_{new_sha()}" for user in ("alice", "bob", "carol")}
        self.pulls, self.issues = {}, {}
        self.requests, self.points, self.rest_calls = [], 0, 0
        self.interfere = lambda request: None
        """A test's own function, which may give a Response in the stand-in's place."""
        self.routes = {
            "GET /repos/{owner}/{repo}/issues/{issue_number}/comments": self._notes("comments"),
            "GET /repos/{owner}/{repo}/pulls/{pull_number}/comments": self._notes("inline"),
            "GET /repos/{owner}/{repo}/pulls/{pull_number}/reviews": self._notes("reviews"),
            "GET /repos/{owner}/{repo}/issues": self._list_issues,
            "GET /repos/{owner}/{repo}/pulls": self._list_pulls,
            "POST /repos/{owner}/{repo}/pulls": self._create,
            "POST /repos/{owner}/{repo}/issues/{issue_number}/comments": self._comment,
            "POST /repos/{owner}/{repo}/pulls/{pull_number}/reviews": self._review,
            "PUT /repos/{owner}/{repo}/pulls/{pull_number}/merge": self._merge,
        }

    def open_pull(self, repo="team/api", **fields):
        number = len(self.pulls) + len(self.issues) + 1
        self.pulls[repo, number] = Pull(repo, number, f"{self.url}/{repo}/pull/{number}", **fields)
        return self.pulls[repo, number]

    def open_issue(self, title, body="", labels=(), repo="team/api"):
        number = len(self.pulls) + len(self.issues) + 1
        fields = {"number": number, "title": title, "body": body, "state": "open", "user": {"login": "carol"}}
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
        root["markPullRequestReadyForReview"] = self._mark_ready
        result = graphql.execute_sync(self.schemas.graphql, document, root, request, variables)
        errors = []
        for error in result.errors or ():
            assert isinstance(error.original_error, Refusal), error
            errors.append({"type": error.original_error.type, "path": error.path, "message": error.message})
        return Response({"data": result.data} | ({"errors": errors} if errors else {}))

    def _repository(self, info, owner, name, **_):
        repo = f"{owner}/{name}"
        if not any(known == repo for known, _ in self.pulls):
            raise Refusal("NOT_FOUND", f"Could not resolve to a Repository with the name '{repo}'.")

        def pull(info, number):
            if (repo, number) not in self.pulls:
                raise Refusal("NOT_FOUND", f"Could not resolve to a PullRequest with the number of {number}.")
            return self.pulls[repo, number].node()

        return {"pullRequest": pull}

    def _mark_ready(self, info, input):
        if info.context.user not in WRITERS:
            raise Refusal("FORBIDDEN", "Resource not accessible by personal access token")
        (pull,) = (pull for pull in self.pulls.values() if pull.url == input["pullRequestId"])
        pull.draft = False
        return {}

    def _rest(self, request):
        for route, action in self.routes.items():
            method, template = route.split()
            match = re.fullmatch("/api/v3" + re.sub(r"\{\w+\}", "([^/]+)", template), request.path)
            if match and method == request.method:
                self.schemas.check_request(method, template, request)
                owner, name, *number = match.groups()
                subject = self.pulls[f"{owner}/{name}", int(number[0])] if number else f"{owner}/{name}"
                status, given = action(request, subject)
                etag = f'W/"{hashlib.sha256(json.dumps([request.user, given]).encode()).hexdigest()}"'
                if request.headers.get("if-none-match") == etag:
                    return Response(status=304)
                self.rest_calls += 1
                return Response(self.schemas.reply(method, template, status, given), status, {"ETag": etag})
        raise AssertionError(f"the stand-in has no {request.method} {request.path}")

    def _notes(self, kind):
        return lambda request, pull: (200, [note.rest() for note in _page(request, getattr(pull, kind))])

    def _list_issues(self, request, repo):
        issues = [issue for (home, _), issue in self.issues.items() if home == repo]
        wanted = set(filter(None, request.query.get("labels", "").lower().split(",")))
        issues = [issue for issue in issues if wanted <= {label["name"].lower() for label in issue["labels"]}]
        return 200, _page(request, [issue for issue in issues if issue["state"] == request.query["state"]])

    def _list_pulls(self, request, repo):
        assert request.query["state"] == "all"
        pulls = [pull for pull in self.pulls.values() if pull.repo == repo]
        owner = repo.split("/")[0]
        return 200, _page(request, [pull.rest() for pull in pulls if request.query["head"] == f"{owner}:{pull.branch}"])

    def _create(self, request, repo):
        fields = request.json
        branch = fields.pop("head")
        if any((pull.repo, pull.branch, pull.state) == (repo, branch, "OPEN") for pull in self.pulls.values()):
            error = {"code": "custom", "message": f"A pull request already exists for {branch}."}
            return 422, {"message": "Validation Failed", "errors": [error]}
        return 201, self.open_pull(repo, author=request.user, branch=branch, **fields).rest()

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
        if request.user not in WRITERS:
            return 403, {"message": "Resource not accessible by personal access token"}
        if pull.draft:
            return 405, {"message": "Pull Request is still a draft"}
        if (pull.state, pull.mergeable) != ("OPEN", "MERGEABLE"):
            return 405, {"message": "Pull Request is not mergeable"}
        if request.json.get("sha", pull.head) != pull.head:
            return 409, {"message": "Head branch was modified. Review and try the merge again."}
        pull.state, pull.merge_commit = "MERGED", new_sha()
        return 200, {"sha": pull.merge_commit, "merged": True, "message": "Pull Request successfully merged"}


def _page(request, items):
    size, page = min(int(request.query.get("per_page", 30)), 100), int(request.query.get("page", 1))
    return items[(page - 1) * size : page * size]


@contextmanager
def running_github(tools):
    github = GitHub(load_schemas(tools))
    with serve(github.answer) as github.url:
        yield github
