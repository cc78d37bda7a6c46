"""One set of expectations for both forges: real Gitea, and the stand-in that is held to GitHub's schemas."""

from dataclasses import replace

import anyio
import pytest

from lab.forges.connection import connect
from lab.forges.markers import find_post, marked
from lab.forges.merging import merge
from lab.forges.model import ForgeError, LostReply, PullId, Refused
from lab.forges.tokens import Token
from lab.settings.sections import Server
from tests.support.github import Refusal, new_sha
from tests.support.loopback import Response
from tests.support.proxy import proxy_to
from tests.support.remote import Watcher
from tests.support.world import wait_until


class Stage:
    """A repository with the branch `feature`. A subclass does what people and CI would do on its forge."""

    def call(self, action, user="alice"):
        async def run():
            server = Server(kind=self.kind, url=self.proxy.url)
            async with connect(server, Token(self.server.tokens[user], "the test")) as forge:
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
        self.server = github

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


@pytest.fixture(params=["gitea", "github"])
def stage(request, world):
    stage = {"gitea": OnGitea, "github": OnGitHub}[request.param](world, request.getfixturevalue(request.param))
    with proxy_to(stage.server.url) as stage.proxy:
        yield stage


def only(kind):
    return pytest.mark.parametrize("stage", [kind], indirect=True)


def test_from_a_draft_to_a_merge(stage):
    assert stage.call(lambda forge: forge.account(), "bob") == "bob"
    assert stage.find() is None
    assert stage.create() == stage.find() == PullId(stage.name, 1)
    assert stage.find(marker="pr") is stage.find(branch="other") is None
    with pytest.raises(Refused, match="already exists"):
        stage.create("pr-2")
    draft = stage.inspect()
    assert (draft.pull.draft, draft.pull.author, draft.branch, draft.base) == (True, "alice", "feature", "main")
    assert (draft.mergeability, draft.merge_commit, draft.checks) == ("clean", None, "none")
    assert stage.merge(draft.pull.head).outcome == "refused"

    head = stage.ready()
    assert stage.inspect().pull == replace(draft.pull, draft=False, title="Add café")
    stage.proxy.writes.clear()
    stage.ready()
    assert stage.proxy.writes == []
    assert stage.merge(head, "carol").outcome == "refused"
    with pytest.raises(ValueError, match="full commit id"):
        stage.merge("")

    pushed = stage.push()
    moved = stage.merge(head)
    assert moved.outcome == "head_moved"
    assert head in moved.message and pushed in moved.message
    merged = stage.merge(pushed, method="squash")
    assert (merged.outcome, len(merged.commit)) == ("merged", 40)
    again = stage.merge(pushed)
    assert (again.outcome, again.commit, again.head) == ("already_merged", merged.commit, pushed)
    assert stage.find() == stage.id


def test_only_a_standing_verdict_of_another_writer_counts(stage):
    def standing():
        details = stage.inspect()
        return details.approvers, details.objectors

    stage.create()
    first = stage.ready()
    with pytest.raises(Refused, match="own pull"):
        stage.review("alice", "approval", first)
    stage.review("alice", "review", first)
    stage.review("carol", "approval", first)
    assert standing() == ([], [])
    stage.review("bob", "approval", first)
    stage.review("bob", "review", first)
    assert standing() == (["bob"], [])
    second = stage.push()
    assert standing() == ([], [])
    stage.review("bob", "changes_requested", first)
    assert standing() == ([], ["bob"])
    stage.review("bob", "approval", first)
    assert standing() == ([], [])
    stage.review("bob", "approval", second)
    assert standing() == (["bob"], [])
    stage.dismiss(max(remark.id for remark in stage.inspect().remarks))
    assert standing() == ([], [])


def test_what_a_worker_needs_for_rework(stage):
    stage.create()
    head = stage.ready()
    stage.annotate("Rename this")
    stage.fail_check(head)
    stage.conflict()
    details = stage.inspect()
    inline = [(each.author, each.place, each.text) for each in details.remarks if each.kind == "inline_comment"]
    assert inline == [("bob", "feature.txt:1", "Rename this")]
    assert (details.checks, details.failed_checks) == ("failure", ["test"])
    assert stage.merge(head).outcome == "conflict"
    stage.close()
    assert stage.merge(head).outcome == "refused"


