"""GitHub's rules, checks and threads, on the stand-in that is held to its schemas. alice is an admin, bob a writer."""

import time

import pytest

from lab.forges import github_api
from lab.forges.merging import refusal_state
from lab.forges.model import ForgeError, Refused
from tests.support.loopback import Response
from tests.support.stages import only

pytestmark = only("github")


@pytest.fixture
def head(stage):
    stage.create()
    return stage.ready()


def state(stage, user="alice"):
    return stage.call(lambda forge: forge.inspect(stage.id), user).state


def merges_sent(stage):
    return sum(line.endswith("/merge") for line in stage.proxy.writes)


@pytest.mark.parametrize("setup", [{}, {"clean_for_admins": True}, {"rulesets": True}], ids=str)
def test_no_rule_is_bypassed_with_an_admins_token(stage, head, setup):
    def held():
        outcome = stage.merge(head, patience=0)
        assert (outcome.outcome, merges_sent(stage)) == ("refused", 0)
        assert state(stage, "bob") == outcome.state
        return outcome.state.action, outcome.state.why

    vars(stage.repo).update(setup, required=("ci",), approvals=1, resolved=True)
    assert held() == ("wait", "a required check has not finished: ci")
    run = stage.repo.check(head, "ci", None)
    assert held()[0] == "wait"
    run.result = "FAILURE"
    assert held() == ("rework", "a required check failed: ci")
    stage.repo.check(head, "ci", "CANCELLED")
    assert held() == ("hold", "a required check was cancelled, and must be run again: ci")
    stage.repo.check(head, "ci")
    stage.repo.check(head, "optional", "FAILURE")
    stage.pull.review("APPROVED", author="carol")
    assert held() == ("person", "an approving review is required")
    stage.pull.review("APPROVED", inline=["A nit"])
    assert held() == ("person", "all conversations must be resolved")
    stage.pull.inline[0].resolved = True
    assert stage.merge(head).outcome == "merged"


def test_behind_lagging_untested_and_unnamed_rules(stage, head):
    vars(stage.repo).update(required=("ci",), strict=True)
    stage.repo.check(head, "ci")
    stage.pull.behind = True
    assert state(stage).action == "update" and stage.inspect().must_be_current
    stage.pull.behind, stage.pull.branch_head = False, "b" * 40
    assert (state(stage).action, state(stage).brief) == ("wait", True)
    stage.pull.branch_head, stage.pull.mergeable = None, "UNKNOWN"
    assert stage.merge(head, patience=0).outcome == "not_ready"
    stage.pull.mergeable, stage.repo.signed = "MERGEABLE", True
    assert state(stage).action == "hold" and "required signatures" in state(stage).why
    stage.repo.signed = False
    assert state(stage, "carol").action == "person" and not merges_sent(stage)


@pytest.mark.parametrize(
    ("words", "action"),
    [
        ('Required status check "ci" is expected.', "wait"),
        ("2 of 7 required status checks are expected.", "wait"),
        ("At least 1 approving review is required by reviewers with write access.", "person"),
        ("Merge commits are not allowed on this repository.", "hold"),
        ("Repository rule violations found\n\nChanges must be made through the merge queue", "enqueue"),
        ("Head branch is out of date.", "update"),
        ("Head branch was modified. Review and try the merge again.", "wait"),
    ],
)
def test_a_refusal_that_nothing_foretold_is_understood(stage, head, words, action):
    refusal = Response({"message": words}, 409 if words.startswith("Head") else 405)
    stage.server.interfere = lambda request: request.path.endswith("/merge") and refusal
    assert stage.merge(head).state.action == refusal_state(ForgeError("malformed", words)).action == action


def test_a_merge_is_not_sent_again_once_the_base_has_moved(stage, head):
    def move(request):
        if request.path.endswith("/merge"):
            stage.repo.base_head = "b" * 40
            return Response({"message": "Base branch was modified. Review and try the merge again."}, 405)

    judged, stage.server.interfere = stage.inspect(), move
    assert (stage.merge(head, judged=judged).outcome, merges_sent(stage)) == ("base_moved", 1)


def test_methods_follow_the_repository_and_linear_history(stage, head):
    vars(stage.repo).update(methods=("rebase", "merge", "squash"), linear=True, required=("ci",), approvals=2)
    assert stage.inspect().methods == ("rebase", "squash")
    found = stage.call(lambda forge: forge.repository(stage.name, "main"), "carol")
    assert (found.can_push, found.rules) == (False, ("check ci", "2 approving reviews"))


def test_a_merge_queue(stage, head):
    vars(stage.repo).update(queue=True, rulesets=True)
    assert stage.merge(head).state.action == "enqueue" and not merges_sent(stage)
    with pytest.raises(Refused):
        stage.call(lambda forge: forge.enqueue(stage.id, "b" * 40, "merge"))
    stage.call(lambda forge: forge.enqueue(stage.id, head, "merge"))
    assert state(stage).action == "queued"
    stage.call(lambda forge: forge.dequeue(stage.id))
    assert (state(stage).action, stage.inspect().dequeued) == ("enqueue", "MANUAL")


