"""From the lab, a project on a host takes the same commands as a local one."""

import json
import os
import shlex

import pytest

from lab import runs
from tests.support import autopilot as auto
from tests.support.agents import await_screen, heard, in_terminal, scripted
from tests.support.hosts import lab_with, servers
from tests.support.trackers import write_case, write_task
from tests.support.usage import append, call
from tests.support.work import as_seat
from tests.support.world import wait_until, write

ODD = "a 'b' \"c\" $HOME `id`; é\n* ~"


@pytest.mark.slow
def test_a_task_is_run_asked_about_approved_and_costed_beside_a_local_one(world, box):
    api, web = auto.project(box, approval="captain"), auto.project(world, "t9", name="web")
    lab = world.lab("web")
    added = world.json("projects", "add", f"box:{api}", cwd=lab)["projects"]
    assert added == [{"id": "api", "root": str(api), "changed": True, "host": "box"}]
    assert not world.json("projects", "add", "box:../api", cwd=lab)["projects"][0]["changed"]

    write(lab / "text.md", ODD)
    task = world.json("task", "create", "Greet", "--project", "api", "--text-file", "text.md", cwd=lab)["id"]
    shown = world.json("task", "show", task, cwd=lab)
    assert shown["project"] == "api" and ODD in shown["text"]
    listed = world.json("task", "list", cwd=lab)["tasks"]
    assert [(each["project"], each["id"]) for each in listed] == [("web", "t9"), ("api", task)]

    run = world.json("run", f"api/{task}", "t9", cwd=lab)
    assert (run["status"], [each["project"] for each in run["tasks"]]) == ("running", ["web", "api"])
    case = auto.approval(api, task)
    (need,) = world.json("status", cwd=lab)["needs"]
    assert (need["project"], need["root"], need["cwd"]) == ("api", str(api), str(lab))
    assert need["command"].endswith((f" api/{case.id}", f" api/{task}"))
    assert world.json("why", task, cwd=lab)["waits_for"] == "captain"
    assert [each["id"] for each in world.json("hitl", "list", cwd=lab)["cases"]] == [case.id]
    assert f"+worker-{task}-1" in world.run("diff", task, cwd=lab).stdout
    assert f"+worker-{task}-1" in world.run("digest", "--format", "html", cwd=lab).stdout
    (waiting,) = world.json("digest", cwd=lab)["needs"]
    world.run(*shlex.split(waiting["command"])[1:], cwd=lab)
    assert auto.await_end(api, task) + auto.await_end(web, "t9") == ["done", "done"]

    append(runs.latest(api, auto.seats(api, task)[0]), call(usd=1.5))
    costs = world.json("cost", cwd=lab)
    assert [(each["key"], each["usd"]) for each in costs["groups"]] == [(f"api/{task}", 1.5)]


@pytest.mark.slow
def test_overseers_are_started_messaged_and_stopped_and_callers_stay_who_they_are(world, box):
    api = box.repo("api", scripted())
    write_task(api, "t1")
    write_case(api, "q1")
    lab = lab_with(world, {"box": [api, box.folder / "gone"]}, settings=scripted())
    started = world.json("start", "--scope", "lab", cwd=lab, code=1)
    assert [(each["id"], each["status"], each["host"]) for each in started["projects"]] == [
        ("api", "started", "box"),
        ("gone", "blocked", "box"),
    ]
    assert (box.panes("#{session_name}"), world.panes("#{session_name}")) == (["api"], ["overseer"])
    assert [(each["project"], each["kind"]) for each in world.json("status", cwd=lab)["needs"]] == [
        ("api", "question"),
        ("gone", "invalid"),
    ]
    assert world.json("status", "api", cwd=lab)["projects"][0]["agent"]["state"] == "idle"
    assert [each["state"] for each in world.json("projects", cwd=lab)["projects"]] == ["idle", None]
    rows = {row["key"]: row["facts"] for row in world.json("observe", cwd=lab)["rows"]}
    assert rows["session:api"]["status"] == "alive"

    agent = as_seat(lab, "overseer")
    world.run("send", "api", ODD, cwd=lab, env=agent)
    world.run("send", "api", "-", cwd=lab, input="Hello")
    assert [text.rpartition("\n\n")[0] for text in heard(box)[1:]] == [
        f"Message from the overseer agent of lab:\n\n{ODD}",
        "Message from the Captain:\n\nHello",
    ]
    for words in (["hitl", "answer", "q1", "A"], ["task", "approve", "t1"], ["retry", "--task", "t1"]):
        assert "only the Captain" in world.run("hosts", "run", "api", *words, cwd=lab, env=agent, code=1).stderr
    assert "only the Captain" in box.run("hosts", "serve", cwd=api, env=as_seat(api, "overseer"), code=1).stderr
    assert "OVERSEER_CARRIED" not in box.tmux("show-environment", "-g")

    stopped = world.json("stop", "--all", cwd=lab)
    assert {each["name"] for each in stopped["agents"] if each["status"] == "stopped"} == {"lab", "api"}
    wait_until(lambda: not servers(box) and not box.panes())


