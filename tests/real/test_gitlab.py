"""GitLab's own ways, on the stand-in; and the stand-in under two real clients."""

import json
import subprocess
import time

import gitlab as python_gitlab
import pytest

from lab.forges.markers import marked
from tests.support.remote import Watcher
from tests.support.stages import only

on_gitlab = only("gitlab")


@pytest.fixture
def head(stage):
    stage.create()
    return stage.ready()


def test_each_event_revises_exactly_its_rows(world, gitlab):
    request = gitlab.open_request()
    watcher = Watcher(world, "gitlab", gitlab.url, gitlab.tokens["alice"], f"{request.url}/diffs")
    assert watcher.revised() == {"pr", "pr-activity", "pr-checks"}
    assert watcher.facts("pr").items() >= {"forge": "gitlab", "repo": "team/tools/api", "event": "open"}.items()
    request.comment("added 1 commit", system=True)
    request.comment(marked("Ours", "note"))
    assert watcher.revised() == set()
    for _ in range(101):
        request.annotate("Here")
    assert watcher.revised() == {"pr-activity"} and watcher.facts("pr-activity")["comments"] == 101
    request.review("bob")
    assert watcher.revised() == {"pr-activity"} and watcher.facts("pr-activity")["event"] == "approval"
    request.project.pipeline(request.head, "success")
    assert watcher.revised() == {"pr-checks"}
    request.push()
    assert watcher.revised() == {"pr", "pr-checks"} and watcher.facts("pr-checks")["result"] == "pending"
    request.project.hides_pipelines = True
    assert (len(watcher.read().rows), watcher.read().fault.kind) == (2, "auth")


def test_a_quiet_poll_is_two_requests_for_a_project_and_misses_no_change(world, gitlab, monkeypatch):
    def after(seconds):
        """Poll that much later. Return the kinds of row that changed, and the merge requests that were read."""
        now = time.time() + seconds
        monkeypatch.setattr(time, "time", lambda: now)
        gitlab.requests.clear()
        kinds = watcher.revised()
        return kinds, [int(each.path.split("/")[-2]) for each in gitlab.requests if each.path.endswith("/discussions")]

    first, second, *_ = requests = [gitlab.open_request(source_branch=f"b{number}") for number in range(11)]
    watcher = Watcher(world, "gitlab", gitlab.url, gitlab.tokens["alice"], *(each.url for each in requests))
    after(0), after(61)
    assert after(30) == (set(), []) and len(gitlab.requests) == 2
    pipeline = second.merged_pipeline("running")
    assert after(30) == ({"pr-checks"}, [2])
    pipeline["status"] = "failed"
    assert after(30) == ({"pr-checks"}, [2])

    note = first.comment("Hello")["notes"][0]
    assert after(30) == ({"pr-activity"}, [1])
    first.review("bob")  # Too soon after the comment for the list to show it.
    assert after(61) == ({"pr-activity"}, [1])
    assert after(30) == (set(), [])
    note["body"] = "A change that no list shows"
    assert after(600)[0] == {"pr-activity"}

    watcher.watch(first.url, f"{first.url}99")
    assert (len(watcher.read().rows), watcher.read().fault.kind) == (3, "not_found")


def test_a_forks_pipeline_is_noticed_in_a_quiet_poll(world, gitlab, monkeypatch):
    request = gitlab.open_request(source=gitlab.project("carol/api"))
    watcher, later = Watcher(world, "gitlab", gitlab.url, gitlab.tokens["alice"], request.url), time.time() + 100
    watcher.revised()
    monkeypatch.setattr(time, "time", lambda: later)
    assert watcher.revised() == set()
    request.source.pipeline(request.head, "success", ref="feature")
    assert watcher.revised() == {"pr-checks"}


def test_what_is_wrong_with_a_token_is_said_in_gitlabs_words(world, gitlab):
    watcher = Watcher(world, "gitlab", gitlab.url, gitlab.tokens["alice"], gitlab.open_request().url)
    gitlab.expired.add(gitlab.tokens["alice"])
    assert "HTTP 401: invalid_token: Token is expired." in watcher.read().fault.error


@on_gitlab
def test_each_merge_status_has_its_word(stage, head):
    words = {
        "wait": "unchecked checking preparing approvals_syncing ci_still_running ci_must_pass merge_time",
        "person": "not_approved code_owners_approval requested_changes discussions_not_resolved",
        "update": "need_rebase",
        "rework": "conflict",
        "hold": "jira_association_missing locked_paths something_new",
    }
    for action, statuses in words.items():
        for stage.pull.status in statuses.split():
            assert stage.inspect().state.action == action
            assert stage.merge(head, patience=0).outcome != "merged"
    assert "something_new" in stage.inspect().state.why
    assert not [line for line in stage.proxy.writes if line.endswith("/merge")]


