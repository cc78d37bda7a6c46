"""Notices and answers through the real ntfy server."""

import json

import pytest

from lab.cases import load_cases
from observe.status.eyes import read_status
from tests.support.eyes import QUICK, kill_eyes
from tests.support.ntfy import running_ntfy
from tests.support.shipping import Job
from tests.support.trackers import write_case
from tests.support.world import wait_until, write


@pytest.fixture
def ntfy(world, tools):
    with running_ntfy(tools, world.folder / "ntfy") as server:
        world.env |= {"NTFY_TOKEN": server.tokens["lab"], "NTFY_REPLY": server.tokens["button"]}
        yield server


def configure(world, server, **notify):
    tokens = {"token_env": "NTFY_TOKEN", "reply_token_env": "NTFY_REPLY"} if server.tokens else {}
    section = {"url": server.url, "topic": server.topic, "reply_topic": f"{server.topic}-replies", **tokens}
    world.settings(world.home, {"notify": {"ntfy": section, **notify}, "eyes": QUICK | {"grace": 1}})


def case(root, name):
    return next(each for each in load_cases(root).items if each.id == name)


def await_log(world, root, text):
    wait_until(lambda: text in world.run("eyes", "log", cwd=root).stdout, 60, every=0.3)


def test_a_merge_is_approved_by_phone_while_no_agent_runs(world, ntfy):
    root = world.repo("api", {"work": {"verify": [["true"]]}})
    job = Job(world, root)
    head = job.reviewed()
    asked = job.merge().case
    configure(world, ntfy)
    world.run("eyes", "start", cwd=root)
    notice = ntfy.await_notice(1)
    assert (notice["title"], notice["message"]) == ("Overseer", "api: an approval is needed")
    assert [action["label"] for action in notice["actions"]] == ["Approve", "Reject"]
    assert not any(private in json.dumps(notice) for private in (ntfy.tokens["lab"], head[:7], asked, "Task t1"))

    ntfy.tap(notice, "Reject", body=notice["actions"][1]["body"][::-1])
    ntfy.tap(notice, "Reject", body=f"{asked} no")
    ntfy.tap(notice, "Approve")
    ntfy.tap(notice, "Reject")
    wait_until(lambda: not read_status(root).running, 60)  # With nothing left to hear, the eyes go.
    shown = world.json("hitl", "show", asked, cwd=root)
    assert (shown["answer"], shown["answered_via"]) == ("yes", "phone")
    assert f"The Captain answered {asked} by phone: Approve." in world.run("eyes", "log", cwd=root).stdout
    assert job.merge().status == "merged"
    assert len(ntfy.events()) == 1


def test_replies_are_heard_after_the_server_restarts_and_after_the_eyes_were_down(world, ntfy):
    root = world.repo("api")
    configure(world, ntfy)
    write_case(root, "q1", kind="approval")
    world.run("eyes", "start", cwd=root)
    first = ntfy.await_notice(1)

    ntfy.stop()
    write_case(root, "q2", kind="approval")
    await_log(world, root, "Notices do not reach ntfy")
    ntfy.start()
    ntfy.tap(first, "Reject")
    wait_until(lambda: case(root, "q1").answer == "no", 90)

    second = ntfy.await_notice(2)
    await_log(world, root, "Notices reach ntfy again")
    kill_eyes(root)
    write_case(root, "q1", kind="approval")  # Asked again, word for word: the old tap must not answer it.
    ntfy.tap(second, "Approve")
    world.run("eyes", "start", cwd=root)
    wait_until(lambda: case(root, "q2").answer == "yes", 60)
    assert not case(root, "q1").answer


def test_a_suggestion_is_taken_only_as_it_was_shown(world, ntfy):
    root = world.repo("api")
    configure(world, ntfy, detail="full")
    write_case(root, "q1", suggestion="Use Redis.")
    world.run("eyes", "start", cwd=root)
    old = ntfy.await_notice(1)
    assert "A or B?" in old["message"] and "> Use Redis." in old["message"]
    world.run("hitl", "suggest", "q1", "Use SQLite, é.", cwd=root)
    new = ntfy.await_notice(2)
    assert new["sequence_id"] == old["sequence_id"]
    ntfy.tap(old, "Take suggestion")
    await_log(world, root, "was ignored: the case has changed")
    assert not case(root, "q1").answer
    ntfy.tap(new, "Take suggestion")
    wait_until(lambda: case(root, "q1").answer == "Use SQLite, é.", 60)


def test_an_answer_at_the_terminal_clears_the_notice_on_an_open_server(world, tools):
    with running_ntfy(tools, world.folder / "ntfy", protected=False) as ntfy:
        root = world.repo("api")
        configure(world, ntfy)
        write_case(root, "q1", kind="approval")
        world.run("eyes", "start", cwd=root)
        notice = ntfy.await_notice(1)
        world.run("hitl", "answer", "q1", "no", cwd=root)
        cleared = wait_until(lambda: ntfy.events("message_clear"), 60, every=0.2)
        assert cleared[0]["sequence_id"] == notice["sequence_id"]


def test_notify_test_tries_both_topics_and_apprise(world, ntfy):
    root = world.repo("api")
    url = f"ntfy://{ntfy.tokens['lab']}@127.0.0.1:{ntfy.port}/lab-chat?mode=private&auth=token"
    write(world.home / "notify.env", f"export URLS='{url}'\r\n")
    configure(world, ntfy, urls_env="URLS", env_file="~/notify.env", tmux=False, osc9=False)
    report = world.json("notify", "test", cwd=root)
    assert [each["channel"] for each in report["channels"]] == ["ntfy", "ntfy replies", "Apprise 1 (ntfy)"]
    assert ntfy.events()[0]["message"] == "api: a test of the notices"
    assert "icon" not in ntfy.events(topic="lab-chat")[0]

    wrong = "tk_" + "x" * 29
    failed = world.run("notify", "test", cwd=root, env={"NTFY_REPLY": wrong}, code=1).stdout
    assert "refuses access (HTTP 401). notify.ntfy.reply_token_env needs a token" in failed
    assert wrong not in failed
