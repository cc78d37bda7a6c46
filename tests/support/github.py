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
    id: int = field(default_factory=lambda: next(_ids))

    @property
    def at(self):
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self.id // 2))

    @property
    def url(self):
        return f"https://github.example.test/notes/{self.id}"

    def node(self):
        fields = {"fullDatabaseId": str(self.id), "body": self.body, "state": self.state, "url": self.url}
        return fields | {"createdAt": self.at, "submittedAt": self.at, "author": _actor(self.author)}

    def rest(self):
        fields = {"id": self.id, "body": self.body, "html_url": self.url}
        fields["user"] = self.author and {"login": self.author}
        if self.state:
            return fields | {"state": self.state, "submitted_at": self.at}
        return fields | {"created_at": self.at} | ({"pull_request_review_id": self.review} if self.review else {})


@dataclass
class Pull:
    repo: str
    number: int
    url: str
    title: str = "Add a feature"
    author: str | None = "alice"
    state: str = "OPEN"
    draft: bool = False
    head: str = field(default_factory=new_sha)
    checks: dict = field(default_factory=dict)
    """The rolled-up state of each commit that has one, or a Refusal."""
    comments: list = field(default_factory=list)
    reviews: list = field(default_factory=list)
    inline: list = field(default_factory=list)

    def comment(self, body="A comment", author="bob"):
        self.comments.append(Note(author, body))
        return self.comments[-1]

    def review(self, state, body="", author="bob", inline=()):
        self.reviews.append(review := Note(author, body, state))
        self.inline += [Note(author, text, review=review.id) for text in inline]
        return review

    def node(self):
        state = self.checks.get(self.head)
        rollup = state if isinstance(state, Refusal | None) else {"state": state, "commit": {"oid": self.head}}
        return {
            "url": self.url,
            "title": self.title,
            "author": _actor(self.author),
            "state": self.state,
            "isDraft": self.draft,
            "headRefOid": self.head,
            "statusCheckRollup": rollup,
            "comments": _connection(self.comments),
            "reviews": _connection(self.reviews),
            "reviewThreads": _connection(self.inline),
        }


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
        self.pulls = {}
        self.requests, self.points, self.rest_calls = [], 0, 0
        self.interfere = lambda request: None
        """A test's own function, which may give a Response in the stand-in's place."""
        self.routes = {
            "GET /repos/{owner}/{repo}/issues/{issue_number}/comments": self._notes("comments"),
            "GET /repos/{owner}/{repo}/pulls/{pull_number}/comments": self._notes("inline"),
            "GET /repos/{owner}/{repo}/pulls/{pull_number}/reviews": self._notes("reviews"),
        }

    def open_pull(self, repo="team/api", **fields):
        number = len(self.pulls) + 1
        self.pulls[repo, number] = Pull(repo, number, f"{self.url}/{repo}/pull/{number}", **fields)
        return self.pulls[repo, number]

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
        root = {"repository": self._repository}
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

    def _rest(self, request):
        for route, action in self.routes.items():
            method, template = route.split()
            match = re.fullmatch("/api/v3" + re.sub(r"\{\w+\}", "([^/]+)", template), request.path)
            if match and method == request.method:
                self.schemas.check_request(method, template, request)
                status, given = action(request, *match.groups())
                etag = f'W/"{hashlib.sha256(json.dumps([request.user, given]).encode()).hexdigest()}"'
                if request.headers.get("if-none-match") == etag:
                    return Response(status=304)
                self.rest_calls += 1
                return Response(self.schemas.reply(method, template, status, given), status, {"ETag": etag})
        raise AssertionError(f"the stand-in has no {request.method} {request.path}")

    def _notes(self, kind):
        def page(request, owner, name, number):
            return 200, [
                note.rest() for note in _page(request, getattr(self.pulls[f"{owner}/{name}", int(number)], kind))
            ]

        return page


def _page(request, items):
    size, page = min(int(request.query.get("per_page", 30)), 100), int(request.query.get("page", 1))
    return items[(page - 1) * size : page * size]


@contextmanager
def running_github(tools):
    github = GitHub(load_schemas(tools))
    with serve(github.answer) as github.url:
        yield github
