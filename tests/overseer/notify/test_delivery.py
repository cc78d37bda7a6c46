"""Notices to a stand-in for ntfy and to Apprise's JSON service, both on loopback."""

import asyncio
import json
import subprocess
import sys
import threading
import time
from datetime import datetime

import pytest

from lab.errors import OverseerError
from lab.settings import load_settings
from lab.settings.sections import QuietHours
from observe.status.eyes import read_status
from overseer.daemon import notifying
from overseer.daemon.delivering import RETRIES
from overseer.notify import channels, ntfy, outbox, quiet
from overseer.notify.channel import Message
from tests.support.eyes import QUICK, kill_eyes
from tests.support.loopback import Response, serve
from tests.support.trackers import write_case
from tests.support.world import wait_until, write


@pytest.fixture
def server():
    """`got` has the bodies that were taken, by path. A path in `down` answers 503."""

    def answer(request):
        answer.tries.append(request.path)
        if request.path in answer.down:
            return Response(status=503)
        answer.got.setdefault(request.path, []).append(request.json)
        return Response({})

    answer.got, answer.down, answer.tries = {}, set(), []
    with serve(answer) as answer.url:
        yield answer


def configure(world, server, **notify):
    world.settings(world.home, {"notify": {"ntfy": {"url": server.url, "topic": "lab"}, **notify}, "eyes": QUICK})


def messages(server, path="/"):
    return [each["message"] for each in server.got.get(path, [])]


def around_now():
    return {
        name: time.strftime("%H:%M", time.localtime(time.time() + hours * 3600))
        for name, hours in (("from", -1), ("to", 1))
    }


@pytest.mark.slow
def test_a_channel_that_fails_is_tried_again_across_a_restart_and_no_other_repeats(world, server):
    root = world.repo("api")
    base = server.url.replace("http", "json")
    world.env["URLS"] = f"{base}/chat, {base}/mail"
    configure(world, server, urls_env="URLS")
    server.down = {"/", "/mail"}
    write_case(root, "q1", title="Buy Initech?")
    world.run("eyes", "start", cwd=root)
    wait_until(lambda: server.tries.count("/mail") >= 2, 60)
    kill_eyes(root)
    server.down = set()
    world.run("eyes", "start", cwd=root)
    wait_until(lambda: len(server.got) == 3, 60)
    assert [messages(server, path) for path in ("/", "/chat", "/mail")] == [["api: a question awaits an answer"]] * 3
    assert "Initech" not in json.dumps(server.got) and "github" not in json.dumps(server.got)
    log = world.run("eyes", "log", cwd=root).stdout
    assert "Notices do not reach Apprise 2 (JSON)" in log and "/mail" not in log


def test_a_need_that_ended_while_the_eyes_were_down_is_not_sent(world, server):
    root = world.repo("api")
    configure(world, server)
    write_case(root, "q1", kind="approval")
    notifying.notify(root, all_read=True)
    write_case(root, "q1", kind="approval", answer="yes")
    write_case(root, "q2")
    world.run("eyes", "start", cwd=root)
    wait_until(lambda: messages(server))
    assert messages(server) == ["api: a question awaits an answer"]


def test_an_outage_that_lasts_is_told_on_the_other_channels_only(world, server):
    root = world.repo("api")
    world.env["URLS"] = f"{server.url.replace('http', 'json')}/chat"
    configure(world, server, urls_env="URLS")
    server.down = {"/"}
    write_case(root, "q1")
    script = "import pathlib; from overseer.daemon import delivering, loop; "
    script += "delivering.RETRIES = delivering.doubling(0.02, 600); "
    command = [sys.executable, "-c", script + "loop.serve(pathlib.Path.cwd(), True)"]
    with subprocess.Popen(command, cwd=root, env=world.env) as eyes:
        try:
            wait_until(lambda: "api: the background process is not working" in messages(server, "/chat"), 60)
            assert "Notices do not reach ntfy" in read_status(root).errors[0]
            server.down = set()
            wait_until(lambda: not read_status(root).errors and len(outbox.load(root).entries) == 1, 90)
            assert messages(server) == ["api: a question awaits an answer"]
        finally:
            eyes.kill()


def test_a_burst_is_one_message(world, server):
    root = world.repo("api")
    configure(world, server)
    for number in range(20):
        write_case(root, f"q{number}")
    world.run("eyes", "start", cwd=root)
    wait_until(lambda: (entries := outbox.load(root).entries.values()) and all(each.sent for each in entries))
    [message] = server.got["/"]
    assert message["title"] == "Overseer: 20 needs" and message["message"].endswith("\nand 5 more")


