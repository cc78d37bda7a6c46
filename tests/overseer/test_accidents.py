"""State that is damaged or deleted, and an installation that moves, while agents run or after a power cut."""

import os
import shlex
import shutil
import sys
from pathlib import Path

import psutil
import pytest

from lab import jobs, membership, repair, runs
from lab.roots import make_state_dir, state_dir
from lab.state.schema import store_file
from lab.system import installation
from lab.system.files import write_record
from lab.tasks import load_tasks
from lab.work import all_work
from tests.support import autopilot
from tests.support.agents import await_agent, await_screen, in_terminal, launches, scripted
from tests.support.plans import await_plan, by_key, plan_file, task
from tests.support.store import lose_store, make_store_newer
from tests.support.work import current, project
from tests.support.world import wait_until, write

DAMAGE = {"empty": b"", "zeros": b"\0" * 300, "cut short": b'{"version": 1, "ro', "no object": b"[]"}


def agents_alive(world):
    return [each for each in world.processes() if any(word.endswith("agent.py") for word in each.cmdline())]


def working_lab(world, **sections):
    """A started lab in which `api` has a worker at work."""
    api = project(world, "t1", "t2", sections=sections)
    world.repo("web", scripted(**sections))
    lab = world.lab("api", "web", settings=scripted(**sections))
    world.run("start", "--reconcile", cwd=lab)
    world.run("work-on", "--task", "t1", cwd=api)
    return lab, api


def needs(world, folder):
    return {need["kind"]: need["summary"] for need in world.json("status", cwd=folder)["needs"]}


def test_stop_all_ends_every_agent_whatever_is_wrong_with_the_records(world):
    lab = world.lab("empty", "newer", "gone", "unlisted", "healthy", settings=scripted())
    world.run("start", "--scope", "lab", cwd=lab)
    record = {name: runs.latest(world.folder / name).folder / "run.json" for name in ("empty", "newer")}
    write(record["empty"], "")
    write_record(record["newer"], {}, version=99)
    shutil.rmtree(world.folder / "gone")
    write(state_dir(world.folder / "unlisted") / "lab.json", "")
    write(state_dir(lab) / "members.json", "")
    report = world.json("stop", "--all", "--yes", cwd=lab)
    assert [each["status"] for each in report["agents"]] == ["stopped"] * 6
    assert (agents_alive(world), world.panes()) == ([], [])
    assert not (world.folder / "gone").exists()
    assert record["newer"].read_text() == '{"version": 99}\n'


def test_agents_that_outlive_the_store_and_its_backup_are_shown_and_stopped(world):
    lab, api = working_lab(world)
    worker = current(api, "t1").id
    lose_store(api)
    world.git(api, "clean", "-xdffq")
    for folder in (lab, api):
        status = world.json("status", cwd=folder)
        assert status["projects"][0]["agent"]["state"] == "unknown"
        (need,) = status["needs"]
        assert f"these agents run: overseer, {worker}." in need["summary"]
        assert (need["command"], need["cwd"]) == ("overseer stop --all", str(api))
    assert f"The agent {worker} runs" in str(world.json("doctor", cwd=lab))
    stopped = world.json("stop", "--all", "--yes", cwd=api)["agents"]
    assert [(each["name"], each["status"]) for each in stopped] == [(f"api/{worker}", "stopped"), ("api", "stopped")]
    assert [Path(each.cwd()).name for each in agents_alive(world)] == ["web"]
    assert world.panes() == ["web overseer-web"]
    assert needs(world, lab) == {}


def test_an_agent_in_a_terminal_and_the_eyes_are_found_without_their_records(world):
    lab = world.lab(settings=scripted(eyes={}))
    in_terminal(world, "start", cwd=lab)
    await_agent(lab, "idle")
    (state_dir(lab).parent).rename(world.folder / "deleted")
    assert "unrecorded" in needs(world, lab)
    await_screen(in_terminal(world, "start", cwd=lab), "its record was deleted")
    world.run("start", "--scope", "lab", cwd=lab, code=1)
    world.run("stop", "--all", "--yes", cwd=lab)
    assert (len(launches(world)), agents_alive(world)) == (1, [])
    assert not [each for each in world.processes() if "overseer.daemon" in each.cmdline()]