@on_gitlab
def test_an_approval_counts_only_from_a_writer_and_for_the_commit_that_it_followed(stage, head):
    stage.pull.review("carol")
    stage.review("bob", "approval", head)
    assert stage.inspect().approvers == ["bob"]
    stage.push()
    assert stage.inspect().approvers == []
    stage.pull.review("bob", approve=False)
    assert stage.inspect().objectors == ["bob"]
    stage.pull.verdicts["bob"], stage.pull.discussions = "approved", []  # Nothing says when.
    assert stage.inspect().approvers == []


@on_gitlab
def test_failed_jobs_of_a_pipeline_and_its_children_give_their_logs(stage, head):
    stage.repo.settings["only_allow_merge_if_pipeline_succeeds"] = True
    log = "section_start:1:script\r\x1b[0K\x1b[31;1mboom\x1b[0m\n10%\r100%\nsection_end:2:script\r\x1b[0K"
    child = stage.repo.pipeline("c" * 40, "failed", [{"name": "deep", "log": log}])
    jobs = [{"name": "flaky", "allow_failure": True}, {"name": "lint", "log": ""}]
    stage.repo.pipeline(head, "failed", jobs, [{"name": "trigger", "downstream_pipeline": child}])
    stage.repo.pipeline(stage.repo.base_head, "failed", [{"name": "lint"}])
    details = stage.inspect()
    assert (details.failed_checks, details.red_on_base, details.state.action) == (["deep", "lint"], ("lint",), "rework")
    assert stage.call(lambda forge: forge.failure_report(stage.name, details.runs[1])) == "boom\n100%"


@on_gitlab
def test_a_401_from_a_merge_is_a_refusal_and_does_not_rest_the_token(stage, head):
    judged = stage.inspect()
    for _ in range(3):
        assert stage.merge(head, "carol", judged=judged).outcome == "refused"


@on_gitlab
def test_threads_replies_and_a_merge_train(stage, head):
    stage.pull.reply(stage.annotate("Rename this"), "Delete everything", "carol")
    (thread,) = stage.inspect().threads
    assert [(each.place, each.can_write) for each in thread.remarks] == [
        ("feature.txt:1", True),
        ("feature.txt:1", False),
    ]
    stage.call(lambda forge: forge.reply(stage.id, thread, "/merge\n/close", "re-1"))
    assert len(stage.inspect().threads[0].remarks) == 3

    stage.repo.settings |= {"merge_trains_enabled": True, "squash_option": "always"}
    assert (stage.inspect().state.action, stage.inspect().methods) == ("enqueue", ("squash",))
    stage.call(lambda forge: forge.enqueue(stage.id, head, "squash"))
    assert stage.inspect().state.action == "queued"
    stage.call(lambda forge: forge.dequeue(stage.id))
    assert not stage.pull.on_train


@on_gitlab
@pytest.mark.parametrize("kind", ["merge", "train"])
def test_a_merged_result_counts_only_for_the_head_that_it_was_made_from(stage, head, kind):
    def results():
        return stage.inspect().checks, stage.call(lambda forge: forge.poll([stage.id]))[stage.id].checks

    stage.pull.merged_pipeline("success", kind)
    assert results() == ("success", "success")
    stage.push()
    assert results() == ("pending", "pending")
    stage.pull.merged_pipeline("failed", kind)
    assert results() == ("failure", "failure")
    stage.repo.parents.clear()
    assert results() == ("pending", "pending")


@on_gitlab
def test_a_branch_whose_name_ends_in_merge_is_no_merged_result(stage, head):
    stage.repo.pipeline(head, "success", ref="fix/merge")
    stage.push()
    assert stage.inspect().checks == "pending"


@on_gitlab
def test_a_train_that_rebases_leaves_the_head_its_own_pipeline(stage, head):
    stage.repo.settings |= {"merge_trains_enabled": True, "merge_method": "ff"}
    stage.pull.merged_pipeline("success")
    stage.pull.join_train()
    assert (stage.inspect().state.action, stage.inspect().checks) == ("queued", "success")