@pytest.mark.slow
def test_quiet_hours_hold_all_but_the_exceptions_on_every_channel(world, server):
    root, told = world.repo("api", {"eyes": {"grace": 0.1}}), world.folder / "told"
    command = ["sh", "-c", 'cat >> "$0"', str(told)]
    configure(world, server, command=command, quiet_hours=around_now() | {"except": ["Approval"]})
    write_case(root, "q1")
    write_case(root, "q2", kind="approval")
    write_case(root, "q3")
    world.run("eyes", "start", cwd=root)
    wait_until(lambda: messages(server) and told.exists())
    write_case(root, "q3", answer="Answered in the night.")
    wait_until(lambda: len(outbox.load(root).entries) == 2)
    assert messages(server) == ["api: an approval is needed"] and "question" not in told.read_text()
    assert read_status(root).running

    configure(world, server, command=command)
    wait_until(lambda: not read_status(root).running, 60)
    assert messages(server) == ["api: an approval is needed", "api: a question awaits an answer"]
    assert [json.loads(line)["kind"] for line in told.read_text().splitlines()] == ["approval", "question"]


@pytest.mark.parametrize(
    ("start", "end", "held", "free"),
    [
        ("22:00", "7:00", ["22:00", "00:00", "06:59"], ["07:00", "21:59"]),
        ("1 PM", "14:30", ["13:00", "14:29"], ["12:59", "14:30"]),
        ("12am", "6.15", ["00:00", "06:14"], ["06:15", "23:59"]),
        ("20", "24:00", ["20:00", "23:59"], ["00:00"]),
    ],
)
def test_quiet_hours_by_the_clock(start, end, held, free):
    hours = QuietHours.model_validate({"from": start, "to": end, "except": ["failure"]})
    for clock in held + free:
        now = datetime.fromisoformat(f"2030-03-01T{clock}").timestamp()
        assert quiet.holds(hours, "question", now) == (clock in held)
        assert not quiet.holds(hours, "dead", now)


def test_a_held_notice_goes_out_when_the_clock_ends_the_quiet_hours(world, server):
    root, clock = world.repo("api"), world.folder / "clock"
    configure(world, server, quiet_hours={"from": "22:00", "to": "07:00"})
    write_case(root, "q1")
    script = (
        "import datetime, pathlib\n"
        "from overseer.daemon import delivering, loop\n"
        "from overseer.notify import quiet\n"
        f"now = lambda: datetime.datetime.fromisoformat(open({str(clock)!r}).read()).timestamp()\n"
        "quiet.holds = lambda hours, kind, _, real=quiet.holds: real(hours, kind, now())\n"
        "delivering.MINUTE = 0.2\n"
        "loop.serve(pathlib.Path.cwd(), True)"
    )
    clock.write_text("2030-03-01T06:59")
    with subprocess.Popen([sys.executable, "-c", script], cwd=root) as eyes:
        try:
            wait_until(lambda: [each.state for each in outbox.load(root).entries.values()] == ["held"])
            assert not server.tries
            write(world.folder / "later", "2030-03-01T07:00").replace(clock)
            assert wait_until(lambda: messages(server)) == ["api: a question awaits an answer"]
        finally:
            eyes.kill()


def test_the_delay_doubles_up_to_ten_minutes():
    assert [RETRIES.after(failures) for failures in (1, 2, 3, 9, 10, 10_000)] == [2, 4, 8, 512, 600, 600]


NTFY = {"url": "http://127.0.0.1:1", "topic": "lab"}


@pytest.mark.parametrize("setting", [{"ntfy": NTFY}, {"urls_env": "A"}, {"env_file": "a"}, {"detail": "full"}])
def test_a_repository_cannot_aim_or_widen_notices(world, setting):
    with pytest.raises(OverseerError, match=rf"notify\.{next(iter(setting))} cannot be set by a repository"):
        load_settings(world.repo("api", {"notify": setting}))


@pytest.mark.parametrize(
    ("setting", "error"),
    [
        ({"ntfy": NTFY | {"reply_topic": "lab"}}, "must differ"),
        ({"ntfy": NTFY | {"topic": "a/b"}}, "notify.ntfy.topic is not valid"),
        ({"ntfy": NTFY | {"url": "ntfy.example.test"}}, "notify.ntfy.url is not valid"),
        ({"ntfy": NTFY | {"tokn_env": "A"}}, "Did you mean 'token_env'"),
        ({"quiet_hours": {"from": "25:00", "to": "7:00"}}, "such as 22:00"),
        ({"quiet_hours": {"from": "7", "to": "07:00"}}, "must differ"),
        ({"quiet_hours": {"from": "7", "until": "8"}}, "unknown key 'until'"),
    ],
)
def test_a_bad_setting_names_its_cause(world, setting, error):
    world.settings(world.home, {"notify": setting})
    with pytest.raises(OverseerError, match=error):
        load_settings(world.home)