def test_a_secret_that_is_typed_at_the_lab_reaches_its_command_and_no_file(world, box):
    api = box.repo("api")
    lab = lab_with(world, {"box": [api]})
    check = ["sh", "-c", 'printf %s "$TOKEN" | rev >reversed']
    case = json.loads(
        box.run(
            "hitl", "ask", "Token?", "--secret", "TOKEN", "--no-wait", "--format=json", "--", *check, cwd=api
        ).stdout
    )
    terminal = in_terminal(world, "hitl", "answer", f"api/{case['id']}", cwd=lab)
    await_screen(terminal, "TOKEN (not shown):")
    tty = terminal("display", "-p", "#{pane_tty}")
    wait_until(lambda: " -echo " in world.call("stty", "-a", "-F", tty))
    terminal("send-keys", "hunter2-very-secret", "Enter")
    assert "hunter2" not in await_screen(terminal, "exit 0")
    wait_until(lambda: (api / "reversed").exists() and (api / "reversed").read_text() == "terces-yrev-2retnuh")
    for folder in (world.folder, box.folder):
        files = [path for path in folder.rglob("*") if path.is_file() and not os.path.islink(path)]
        assert not [path for path in files if b"hunter2" in path.read_bytes()]


def test_a_name_that_fits_on_two_machines_is_refused(world, box):
    api, web = box.repo("api"), world.repo("web")
    for root in (api, web):
        write_task(root, "t1")
        write_case(root, f"q-{root.name}")
    lab = lab_with(world, {"box": [api]}, ["web"])
    assert "fits 2 tasks: web/t1, api/t1" in world.run("task", "show", "t1", cwd=lab, code=1).stderr
    assert "fits 2 cases: web/q-web, api/q-api" in world.run("hitl", "show", "q-", cwd=lab, code=1).stderr
    assert "no task has 'zz'" in world.run("task", "show", "zz", cwd=lab, code=1).stderr


@pytest.mark.slow
def test_the_labs_slots_and_pause_cover_its_hosts(world, box):
    api, web = box.repo("api", scripted()), world.repo("web", scripted())
    for root in (api, web):
        write_task(root, "t1")
        write_task(root, "t2")
    lab = lab_with(world, {"box": [api]}, ["web"], settings={"work": {"max_active": 1}, "eyes": {"enabled": False}})
    world.run("start", "--reconcile", cwd=lab)
    names = ["api/t1", "web/t1", "api/t2", "web/t2"]
    racing = [world.spawn("work-on", "--task", name, cwd=lab) for name in names]
    said = ["".join(each.communicate()) for each in racing]
    assert sorted(each.returncode for each in racing) == [0, 1, 1, 1], said
    assert sum("the lab has no free slot" in text for text in said) == 3

    world.run("cancel", "--task", names[[each.returncode for each in racing].index(0)], cwd=lab)
    world.run("pause", cwd=lab)
    write_task(api, "t3")
    assert "the lab is paused" in "".join(world.spawn("work-on", "--task", "api/t3", cwd=lab).communicate())
    world.run("resume", cwd=lab)
    world.run("work-on", "--task", "api/t3", cwd=lab)
