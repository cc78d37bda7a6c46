"""One set of expectations for every forge: real Gitea, and the stand-ins for GitHub and GitLab."""

from dataclasses import replace
from functools import partial

import anyio
import pytest

from lab.forges.markers import find_post, marked, markers
from lab.forges.model import ForgeError, LostReply, PullId, Refused
from lab.forges.tokens import Token
from lab.settings.sections import Server
from tests.support.github import Refusal
from tests.support.loopback import Response
from tests.support.remote import Watcher
from tests.support.round_trip import round_trip
from tests.support.stages import only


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


@only("gitea", "github")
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


@only("gitea", "github")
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


@only("gitea", "github")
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


def test_a_renamed_repository_is_read_and_written_under_its_old_name(stage):
    stage.create()
    new = f"{stage.name}-renamed" if stage.kind == "gitea" else "others/renamed"
    stage.proxy.url = stage.server.url  # A redirect names the server itself.
    if stage.kind == "gitea":
        stage.repo.api("PATCH", "", {"name": new.split("/")[1]})
    else:
        stage.server.rename(stage.name, new)
    assert stage.call(lambda forge: forge.repository(stage.name)).name == new and stage.find() == stage.id
    stage.call(lambda forge: forge.comment(stage.id, "Ours", "note-1"))
    assert [remark.text for remark in stage.inspect().remarks] == [marked("Ours", "note-1")]
    assert stage.merge(stage.ready()).outcome == "merged"


def test_an_issue_is_opened_and_listed_with_the_closed_ones(stage):
    stage.issue("Old", "x", "closed")
    made = stage.call(lambda forge: forge.create_issue(stage.name, "New", "Text\n/close", "finding-1"))
    old, new = stage.call(lambda forge: forge.all_issues(stage.name))
    assert (old.title, old.state, new) == ("Old", "closed", made) and markers(new.text) == ["finding-1"]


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


def test_the_round_trip_that_a_live_forge_is_tried_with(stage, monkeypatch):
    head = stage.repo.git("rev-parse", "feature") if stage.kind == "gitea" else "a" * 40
    if stage.kind == "github":
        monkeypatch.setattr(stage.server, "open_pull", partial(stage.server.open_pull, head=head))
    elif stage.kind == "gitlab":
        versions = [{"id": 1, "head_commit_sha": head, "created_at": "2026-01-02T03:04:05Z"}]
        monkeypatch.setattr(stage.server, "open_request", partial(stage.server.open_request, versions=versions))
    server, token = Server(kind=stage.kind, url=stage.server.url), Token(stage.server.tokens["alice"], "the test")
    anyio.run(round_trip, server, token, stage.name, "main", "feature", head, stage.root)


@only("gitea")
def test_in_an_organization_only_writers_object_although_an_allowlist_makes_them_unofficial(stage):
    gitea, org = stage.server, f"org-{stage.name.split('/')[1]}"
    gitea.api("POST", "orgs", {"username": org})
    stage.repo.api("POST", "transfer", {"new_owner": org})
    stage.name = stage.repo.name = stage.name.replace("alice", org)
    for user, permission in (("bob", "write"), ("carol", "read")):
        stage.repo.api("DELETE", f"collaborators/{user}")
        units = dict.fromkeys(("repo.code", "repo.pulls", "repo.issues"), permission)
        team = {"name": user, "permission": permission, "units_map": units, "includes_all_repositories": True}
        gitea.api("PUT", f"teams/{gitea.api('POST', f'orgs/{org}/teams', team)['id']}/members/{user}")
    allowlist = {"enable_approvals_whitelist": True, "approvals_whitelist_username": ["alice"]}
    stage.repo.api("POST", "branch_protections", {"rule_name": "main", **allowlist})
    stage.create()
    head = stage.ready()
    for user in ("bob", "carol"):
        stage.review(user, "changes_requested", head)
        stage.repo.api("POST", "issues/1/comments", {"body": "/overseer fix it"}, user)
    for asker in ("alice", "bob"):
        details = stage.call(lambda forge: forge.inspect(stage.id), asker)
        assert details.objectors == ["bob"] and {each.author for each in details.remarks if each.can_write} == {"bob"}
