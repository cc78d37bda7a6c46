import itertools
import json
import shutil
from pathlib import Path

import pytest

from lab import runs
from lab.tasks import load_tasks
from lab.work import all_work, work_key
from overseer.work.roles import why_critical
from tests.support.agents import heard, kill_agent, launches, scripted, set_mode
from tests.support.trackers import rows, write_task
from tests.support.work import as_seat, commit, current, killed_at, project
from tests.support.world import wait_until, write


def work_on(world, root, task, *args, **options):
    return world.json("work-on", "--task", task, *args, cwd=root, **options)


def test_a_task_gets_a_worktree_and_one_briefed_agent(world):
    root = project(
        world, copy=[".env", "keys"], setup=[["sh", "-c", "cat .env >> ../setups"]], verify=[["make", "a b"]]
    )
    write_task(root, "8r6.t.hl3", "# Add login\n\nNot committed yet: $(é)")
    write(root / ".env", "A=1\n"), write(root / "keys/one", "1")
    planned = work_on(world, root, "hl3", "--dry-run")
    assert (planned["status"], (root / ".ace-local").exists()) == ("dry_run", False)

    report = work_on(world, root, "hl3")
    tree = world.folder / "api.worktrees/8r6.t.hl3"
    expected = {"status": "started", "progress": "confirmed", "first_turn": "confirmed", "worktree": str(tree)}
    assert (expected | {"branch": "overseer/8r6.t.hl3", "assignment": "worker-8r6.t.hl3-1"}).items() <= report.items()
    assert (world.git(tree, "branch", "--show-current"), (tree / "keys/one").read_text()) == (report["branch"], "1")
    (brief,) = heard(world)
    assert all(text in brief for text in ("Not committed yet: $(é)", "overseer report --result", "make 'a b'"))
    assert (runs.latest(root, report["assignment"]).folder / "instructions.md").read_text().startswith("# Worker")
    assert [(each.role, each.state) for each in all_work(root)[0].assignments] == [
        *(("worker", "reserved"), ("reviewer", "planned")),
    ]
    assert load_tasks(root).get("8r6.t.hl3").status == "in-progress"

    again = work_on(world, root, "hl3")
    assert (again["status"], again["pane"]) == ("reused", report["pane"])
    assert [entry["cwd"] for entry in launches(world)] == [str(tree)]
    assert (world.panes(), (tree.parent / "setups").read_text()) == (["api worker-8r6.t.hl3-1"], "A=1\n")
    assert "coworker may not" in work_on(world, root, "hl3", env=as_seat(root, report["assignment"]), code=1)["message"]


def test_a_refusal_gives_every_reason_and_changes_nothing(world):
    root = project(world, "open", max_active=0, max_launches_per_day=0)
    write_task(root, "loop", dependencies=["t1"])
    write_task(root, "t1", status="draft", dependencies=["open", "gone", "loop"])
    world.git(root, "branch", "overseer/t1")
    world.run("pause", "--reason", "a release", cwd=root)
    world.run("config", "show", cwd=root)  # The first to read the settings notes which are in force.
    before = set(world.folder.rglob("*"))
    message = work_on(world, root, "t1", code=1)["message"]
    for reason in ("is a draft", "open is pending", "gone is missing", "in a cycle", "paused (a release)"):
        assert reason in message
    assert all(reason in message for reason in ("no free slot", "spent its budget", "branch overseer/t1 exists"))
    assert set(world.folder.rglob("*")) == before


def test_eyes_that_cannot_be_armed_refuse_the_work(world):
    root = project(world, "t1", sections={"eyes": {"enabled": True}})
    write(root / ".ace-local/overseer/eyes", "A file where their folder belongs.")
    assert "eyes are not running" in work_on(world, root, "t1", code=1)["message"]
    assert (all_work(root), launches(world)) == ([], [])


def test_the_branch_starts_at_the_freshly_fetched_base(world):
    upstream = world.repo("upstream", scripted())
    world.git(world.folder, "clone", "-q", upstream, "api")
    root, newest = world.folder / "api", commit(world, upstream)
    world.git(root, "switch", "-qc", "captains-own")
    write_task(root, "t1"), write_task(root, "t2")
    assert world.git(work_on(world, root, "t1")["worktree"], "rev-parse", "HEAD") == newest
    shutil.rmtree(upstream)
    assert "git fetch failed" in work_on(world, root, "t2", code=1)["message"]
    assert len(all_work(root)) == 1


def test_a_failed_setup_launches_nothing_frees_its_slot_and_is_run_again(world):
    root = project(world, "t1", "t2", setup=[["test", "-e", "../../ready"]], max_active=1)
    report = work_on(world, root, "t1", code=1)
    assert (report["status"], report["progress"], launches(world)) == ("blocked", "planned", [])
    assert "exited with status 1" in report["message"]
    assert work_on(world, root, "t2", "--dry-run")["status"] == "dry_run"
    write(world.folder / "ready", "")
    assert work_on(world, root, "t1")["progress"] == "confirmed"