def test_notify_test_reports_each_channel_and_no_secret(world, server):
    root = world.repo("api")
    configure(world, server, urls_env="URLS", command=["false"], quiet_hours=around_now())
    env = {"URLS": f"{server.url.replace('http', 'json')}/chat nonsense://hunter2"}
    assert world.json("notify", "test", "--dry-run", cwd=root, env=env)["status"] == "dry_run"
    assert not server.tries
    report = world.json("notify", "test", cwd=root, env=env, code=1)
    assert {each["channel"]: each["status"] for each in report["channels"]} == {
        "tmux": "sent",
        "osc9": "sent",
        "command": "failed",
        "ntfy": "sent",
        "Apprise 1 (JSON)": "sent",
        "Apprise": "failed",
    }
    assert "hunter2" not in json.dumps(report)
    assert messages(server) == messages(server, "/chat") == ["api: a test of the notices"]


def test_requests_to_ntfy_do_not_overlap_and_one_that_hangs_holds_up_no_other(world, monkeypatch):
    seen, last_came = [], threading.Event()

    def answer(request):
        title = request.json["title"]
        seen.append(title)
        if title == "last":
            last_came.set()
        last_came.wait(60 if title == "hangs" else 0.1)
        seen.append(title)
        return Response({})

    async def send(*titles):
        await asyncio.gather(*(channel.send(Message(title, "")) for title in titles))

    with serve(answer) as url:
        world.settings(world.home, {"notify": {"ntfy": {"url": url, "topic": "lab"}}})
        [channel] = channels.configured(load_settings(world.home))
        monkeypatch.setattr(ntfy, "_TURN_SECONDS", 60)
        asyncio.run(send("a", "b", "c"))
        assert seen[::2] == seen[1::2] and sorted(seen[::2]) == ["a", "b", "c"]
        monkeypatch.setattr(ntfy, "_TURN_SECONDS", 0.1)
        asyncio.run(send("hangs", "last"))
        assert "last" in seen[6:8]


@pytest.mark.parametrize(
    ("response", "failure"),
    [
        (Response(b"<html>Log in</html>", headers={"Content-Type": "text/html"}), "a web page"),
        (Response(status=302, headers={"Location": "/elsewhere"}), "HTTP 302"),
        (Response(status=429), "rate limit"),
        (None, "cannot be reached"),
    ],
)
def test_an_answer_that_is_not_ntfys_is_no_delivery(world, response, failure):
    with serve(lambda request: response) as url:
        world.settings(world.home, {"notify": {"ntfy": {"url": url + "/", "topic": "lab"}}})
        assert failure in world.run("notify", "test", cwd=world.folder, code=1).stdout


def test_without_the_extra_apprise_says_how_to_install_it(world, monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    monkeypatch.setenv("URLS", "json://127.0.0.1:1")
    world.settings(world.home, {"notify": {"urls_env": "URLS"}})
    [channel] = channels.configured(load_settings(world.home))
    assert "lab-overseer[notify]" in str(channel.error)


@pytest.mark.parametrize(
    ("tokens", "status", "words"),
    [
        ({}, "warning", "no token: whoever knows or guesses its name can read your notices. So notices have no"),
        ({"token_env": "A", "reply_token_env": "A"}, "warning", "every button holds a copy"),
        ({"token_env": "UNSET"}, "error", "UNSET is not set"),
        ({"token_env": "A", "reply_token_env": "B"}, "ok", "Whoever can read the topic can answer"),
    ],
)
def test_doctor_says_who_can_answer(world, tokens, status, words):
    world.settings(world.home, {"notify": {"ntfy": NTFY | {"reply_topic": "replies"} | tokens}})
    root = world.repo("api", {"profiles": {"overseer-default": {"harness": "clerk"}}})
    report = world.json("doctor", cwd=root, env={"A": "tk_a", "B": "tk_b"}, code=None)
    [finding] = [each for each in report["findings"] if each["check"] == "notify"]
    assert finding["status"] == status and words in finding["message"]


def test_eyes_with_none_of_this_configured_import_none_of_it(world):
    root = world.repo("api", {"eyes": {"grace": 2}})
    write_case(root, "q1")
    script = (
        "import os, pathlib, signal, sys\n"
        "from overseer.daemon import loop, notifying\n"
        "send = notifying._send\n"
        "notifying._send = lambda *args: (send(*args), os.kill(os.getpid(), signal.SIGTERM))\n"
        "loop.serve(pathlib.Path.cwd(), True)\n"
        "print(*sys.modules)"
    )
    loaded = world.call(sys.executable, "-c", script, cwd=root).split()
    optional = (
        "overseer.notify.channels",
        "overseer.notify.outbox",
        "overseer.daemon.delivering",
        "apprise",
        "httpx2",
        "overseer.daemon.restarting",
        "overseer.daemon.awake",
    )
    assert "overseer.daemon.lookout" in loaded and not [name for name in loaded if name.startswith(optional)]