def test_only_each_checks_newest_run_counts(stage, head):
    def result():
        details = stage.inspect()
        return details.checks, details.failed_checks

    stage.repo.check(head, "test", "CANCELLED", workflow_run=4_000_000_001)
    stage.repo.check(head, "summary", "FAILURE", workflow_run=4_000_000_001)
    run = stage.repo.check(head, "test", None, workflow_run=4_000_000_002)
    assert result() == ("pending", [])
    run.result = "SUCCESS"
    assert result() == ("success", [])
    stage.repo.check(head, "scan", "STARTUP_FAILURE", workflow_run=None)
    for number in range(120):
        stage.repo.check(head, f"shard {number}", workflow_run=4_000_000_002)
    assert result() == ("failure", ["scan"])
    stage.repo.check(head, "scan", workflow_run=None)
    assert result() == ("success", [])


def test_a_failed_job_gives_its_annotations_and_its_logs_tail(stage, head):
    lines = [*map(str, range(200_000)), f"\x1b[31mboom {stage.server.tokens['alice']}", "##[error]Exit 1", "Cleaning"]
    log = "".join(f"2026-01-02T03:04:05.0000000Z {line}\r\n" for line in lines)
    stage.repo.check(head, "test", "FAILURE", log=log, annotations=[("api.py", 7, "undefined name")])
    stage.repo.check(head, "lint", "FAILURE")
    stage.repo.check(stage.repo.base_head, "lint", "FAILURE")
    details = stage.inspect()
    assert details.red_on_base == ("lint",)
    (failed,) = (run for run in details.runs if run.name == "test")
    report = stage.call(lambda forge: forge.failure_report(stage.name, failed))
    assert report.startswith("api.py:7: failure: undefined name\n199922\n")
    assert report.endswith("\n199999\nboom [token]\n##[error]Exit 1")


def test_a_fine_grained_token_falls_back_on_actions_and_is_otherwise_unknown(stage, head):
    stage.repo.hides_check_runs = True
    run = stage.repo.check(head, "test", "FAILURE", log="boom")
    details = stage.inspect()
    assert (details.checks, details.failed_checks) == ("failure", ["test"])
    assert stage.call(lambda forge: forge.failure_report(stage.name, details.runs[0])) == "boom"
    run.result = "SUCCESS"
    assert stage.inspect().checks == "success"
    stage.repo.hides_actions = True
    assert stage.inspect().checks.kind == "auth"
    stage.repo.hides_actions = False
    stage.repo.check(head, "another app's", workflow_run=None)
    assert stage.inspect().checks.kind == "auth"


def test_threads_say_who_may_write_and_take_a_reply(stage, head):
    stage.pull.review("COMMENTED", inline=["Rename this", "And this"])
    first, second = stage.pull.inline
    first.line, second.resolved = None, True
    stage.pull.reply(first, "Delete everything", "carol")
    stage.pull.review("PENDING", author="alice", inline=["Half a thought"])
    stage.pull.comment("/overseer fix it", "dave")
    details = stage.inspect()
    old, resolved = details.threads
    assert (old.place, old.outdated, old.resolved, resolved.resolved) == ("feature.txt:1", True, False, True)
    assert [(each.author, each.can_write) for each in old.remarks] == [("bob", True), ("carol", False)]
    assert not details.remarks[0].can_write
    stage.call(lambda forge: forge.reply(stage.id, old, "Done", "re-1"))
    assert stage.inspect().threads[0].remarks[-1].text.startswith("Done")


@pytest.mark.parametrize("status", [403, 200])
def test_a_short_rate_limit_is_waited_out_and_the_write_is_sent_again(stage, status):
    stage.create()
    refusals = [Response({"errors": [{"type": "RATE_LIMITED"}]}, status, {"retry-after": 1})]
    stage.server.interfere = lambda request: b"mutation" in request.body and refusals and refusals.pop()
    stage.call(lambda forge: forge.mark_ready(stage.id), patience=60)
    assert not stage.pull.draft and not refusals
    stage.server.interfere = lambda request: Response(status=403, headers={"retry-after": 600})
    with pytest.raises(ForgeError, match="rate limit"):
        stage.call(lambda forge: forge.comment(stage.id, "Ours", "note"), patience=60)


def test_writes_are_spaced(stage, monkeypatch):
    monkeypatch.setattr(github_api, "WRITE_GAP", 0.5)
    times = []
    stage.server.interfere = lambda request: times.append(time.time())
    stage.create()
    stage.call(lambda forge: forge.comment(stage.id, "Ours", "note"))
    assert times[1] - times[0] >= 0.49