def test_prepared_launched_and_confirmed_are_different_states(world):
    waits = ["sh", "-c", "until test -e ../../ready; do sleep 0.05; done"]
    root = project(world, "t1", setup=[waits], sections={"start": {"first_turn_timeout": 60}})

    def progress():
        return rows(root)["assignment:worker-t1-1"].facts["progress"]

    assert (work_on(world, root, "t1", "--no-wait")["status"], progress()) == ("preparing", "preparing")
    write(world.folder / "ready", "")
    wait_until(lambda: progress() == "prepared")
    world.run("pause", cwd=root)
    assert "paused" in work_on(world, root, "t1", code=1)["message"]
    world.run("resume", cwd=root)
    set_mode(world, "t1", "error")
    assert (work_on(world, root, "t1", code=1)["first_turn"], progress()) == ("failed", "launched")
    assert rows(root)["coworker:worker-t1-1"].facts["status"] == "blocked"
    set_mode(world, "t1", "")
    assert (work_on(world, root, "t1")["status"], progress(), len(launches(world))) == ("reused", "confirmed", 1)


@pytest.mark.slow
def test_ten_at_once_respect_the_slots(world):
    tasks = [f"t{number}" for number in range(8)]
    root = project(world, *tasks, max_active=3)
    commands = [world.spawn("work-on", "--task", task, "--format", "json", cwd=root) for task in [*tasks, "t0", "t0"]]
    reports = [json.loads(command.communicate()[0]) for command in commands]
    assert sum(report["status"] == "started" for report in reports) == 3
    assert all("no free slot" in report["message"] for report in reports if report["status"] == "blocked")
    assert len(launches(world)) == len(world.panes()) == len(list(world.folder.glob("api.worktrees/*"))) == 3


def test_a_labs_pause_and_limits_cover_its_projects(world):
    api, web = (project(world, "t1", "t2", name=name) for name in ("api", "web"))
    lab = world.lab("api", "web", settings=scripted(work={"max_active": 1, "max_launches_per_day": 2}))
    world.run("start", "--reconcile", cwd=lab)
    assert rows(web)["queue"].facts["ready"] == ["t1", "t2"]
    assert work_on(world, api, "t1")["workspace"] == "api"
    assert "the lab has no free slot" in work_on(world, web, "t1", code=1)["message"]
    assert rows(web)["queue"].facts["ready"] == []

    kill_agent(api, "worker-t1-1")
    world.run("pause", cwd=lab)
    assert world.json("resume", cwd=web)["lab_paused"] is True
    assert "the lab is paused" in work_on(world, web, "t1", code=1)["message"]
    world.run("resume", cwd=lab)
    work_on(world, web, "t1")
    world.run("cancel", "--task", "t1", cwd=web)
    assert "the lab has spent its budget" in work_on(world, web, "t2", code=1)["message"]


def test_a_critical_task_gets_the_critical_profile_and_the_reason(world):
    root = project(world, critical_paths=["auth/**"])
    settings = scripted(work={"critical_paths": ["auth/**"]}, roles={"worker": {"critical_profile": "strong"}})
    settings["profiles"]["strong"] = {"harness": "scripted", "args": ["--strong"]}
    world.settings(root, settings)
    write_task(root, "t1", files=["./auth/login.py"]), write_task(root, "t2", files=["author.py"])
    assert [work_on(world, root, task)["profile"] for task in ("t1", "t2")] == ["strong", "overseer-default"]
    assert current(root, "t1").profile_reason == "./auth/login.py matches the critical path auth/**"
    assert launches(world, "t1")[0]["argv"] == ["--strong"]


@pytest.mark.parametrize(
    ("fields", "critical"),
    [
        ({"risk": "Critical"}, True),
        ({"files": ["db/up.sql"]}, True),
        ({"files": ["auth"]}, True),
        ({"files": ["keys.pem"]}, True),
        ({"files": ["billing/card.py"]}, True),
        ({"files": ["docs/auth/notes.md", "sql.py"], "risk": "low"}, False),
    ],
)
def test_what_is_critical(world, fields, critical):
    write_task(world.folder, "t1", **fields)
    patterns = ["auth/**", "*.sql", "**/*.pem", "billing/"]
    assert bool(why_critical(load_tasks(world.folder).get("t1"), patterns)) is critical


def test_any_id_gives_its_own_safe_branch(world):
    ids = ["BACK-7", "a b", "a_b", "../x", "x.lock", "-n", "é", "x" * 300]
    assert len({work_key(each) for each in ids}) == len(ids)
    for each in ids:
        assert "/" not in work_key(each)
        world.call("git", "check-ref-format", "--branch", f"overseer/{work_key(each)}")


def test_a_long_task_is_handed_over_in_a_file(world):
    root = project(world)
    text = write_task(root, "t1", "# Long\n\n" + "word " * 50_000).read_text()
    work_on(world, root, "t1")
    path = heard(world)[0].partition("Read all of it in ")[2].partition(".\n")[0]
    assert Path(path).read_text() == text.replace("pending", "in-progress")


@pytest.mark.slow
def test_a_kill_at_any_step_then_a_rerun_gives_one_agent_and_one_worktree(world):
    setup = [["sh", "-c", "echo ran >> setup.log"]]
    root = project(world, copy=[".env"], setup=setup, max_active=99, max_launches_per_day=99)
    write(root / ".env", "A=1\n")
    for step in itertools.count(1):
        write_task(root, task := f"t{step}x")
        killed = killed_at(world, step, "work-on", "--task", task, cwd=root)
        tree = Path(work_on(world, root, task)["worktree"])
        assert (len(launches(world, task)), len(heard(world, task))) == (1, 1), step
        assert ((tree / "setup.log").read_text(), (tree / ".env").read_text()) == ("ran\n", "A=1\n"), step
        assert len(world.git(root, "worktree", "list").splitlines()) == len(world.panes()) + 1 == step + 1, step
        if not killed:
            break
    assert step > 10