def test_our_posts_are_not_news_and_a_persons_unsent_review_stays_unsent(world, stage):
    stage.create()
    head = stage.ready()
    entry = {"server": "work", "repo": stage.name, "number": 1}
    watcher = Watcher(world, stage.kind, stage.server.url, stage.server.tokens["alice"], entry)
    rows = watcher.rows()
    stage.call(lambda forge: forge.comment(stage.id, "Ours", "note-1"))
    stage.review("bob", "approval", head)
    assert watcher.rows() == rows
    watcher.revised()
    stage.say("> Ours\n> <!-- overseer:note-1 -->\n\nA reply")
    assert watcher.revised() == {"pr-activity"}
    stage.say(marked("A copy", "note-2"))
    assert stage.call(lambda forge: find_post(forge, stage.id, "note-2")) is None

    stage.annotate("Half a thought", "alice", sent=False)
    with pytest.raises(Refused):
        stage.review("alice", "review", head)
    assert watcher.revised() == set()


@pytest.mark.parametrize("instead", [None, Response(status=502), Response(b"<html>")], ids=["cut", "502", "page"])
def test_each_write_whose_reply_is_lost_is_found_again(stage, instead):
    def lose(write):
        stage.proxy.drop_reply("", instead=instead)
        with pytest.raises(LostReply):
            write()

    lose(stage.create)
    stage.id = stage.find()
    lose(stage.ready)
    head = stage.ready()
    lose(lambda: stage.call(lambda forge: forge.comment(stage.id, "Ours", "note-1")))
    assert stage.call(lambda forge: find_post(forge, stage.id, "note-1")).text.startswith("Ours")
    lose(lambda: stage.review("bob", "approval", head))
    verdict = stage.call(lambda forge: find_post(forge, stage.id, "verdict-1"), "bob")
    assert (verdict.kind, verdict.commit) == ("approval", head)
    if stage.kind == "gitea":
        stage.repo.wait_mergeable(1)
    stage.proxy.drop_reply("/merge$", instead=instead)
    merged = stage.merge(head)
    assert (merged.outcome, len(merged.commit)) == ("merged", 40)
    assert len(stage.proxy.writes) == 5


def test_open_issues_with_a_label(stage):
    def titles(label):
        return [issue.title for issue in stage.call(lambda forge: forge.issues(stage.name, label))]

    stage.create()
    stage.issue("Wanted", "for agents & bots")
    stage.issue("Closed", "for agents & bots", "closed")
    stage.issue("Other", "a,b")
    assert (titles("For agents & bots"), titles("a,b"), titles("unknown")) == (["Wanted"], ["Other"], [])


@only("gitea")
def test_a_write_follows_no_redirect(stage):
    stage.create()
    stage.repo.api("PATCH", "", {"name": f"{stage.name.split('/')[1]}-renamed"})
    with pytest.raises(Refused, match="redirects to"):
        stage.call(lambda forge: forge.comment(stage.id, "Ours", "note-1"))
    assert stage.inspect().remarks == []


@only("gitea")
def test_without_the_commits_a_conflict_on_gitea_is_not_guessed(world, stage):
    stage.create()
    head = stage.ready()
    stage.conflict()
    stage.root = world.repo("unrelated")
    assert stage.inspect().mergeability == "unknown"
    assert stage.merge(head, patience=0).outcome == "not_ready"


@only("github")
def test_a_merge_that_cannot_be_read_back_is_unknown_until_it_can(stage):
    def outage():
        stage.server.interfere = lambda request: Response(status=503)

    stage.create()
    head = stage.ready()
    stage.pull.mergeable = "UNKNOWN"
    assert stage.merge(head, patience=0).outcome == "not_ready"
    stage.pull.mergeable = "MERGEABLE"
    stage.proxy.drop_reply("/merge$", then=outage)
    assert stage.merge(head).outcome == "unknown"
    stage.server.interfere = lambda request: None
    assert stage.merge(head).outcome == "already_merged"


@only("github")
def test_a_rate_limited_write_is_not_a_lost_one(stage):
    stage.server.interfere = lambda request: Response(status=429)
    for _ in range(2):
        with pytest.raises(ForgeError) as caught:
            stage.create()
        assert (type(caught.value), caught.value.kind) == (ForgeError, "rate_limit")
    assert len(stage.proxy.writes) == 1


@only("github")
def test_a_gate_sees_past_the_first_page_and_without_checks(stage):
    stage.create()
    for _ in range(100):
        stage.pull.review("APPROVED")
    stage.pull.review("CHANGES_REQUESTED")
    stage.pull.checks[stage.pull.head] = Refusal("FORBIDDEN", "Resource not accessible")
    details = stage.inspect()
    assert (details.approvers, details.objectors, details.checks.kind) == ([], ["bob"], "auth")


@only("github")
def test_a_labelled_pull_request_is_no_issue(stage):
    stage.server.open_issue("A pull request", labels=["agent"])["pull_request"] = {}
    assert stage.call(lambda forge: forge.issues(stage.name, "agent")) == []