def test_a_live_agent_with_a_damaged_record_is_neither_doubled_nor_lost(world):
    lab, api = working_lab(world)
    before = [runs.latest(api, seat) for seat in runs.seats(api)]
    for run in before:
        write(run.folder / "run.json", "")
    assert world.json("work-on", "--task", "t1", cwd=api)["status"] == "reused"
    done = world.run("start", "--reconcile", cwd=lab)
    assert done.stderr.count("has been rebuilt") == 2
    after = [runs.latest(api, seat) for seat in runs.seats(api)]
    assert [(run.process, run.pane, run.foreground) for run in after] == [
        (run.process, run.pane, False) for run in before
    ]
    assert len(launches(world)) == 3
    assert world.json("send", "api", "Hello", cwd=lab)["status"] == "confirmed"


@pytest.mark.slow
def test_after_a_power_cut_that_empties_every_file_one_start_brings_the_lab_back(world):
    lab, api = working_lab(world, eyes={})
    worktree = all_work(api)[0].worktree
    unsaved = write(worktree / "unsaved.txt", "An hour's work.\n")
    world.end()
    shims = list(world.home.rglob("bin/*/overseer"))
    for path in [*shims, *(path for root in (lab, api) for path in state_dir(root).rglob("*") if path.is_file())]:
        path.write_bytes(b"")

    assert "this record is damaged" in str(world.json("doctor", cwd=lab, code=1))
    done = world.run("start", "--reconcile", cwd=lab)
    kept = state_dir(api) / "damaged/store.db"
    assert "has been rebuilt" in done.stderr and kept.exists()
    assert world.call(shims[0], "--version")
    assert membership.lab_of(api) == lab and ".ace-local" not in world.git(api, "status", "--porcelain")
    assert [each for each in world.json("doctor", cwd=lab)["findings"] if str(kept) in each["message"]]
    assert str(kept) in str(world.json("status", cwd=lab)["needs"])
    assert current(api, "t1").id == "worker-t1-1"
    assert unsaved.read_text() == "An hour's work.\n"
    assert world.json("work-on", "--task", "t2", cwd=api)["status"] == "started"


def test_a_store_that_cannot_be_read_holds_up_no_other_project(world):
    lab, api = working_lab(world)
    world.settings(lab, scripted(work={"max_active": 5}))
    make_store_newer(world.folder / "web")

    assert world.json("work-on", "--task", "t2", cwd=api)["status"] == "started"
    assert [each["task"] for each in world.json("status", cwd=lab)["projects"][0]["work"]] == ["t1", "t2"]
    findings = world.json("doctor", cwd=lab, code=1)["findings"]
    assert {each["subject"] for each in findings if each["status"] == "error"} == {"web"}


@pytest.mark.parametrize("content", DAMAGE.values(), ids=DAMAGE)
def test_repair_rebuilds_what_it_can_and_keeps_the_rest(world, content):
    lab, api = world.lab("api"), world.folder / "api"
    state = make_state_dir(api)
    rebuilt = [state / "root.json", state / "lab.json", state / "runs/overseer/000001-a/run.json"]
    for path in [
        *rebuilt,
        state / "records/t1.json",
        make_state_dir(lab) / "members.json",
    ]:
        write(path, content)
    newer = write(state / "records/t2.json", '{"version": 99}')
    assert (len(list(repair.repair(api, lab))), len(list(repair.repair(lab)))) == (3, 1)
    assert repair.damaged_records(api) == repair.damaged_records(lab) == []
    assert [(path.name, path.read_bytes()) for path in repair.set_aside_records(api)] == [("records-t1.json", content)]
    assert (membership.lab_of(api), membership.members(lab)) == (lab, {api: "api"})
    assert runs.latest(api).process.alive() is False
    assert newer.exists()


@pytest.mark.parametrize("name", ["job.json", "result.json"])
def test_a_job_with_a_damaged_record_is_lost_and_so_never_taken_for_unstarted(world, name):
    job = jobs.wait(jobs.start(world.folder, "t1", "step", [["true"]], world.folder, 60))
    write(job.folder / name, "")
    assert jobs.latest(world.folder, "t1", "step").status == "lost"


