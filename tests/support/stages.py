"""A repository with the branch `feature` on each forge, for tests that call a forge's client directly."""

from contextlib import contextmanager

import anyio
import pytest

from lab.forges.connection import connect
from lab.forges.merging import merge
from lab.forges.tokens import Token
from lab.settings.sections import Server
from tests.support.github import new_sha
from tests.support.proxy import proxy_to
from tests.support.world import wait_until


class Stage:
    """A subclass does what people and CI would do on its forge."""

    def call(self, action, user="alice", patience=0):
        async def run():
            server = Server(kind=self.kind, url=self.proxy.url)
            async with connect(server, Token(self.server.tokens[user], "the test"), patience) as forge:
                return await action(forge)

        return anyio.run(run)

    def create(self, marker="pr-1"):
        fields = {"branch": "feature", "base": "main", "title": "Add café", "text": "Tested.", "marker": marker}
        self.id = self.call(lambda forge: forge.create_pull(self.name, **fields))
        return self.id

    def find(self, marker="pr-1", branch="feature"):
        return self.call(lambda forge: forge.find_pull(self.name, branch, marker))

    def ready(self):
        self.call(lambda forge: forge.mark_ready(self.id))
        return self.inspect().pull.head

    def inspect(self):
        return self.call(lambda forge: forge.inspect(self.id, self.root))

    def review(self, user, verdict, commit):
        self.call(lambda forge: forge.review(self.id, commit, verdict, "My verdict", "verdict-1"), user)

    def merge(self, head, user="alice", **options):
        return self.call(lambda forge: merge(forge, self.id, head, checkout=self.root, **options), user)


class OnGitea(Stage):
    kind = "gitea"

    def __init__(self, world, gitea):
        self.server, self.repo = gitea, gitea.repo(world)
        self.name, self.root = self.repo.name, self.repo.root
        self.push()

    def push(self):
        return self.repo.push("feature")

    def conflict(self):
        self.repo.push("main", "feature.txt")
        wait_until(lambda: self.inspect().mergeability == "conflict", timeout=120)

    def close(self):
        self.repo.api("PATCH", "pulls/1", {"state": "closed"})

    def say(self, text):
        self.repo.api("POST", "issues/1/comments", {"body": text}, "carol")

    def annotate(self, text, user="bob", sent=True):
        inline = [{"path": "feature.txt", "new_position": 1, "body": text}]
        review = {"event": "COMMENT" if sent else "PENDING", "body": "See below", "comments": inline}
        self.repo.api("POST", "pulls/1/reviews", review, user)

    def dismiss(self, review):
        self.repo.api("POST", f"pulls/1/reviews/{review}/dismissals", {"message": "Too soon"})

    def fail_check(self, head):
        for context, state in (("test", "failure"), ("lint", "success")):
            self.repo.api("POST", f"statuses/{head}", {"context": context, "state": state})

    def issue(self, title, label, state="open"):
        known = {each["name"]: each["id"] for each in self.repo.api("GET", "labels")}
        label = known.get(label) or self.repo.api("POST", "labels", {"name": label, "color": "#000000"})["id"]
        self.repo.api("POST", "issues", {"title": title, "body": "Text", "labels": [label], "closed": state != "open"})


class OnGitHub(Stage):
    kind, name, root = "github", "team/api", None

    def __init__(self, world, github):
        self.server, self.repo = github, github.repo(self.name)

    @property
    def pull(self):
        return self.server.pulls[self.name, 1]

    def push(self):
        self.pull.head = new_sha()
        return self.pull.head

    def conflict(self):
        self.pull.mergeable = "CONFLICTING"

    def close(self):
        self.pull.state = "CLOSED"

    def say(self, text):
        self.pull.comment(text, "carol")

    def annotate(self, text, user="bob", sent=True):
        self.pull.review("COMMENTED" if sent else "PENDING", author=user, inline=[text])

    def dismiss(self, review):
        next(each for each in self.pull.reviews if each.id == review).state = "DISMISSED"

    def fail_check(self, head):
        self.pull.checks[head] = "FAILURE"

    def issue(self, title, label, state="open"):
        self.server.open_issue(title, "Text", [label])["state"] = state


class OnGitLab(Stage):
    kind, name, root = "gitlab", "team/tools/api", None

    def __init__(self, world, gitlab):
        self.server, self.repo = gitlab, gitlab.project(self.name)

    @property
    def pull(self):
        return self.repo.requests[1]

    def push(self):
        return self.pull.push()

    def conflict(self):
        self.pull.conflicts = True

    def close(self):
        self.pull.state = "closed"

    def say(self, text):
        self.pull.comment(text, "carol")

    def annotate(self, text, user="bob"):
        return self.pull.annotate(text, user)

    def fail_check(self, head):
        self.repo.pipeline(head, "failed", [{"name": "test"}, {"name": "lint", "status": "success"}])

    def issue(self, title, label, state="open"):
        self.repo.open_issue(title, "Text", [label], "opened" if state == "open" else state)


STAGES = {"gitea": OnGitea, "github": OnGitHub, "gitlab": OnGitLab}


@contextmanager
def staged(world, kind, server):
    stage = STAGES[kind](world, server)
    with proxy_to(server.url) as stage.proxy:
        yield stage


def only(*kinds):
    return pytest.mark.parametrize("stage", kinds, indirect=True)
