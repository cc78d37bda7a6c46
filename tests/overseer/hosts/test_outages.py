"""A link that is down makes its projects unknown, and loses and doubles nothing."""

import json
import signal
from contextlib import suppress

import psutil
import pytest

from lab.roots import make_state_dir
from lab.system.files import locked
from lab.tasks import load_tasks
from overseer.link.connection import back_off
from tests.support import autopilot as auto
from tests.support.hosts import lab_with, plug_in, servers, unplug
from tests.support.trackers import write_case, write_task
from tests.support.world import wait_until, write


@pytest.mark.slow
def test_while_the_link_is_down_the_host_works_on_and_its_projects_are_unknown(world, box):
    api, docs, web = auto.project(box, "t1"), box.repo("docs"), world.repo("web")
    write_task(web, "t7")
    auto.script(box, "worker-t1-1", "await go; usual")
    lab = lab_with(world, {"box": [api, docs]}, ["web"])
    world.run("run", "api/t1", cwd=lab)
    before = {row["key"]: row["revision"] for row in world.json("observe", cwd=lab)["rows"]}

    unplug(box, lab)
    status = world.json("status", cwd=lab)
    assert [(each["agent"]["state"], each["work"]) for each in status["projects"][1:]] == [("unknown", None)] * 2
    assert [(need["kind"], need["subject"]) for need in status["needs"]] == [("host_down", "box")]
    assert "No route to host" in status["needs"][0]["summary"]
    rows = {row["key"]: row for row in world.json("observe", cwd=lab)["rows"]}
    assert (rows["session:api"]["facts"]["status"], rows["session:api"]["revision"]) == (
        "unknown",
        before["session:api"],
    )
    assert rows.keys() - before.keys() == {"host:box"}
    listed = world.json("task", "list", cwd=lab, code=1)
    assert ([each["id"] for each in listed["tasks"]], len(listed["problems"])) == (["t7"], 1)
    assert world.json("cost", cwd=lab, code=1)["unread"] == ["api", "docs"]
    assert world.json("task", "show", "t7", cwd=lab)["project"] == "web"
    assert "can't tell which" in world.run("task", "show", "7", cwd=lab, code=1).stderr
    assert "the link to box is down" in world.json("why", "api/t1", cwd=lab, code=1)["message"]
    assert world.json("prune", "--yes", cwd=lab, code=1)["status"] == "partial"

    write(box.folder / "go", "")
    assert auto.await_end(api, "t1") == ["done"]
    plug_in(box)
    assert world.json("why", "api/t1", cwd=lab)["phase"] == "done"
    assert world.json("status", cwd=lab)["needs"] == []


@pytest.mark.slow
def test_a_frozen_host_holds_up_no_read_of_the_lab(world, box):
    api = box.repo("api")
    write_case(api, "q1")
    lab = lab_with(world, {"box": [api]})
    assert len(world.json("status", cwd=lab)["needs"]) == 1
    servers(box)[0].send_signal(signal.SIGSTOP)
    assert world.json("status", cwd=lab)["needs"][0]["kind"] in ("question", "host_down")
    listed = world.json("hitl", "list", cwd=lab, code=None)
    assert listed["count"] == 1 or "box" in listed["problems"][0]


@pytest.mark.parametrize("comes_back", ["at once", "later"])
@pytest.mark.slow
def test_a_command_whose_reply_was_cut_off_is_done_once(world, box, comes_back):
    api = box.repo("api")
    lab = lab_with(world, {"box": [api]})
    create = ("task", "create", "Greet", "--project", "api", "--text-file", "-", "--format", "json")
    with locked(make_state_dir(api) / "tasks.lock"):  # It keeps the command waiting on the host.
        with write(lab / "text", "Say hello.").open() as text:
            command = world.spawn(*create, cwd=lab, stdin=text)
        wait_until(lambda: any("tasks.lock" in file.path for each in box.processes() for file in open_files(each)))
        if comes_back == "later":
            unplug(box, lab)
        else:
            servers(box)[0].kill()
    wait_until(lambda: load_tasks(api).by_id)
    printed = command.communicate()[0]
    if comes_back == "later":
        assert "may or may not have run" in printed
        plug_in(box)
        printed = world.run(*create, cwd=lab, input="Say hello.").stdout
    assert list(load_tasks(api).by_id) == [json.loads(printed)["id"]]

    world.run(*create, cwd=lab, input="Say goodbye.")
    assert len(load_tasks(api).by_id) == 2
    wait_until(lambda: not list(box.home.glob("**/hosts/requests/*")))


def open_files(process):
    with suppress(psutil.Error):
        return process.open_files()
    return []


def test_attempts_back_off_to_a_minute():
    assert [back_off(failures) for failures in (0, 1, 2, 3, 7, 10_000)] == [0, 1, 2, 4, 60, 60]