def test_running_agents_get_a_working_overseer_after_a_reinstall_elsewhere(world):
    root = world.repo("api", scripted(start={"scope": "project"}))
    old = world.folder / "old-installation"
    old.symlink_to(sys.prefix)
    world.call(old / "bin/python", "-m", "overseer", "start", cwd=root)
    path = psutil.Process(runs.latest(root).process.pid).environ()["PATH"]
    shim = Path(path.split(os.pathsep)[0], "overseer")
    world.run("start", cwd=root)
    assert str(old) in shim.read_text()  # Two installations that both work leave each other alone.

    old.unlink()
    assert str(shim) in str(world.json("doctor", cwd=root, code=1))
    assert world.json("start", cwd=root)["status"] == "reused"
    assert world.call("sh", "-c", "overseer --version", env={"PATH": path})

    run = runs.latest(root)
    runs.save(runs.Run(**vars(run) | {"harness": "claude"}))
    assert "start --restart" in world.json("start", cwd=root, code=1)["message"]
    assert "hooks of the agent overseer" in str(world.json("doctor", cwd=root, code=1))


@pytest.mark.slow
def test_a_sandboxed_worker_whose_installation_is_gone_is_replaced(world):
    root = autopilot.project(world, "t1")
    autopilot.script(world, "worker-t1-1", "save first.txt; touch $TEST_WORLD/began; await never")
    old = world.folder / "old-installation"
    (old / "bin").mkdir(parents=True)
    for name in ("bin/python", "lib", "pyvenv.cfg"):
        (old / name).symlink_to(Path(sys.prefix, name))
    world.call(old / "bin/python", "-m", "overseer", "run", "t1", cwd=root)
    wait_until((world.folder / "began").exists)
    shutil.rmtree(old)
    world.run("run", cwd=root)
    wait_until((root / "first.txt").exists, 90)


def test_a_process_that_outlives_its_installation_leaves_the_redirected_shim_alone(world, monkeypatch):
    old = world.folder / "old-installation"
    old.symlink_to(sys.prefix)
    with monkeypatch.context() as before:
        before.setattr(sys, "executable", str(old / "bin/python"))
        shim = installation.shim_dir() / "overseer"
    old.unlink()
    assert installation.mend_shims() == [shim]
    monkeypatch.setattr(sys, "executable", str(old / "bin/python"))
    assert installation.shim_dir() == shim.parent and world.call(shim, "--version")

    old.symlink_to(sys.prefix)  # Installed there again, it takes its script back.
    assert installation.shim_dir() == shim.parent and str(old) in shim.read_text()


def test_a_shim_whose_python_has_lost_the_package_is_redirected(world):
    python = write(world.folder / "python", "#!/bin/sh\necho No module named overseer >&2; exit 1\n")
    shim = write(
        installation.shim_dir().with_name("other") / "overseer", f"#!/bin/sh\nexec {shlex.quote(str(python))}\n"
    )
    for path in (python, shim):
        path.chmod(0o755)
    assert (installation.mend_shims(), installation.mend_shims()) == ([shim], [])
    assert world.call(shim, "--version")


@pytest.mark.slow
def test_a_plan_outlives_a_damaged_store(world):
    root = autopilot.project(world)
    before = world.git(root, "rev-parse", "main")
    by_key(world, "worker", "b", 'touch "$TEST_WORLD/began"; await power; usual')
    plan = world.json("plan", "submit", plan_file(world, task("a"), task("b", after="a")), cwd=root)["id"]
    world.run("approve", plan, cwd=root)
    wait_until((world.folder / "began").exists, 60, every=0.25)
    world.end()
    write(store_file(root), ""), write(state_dir(root) / "advancing.json", ""), write(world.folder / "power", "")

    world.run("advance", cwd=root)
    await_plan(root, plan, "awaiting_approval")
    assert "damaged/store.db" in str(world.json("status", cwd=root, code=None)["needs"])
    assert (len(load_tasks(root).by_id), world.git(root, "rev-parse", "main")) == (2, before)
    assert len(world.git(root, "diff", "--name-only", "main", f"overseer/plan-{plan}").split()) == 2
