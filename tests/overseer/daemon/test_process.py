"""The eyes' process when it is frozen, started over a backlog, not waited for, or has its folders deleted."""

import os
import shutil
import signal
import time

import pytest

from lab.roots import state_dir
from lab.system.files import write_record
from observe.ledger import records
from observe.ledger.pending import pending_rows
from observe.status.eyes import read_status
from overseer.eyes import first_look
from tests.support.agents import scripted
from tests.support.desk import Desk
from tests.support.eyes import QUICK, await_wake, let_the_eyes_look, named, wakes, watched_project
from tests.support.trackers import write_task
from tests.support.world import wait_until


def test_stopped_eyes_are_shown_by_status_and_doctor_and_replaced_by_start(world):
    root = watched_project(world)
    frozen = world.json("start", cwd=root)["eyes"]["pid"]
    process = records.live_server(root).process
    os.kill(frozen, signal.SIGSTOP)
    wait_until(lambda: not read_status(root).running)
    write_task(root, "t1")
    assert any("frozen" in need["summary"] for need in world.json("status", cwd=root, code=None)["needs"])
    assert "frozen" in world.run("doctor", cwd=root, code=None).stdout

    assert world.json("start", cwd=root)["eyes"]["pid"] not in (frozen, None)
    assert not process.alive()
    assert "task:t1" in named(await_wake(world, 1))


def test_eyes_whose_heartbeat_is_old_count_as_frozen_unless_it_is_anothers(world):
    root = watched_project(world)
    world.run("start", cwd=root)
    server = records.live_server(root)
    assert not records.is_frozen(server)
    elsewhere = records.Server(server.process, world.repo("web"), server.build, False)
    records.make_eyes_dir(elsewhere.home)
    for pid, frozen in ((server.process.pid, True), (1, False)):
        records.heartbeat_file(elsewhere.home).write_text(str(pid))
        os.utime(records.heartbeat_file(elsewhere.home), (0, time.time() - 60))
        assert records.is_frozen(elsewhere) == frozen


def test_a_first_arming_over_a_backlog_makes_one_wake(world):
    root = watched_project(world)
    for number in range(1000):
        write_task(root, f"t{number}")
    world.run("start", cwd=root)
    wake = await_wake(world, 1)
    assert (len(named(wake)), "And 980 more tasks" in wake) == (20, True)
    let_the_eyes_look(root)
    assert len(wakes(world)) == 1
    world.run("ack", "--wake", wake.splitlines()[-1], cwd=root)
    assert not pending_rows(root)


def test_what_changed_between_a_start_and_the_first_look_is_news(world):
    root = watched_project(world)
    before = write_task(root, "before", status="done")
    began = before.stat().st_ctime + 0.05
    wait_until(lambda: write_task(root, "after", status="done").stat().st_ctime > began)
    records.make_eyes_dir(root)
    write_record(records.first_look_file(root), {"news_from": began})
    desk = Desk(root).launch()
    world.run("eyes", "start", cwd=root)
    assert sorted(named(wait_until(desk.take))) == ["queue", "task:after"]
    wait_until(lambda: not records.first_look_file(root).exists())


def test_a_labs_settings_that_were_saved_just_before_a_start_are_no_news(world):
    lab = world.lab("api", settings=scripted(eyes=QUICK))
    saved_at = max(path.stat().st_ctime for path in (lab / ".ace/overseer", lab / ".ace/overseer/config.yml"))
    records.make_eyes_dir(lab)
    for began, news in ((saved_at + 0.005, set()), (saved_at - 0.005, {"queue"})):
        write_record(records.first_look_file(lab), {"news_from": began})
        assert first_look.news(lab, []) == news


@pytest.mark.parametrize("deleted", ["api/.ace-local", "api"])
@pytest.mark.slow
def test_a_project_that_is_being_deleted_gets_no_new_state(world, deleted):
    lab = world.lab("api", "web", settings=scripted(eyes=QUICK))
    api = world.folder / "api"
    world.settings(api, {"eyes": QUICK})
    world.run("start", "--scope", "lab", cwd=lab)
    wait_until(lambda: read_status(api).observations)
    world.run("stop", cwd=api)
    for folder, folders, files in os.walk(state_dir(api), topdown=False):  # As a slow `rm -r` would.
        for name in files:
            os.unlink(os.path.join(folder, name))
        time.sleep(0.15 * bool(files or folders))
        os.rmdir(folder)
    shutil.rmtree(world.folder / deleted)
    write_task(world.folder / "web", "t1")
    await_wake(world, 1, "web")
    let_the_eyes_look(lab, 30)
    assert not (api / ".ace-local").exists()
