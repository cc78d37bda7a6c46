"""One process for a lab and its projects."""

import pytest

from lab import runs
from lab.agents.lab_reports import add_report
from lab.roots import eyes_pid_file
from observe.ledger import records
from observe.status.eyes import read_status
from tests.support.agents import heard, in_terminal, kill_agent, scripted, set_mode, state
from tests.support.eyes import QUICK, await_wake, kill_eyes, let_the_eyes_look, named, watched_project
from tests.support.trackers import write_task
from tests.support.world import wait_until, write


@pytest.mark.slow
def test_a_labs_eyes_take_over_and_a_quiet_lab_costs_one_turn_each(world):
    api, off = watched_project(world), world.repo("off", {"eyes": {"enabled": False}})
    own = world.json("start", cwd=api)["eyes"]["pid"]
    lab = world.lab("api", "web", "off", settings=scripted(eyes=QUICK))
    report = world.json("start", "--scope", "lab", cwd=lab)
    pid = report["eyes"]["pid"]
    assert [project["eyes"]["pid"] for project in report["projects"]] == [pid, pid, None]
    assert [each.pid for each in world.processes() if "overseer.daemon" in each.cmdline()] == [pid] != [own]
    assert not eyes_pid_file(off).exists()
    let_the_eyes_look(lab)
    assert len(heard(world)) == 4

    kill_eyes(lab)
    pid = world.json("eyes", "start", cwd=api)["pid"]
    assert (read_status(lab).pid, read_status(api).home) == (pid, lab)
    world.run("stop", "--all", "--yes", cwd=api)
    assert read_status(lab).pid == pid
    world.run("stop", "--all", "--yes", cwd=lab)
    assert not any(eyes_pid_file(root).exists() or records.live_server(root) for root in (lab, api))


@pytest.mark.slow
def test_the_labs_agent_is_not_woken_for_projects_that_start_with_it(world):
    lab = world.lab("api", "slow", settings=scripted(eyes=QUICK))
    world.run("eyes", "start", cwd=lab)
    set_mode(world, "slow", "dialog")
    with world.spawn("start", "--scope", "lab", cwd=lab) as start:
        wait_until(lambda: heard(world, "lab"))
        let_the_eyes_look(lab)
        set_mode(world, "slow", "")
        assert start.wait() == 0
    let_the_eyes_look(lab)
    assert (len(heard(world, "lab")), read_status(lab).pending) == (1, 0)


def test_a_death_wakes_the_foreground_agent_once_and_its_own_reconcile_does_not(world):
    lab = world.lab("api", settings=scripted(eyes={"interval": 3000, "settle": 0.05}))
    in_terminal(world, "start", cwd=lab)
    wait_until(lambda: heard(world, "lab"))
    as_agent = {"OVERSEER_RUN": str(runs.latest(lab).folder)}

    def in_a_turn(*command, first=lambda: None):
        wait_until(lambda: (now := state(lab)).agent == "idle" and not now.waiting)
        set_mode(world, "lab", "busy")
        world.run("send", ".", "Go on", cwd=lab)
        first()
        world.run(*command, cwd=lab, env=as_agent)
        set_mode(world, "lab", "")

    in_a_turn("start", "--reconcile")
    kill_agent(api := world.folder / "api")
    assert '"api: dead"' in await_wake(world, 1, "lab")
    in_a_turn("start", "--reconcile")
    in_a_turn("task", "create", "Its own", "--status", "draft")
    write_task(lab, "t1")
    assert list(named(await_wake(world, 2, "lab"))) == ["task:t1", "queue"]

    def report_and_die():
        add_report(api, "success", "Shipped")
        kill_agent(api)

    in_a_turn("start", "--reconcile", first=report_and_die)
    assert "api: alive. Its last report: Shipped" in await_wake(world, 3, "lab")
    kill_agent(api)
    await_wake(world, 4, "lab")
    in_a_turn("start", "--reconcile")
    write_task(lab, "t2")
    assert list(named(await_wake(world, 5, "lab"))) == ["task:t2", "queue"]


def test_the_eyes_follow_the_topology_and_keep_the_last_good_one(world):
    web = watched_project(world, "web")
    lab = world.lab("api", settings=scripted(eyes=QUICK))
    pid = world.json("start", "--scope", "lab", cwd=lab)["eyes"]["pid"]
    world.run("start", cwd=web)
    world.lab("api", "web")
    wait_until(lambda: read_status(web).pid == pid)
    assert list(named(await_wake(world, 1, "lab"))) == ["session:web"]

    write(lab / ".ace/lab/config.yml", "topology: [")
    assert list(named(await_wake(world, 2, "lab"))) == ["source-health:sessions"]
    write_task(web, "t1")
    assert list(named(await_wake(world, 1, "web"))) == ["task:t1", "queue"]


def test_a_project_whose_ledger_cannot_be_used_fails_alone(world):
    lab = world.lab("api", "web", settings=scripted(eyes=QUICK))
    (records.make_eyes_dir(world.folder / "web") / "ledger.db").mkdir()
    report = world.json("start", "--reconcile", cwd=lab, code=1)
    assert (report["status"], [each["eyes"]["running"] for each in report["projects"]]) == ("partial", [True, False])
    assert "ledger.db" in report["projects"][1]["message"]
    write_task(world.folder / "api", "t1")
    assert list(named(await_wake(world, 1))) == ["task:t1", "queue"]