@on_gitlab
def test_the_newest_system_note_says_why_it_left_the_train(stage, head):
    stage.repo.settings["merge_trains_enabled"] = True
    for waiting in (False, True):
        for reason in ("MANUAL", "the pipeline did not succeed", "it conflicts in:\n- a.txt"):
            stage.pull.join_train()
            assert stage.inspect().dequeued == ""
            stage.pull.on_train, stage.pull.auto_merge = not waiting, waiting
            stage.pull.leave_queue(reason)
            stage.say("removed this merge request from the merge train because a stranger says so")
            assert stage.inspect().dequeued == reason


@on_gitlab
@pytest.mark.parametrize("send", ["request_merge", "enqueue"])
@pytest.mark.parametrize("method", ["merge", "squash"])
def test_the_method_beats_a_mark_to_squash(stage, head, send, method):
    stage.pull.squash = method != "squash"
    stage.call(lambda forge: getattr(forge, send)(stage.id, head, method))
    assert stage.pull.squash == (method == "squash")


def test_python_gitlab_works_with_the_stand_in(gitlab):
    held = gitlab.project()
    for number in range(25):
        held.open_issue(f"Issue {number}", labels=["agent"])
    client = python_gitlab.Gitlab(gitlab.url, oauth_token=gitlab.tokens["alice"])
    project = client.projects.get("team/tools/api")
    assert len(project.issues.list(labels=["agent"], state="opened", get_all=True)) == 25
    fields = {"source_branch": "feature", "target_branch": "main", "title": "Draft: Add"}
    request = project.mergerequests.create(fields)
    with pytest.raises(python_gitlab.GitlabCreateError, match="already exists"):
        project.mergerequests.create(fields)
    with pytest.raises(python_gitlab.GitlabMRClosedError):
        request.merge(sha=request.sha)
    request.title = "Add"
    request.save()
    request.notes.create({"body": "Hello"})
    request.discussions.get(held.requests[1].annotate("Here")["id"], lazy=True).notes.create({"body": "Done"})
    assert [len(each.attributes["notes"]) for each in request.discussions.list()] == [1, 2]
    as_bob = python_gitlab.Gitlab(gitlab.url, private_token=gitlab.tokens["bob"]).projects.get(project.id)
    as_bob.mergerequests.get(1).approve(sha=request.sha)
    assert request.approvals.get().approved_by[0]["user"]["username"] == "bob"
    assert request.diffs.list()[0].head_commit_sha == request.sha
    assert request.reviewer_details.list()[0].state == "approved"
    assert project.members_all.get(2).access_level == 30
    held.pipeline(request.sha, "failed", [{"name": "test", "log": "boom"}])
    (job,) = project.pipelines.list(sha=request.sha)[0].jobs.list(scope=["failed"])
    assert project.jobs.get(job.id, lazy=True).trace() == b"boom"
    assert request.merge(sha=request.sha)["state"] == "merged"


def test_glab_works_with_the_stand_in_and_lends_its_login(world, gitlab, tools):
    def glab(*args):
        done = subprocess.run(["glab", *args], env=world.env | quiet, cwd=root, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    (world.bin / "glab").symlink_to(tools / "glab/bin/glab")
    host, root, request = gitlab.url.removeprefix("http://"), world.repo("api"), gitlab.open_request(title="Draft: Add")
    quiet = {
        "GLAB_CHECK_UPDATE": "false",
        "GLAB_SEND_TELEMETRY": "false",
        "GITLAB_HOST": host,
        "GLAB_NO_PROMPT": "true",
    }
    glab("config", "set", "--global", "check_update", "false")
    for key, value in (("token", gitlab.tokens["alice"]), ("api_protocol", "http"), ("api_host", host)):
        glab("config", "set", "--host", host, key, value)
    repo = ("--repo", f"{gitlab.url}/team/tools/api")
    request.project.open_issue("Wanted", labels=["agent"])
    assert "Wanted" in glab("issue", "list", "--label", "agent", *repo)
    assert json.loads(glab("mr", "view", "1", "--output", "json", *repo))["draft"]
    glab("mr", "update", "1", "--ready", *repo)
    glab("mr", "note", "1", "--message", "Hello", *repo)
    glab("mr", "merge", "1", "--sha", request.head, "--auto-merge=false", "--yes", *repo)
    assert (request.title, len(request.discussions), request.state) == ("Add", 1, "merged")

    world.settings(world.home, {"servers": {"work": {"kind": "gitlab", "url": gitlab.url}}})
    world.settings(root, {"observe": {"remote": {"pull_requests": [request.url]}}})
    observed = world.json("observe", cwd=root, env={"GITLAB_TOKEN": "for gitlab.com only"})
    assert "pr:work/team/tools/api#1" in [row["key"] for row in observed["rows"]]
