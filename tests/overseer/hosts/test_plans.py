"""Plans and dependencies that cross hosts."""

from pathlib import Path

import pytest

from lab.cases import load_cases
from lab.plans.parts import Member, Report
from lab.plans.reach import hear, keep_report
from lab.settings import load_settings
from lab.tasks import load_tasks
from lab.tasks.siblings import known_siblings
from lab.work import load_work
from lab.work.schedule import scheduled
from overseer.board import plan_evidence
from overseer.hosts import copying
from tests.support import autopilot as auto
from tests.support.hosts import entry, lab_with, plug_in, unplug
from tests.support.plans import await_plan, briefs, by_key, plan_file, task
from tests.support.world import new_world, wait_until, write


@pytest.mark.slow
def test_a_plan_crosses_a_link_that_is_lost_midway_and_takes_two_actions(world, box, monkeypatch):
    web, api = auto.project(world, name="web"), auto.project(box, name="api")
    lab = lab_with(world, {"box": [api]}, ["web"])
    tasks = [task("types", project="web"), task("reply", project="api", after=["types"], files=["gone.py"])]
    by_key(box, "worker", "reply", 'touch "$TEST_WORLD/began"; await unplugged; save reply.txt; report success Done.')
    submitted = world.json("plan", "submit", plan_file(world, *tasks), cwd=lab)
    plan = submitted["id"]
    assert submitted["warnings"] == ["reply names gone.py, which is not in the repository."]
    world.run("approve", plan, cwd=lab)

    wait_until((box.folder / "began").exists, 240)
    assert [each["phase"] for each in world.json("plan", "show", plan, cwd=lab)["tasks"]][1] == "working"
    landed = load_work(web, next(iter(load_tasks(web).by_id.values())).id).shipment.merged.commit
    told = f"It has landed as {landed} on overseer/plan-{plan} of web, which is on another machine."
    assert told in briefs(box, lab, plan, "reply")[0]
    unplug(box, lab)
    wait_until(lambda: box.git(api, "show", f"overseer/plan-{plan}:reply.txt", check=False), 240, every=0.25)
    assert auto.needs(world, lab) == [("host_down", "box")]
    assert "link to box" in world.json("plan", "show", plan, cwd=lab)["reason"]
    plug_in(box)
    world.run("hosts", cwd=lab)

    asked = await_plan(lab, plan, "awaiting_approval").case
    heads = [world.git(root, "rev-parse", f"overseer/plan-{plan}") for root in (web, api)]
    assert auto.needs(world, lab) == [("approval", asked)]
    assert [part["head"] for part in world.json("diff", plan, cwd=lab)["parts"]] == heads
    assert "+++ b/reply.txt" in world.run("diff", plan, "--format", "table", cwd=lab).stdout
    monkeypatch.chdir(lab)
    on_board = plan_evidence.gather(lab, asked)
    assert not on_board.diff_error and "reply.txt" in repr(on_board.whole)
    assert on_board.parts[1].title == "Merge web, then api?"
    tried = world.json("plan", "try", plan, "--project", "api", cwd=lab)
    assert tried["path"] == f"box:{load_work(api, f'plan-{plan}').worktree}"
    world.run("approve", plan, cwd=lab)
    await_plan(lab, plan, "done")
    assert [world.git(root, "rev-parse", "main") for root in (web, api)] == heads
    assert [each.status for each in load_tasks(api).by_id.values()] == ["done"]
    assert sum(bool(each.answer) for root in (lab, api, web) for each in load_cases(root).items) == 2


@pytest.mark.slow
def test_a_plan_that_is_cancelled_during_an_outage_ends_once_its_host_has_heard(world, box):
    api = auto.project(box, name="api", max_active=0)
    lab = lab_with(world, {"box": [api]})
    plan = world.json("plan", "submit", plan_file(world, task("a", project="api")), cwd=lab)["id"]
    world.run("approve", plan, cwd=lab)
    wait_until(lambda: load_tasks(api).by_id, 120)
    unplug(box, lab)
    assert "box works on until its link is back" in world.run("plan", "cancel", plan, cwd=lab).stderr
    plug_in(box)
    world.run("hosts", cwd=lab)
    wait_until(lambda: [each.status for each in load_tasks(api).by_id.values()] == ["cancelled"], 120)

    own = box.json("plan", "submit", plan_file(box, task("b")), cwd=api)["id"]
    assert world.json("plan", "show", own, cwd=lab)["status"] == "proposed"
    assert world.json("plan", "cancel", own, cwd=lab)["status"] == "cancelled"


@pytest.mark.slow
def test_dependencies_run_from_a_host_to_the_lab_and_on_to_another_host(world, box):
    with new_world() as far:
        world.settings(world.home, {"hosts": {"box": entry(box), "far": entry(far)}})
        api, web = auto.project(box, "t1", name="api"), auto.project(world, "t2", name="web")
        app = auto.project(far, "t3", name="app")
        lab = lab_with(world, {"box": [api], "far": [app]}, ["web"])
        world.run("task", "update", "web/t2", "--depends-on", "API/1", cwd=lab)
        world.run("task", "update", "app/t3", "--depends-on", "web/t2,api/t1", cwd=lab)
        assert load_tasks(app).by_id["t3"].dependencies == ("web/t2", "api/t1")
        assert (
            "no task has 't9'"
            in world.run("task", "update", "app/t3", "--depends-on", "api/t9", cwd=lab, code=1).stderr
        )
        assert "cycle" in world.run("task", "update", "api/t1", "--depends-on", "web/t2", cwd=lab, code=1).stderr

        world.run("run", "web/t2", "app/t3", cwd=lab)
        wait_until(lambda: len(world.json("status", cwd=lab, code=None)["needs"]) == 2, 120, every=1)
        assert {need["command"] for need in world.json("status", cwd=lab, code=None)["needs"]} == {
            "overseer run api/t1"
        }
        assert not (load_work(web, "t2") or load_work(app, "t3"))
        world.run("run", "api/t1", cwd=lab)
        for root, name in ((api, "t1"), (web, "t2"), (app, "t3")):
            auto.await_phase(root, name, "done")
        brief = auto.heard(far, "worker-t3-1")[0]
        for name, root in (("api/t1", api), ("web/t2", web)):
            assert f"{name} was merged into main as {world.git(root, 'rev-parse', 'main')}" in brief
        assert known_siblings(lab)["api/t1"].status == "done"


def test_a_planner_gets_a_copy_of_a_remote_projects_text_without_hidden_files(world, box, monkeypatch):
    api = auto.project(box, name="api")
    for name, text in {"src/a b.py": "é\r\n", "logo.png": "\0", "src/.hooks/run": "x"}.items():
        write(api / name, text)
    box.git(api, "add", "--all")
    box.git(api, "commit", "--message=Add files")
    copy = copying.copy_of(lab_with(world, {"box": [api]}), "api")
    names = world.git(copy, "ls-tree", "-r", "--name-only", "main").splitlines()
    assert {"README.md", "logo.png", "src/a b.py"} <= set(names) and not any("/." in f"/{name}" for name in names)
    assert (world.git(copy, "show", "main:src/a b.py"), world.git(copy, "show", "main:logo.png")[:8]) == (
        "é",
        "Left out",
    )

    sent = {"../up": "x", "/abs": "x", ".ace/overseer/config.yml": "x", "a\nD b": "x", '"q"': "x", "a/": "x", "ok": "x"}
    monkeypatch.setattr(copying, "at_project", lambda *_: sent)
    assert world.git(copying.copy_of(world.folder / "lab", "api"), "ls-tree", "-r", "--name-only", "main") == "ok"


def test_a_host_reports_only_for_its_own_project_and_only_commit_ids(world):
    lab = lab_with(world, {"box": [world.folder / "api"]})
    keep_report(lab, "box", "api", "b2cdf", Report("working", (Member("a", "A", "web", checkout="/w"),)))
    (member,) = hear(lab, "api", "b2cdf").report.members
    assert (member.project, member.checkout) == ("api", "box:/w")
    with pytest.raises(ValueError, match="commit"):
        keep_report(lab, "box", "api", "b2cdf", Report("ready", head="abc web"))


def test_a_host_is_given_the_labs_own_schedule(world, box):
    lab = lab_with(world, {"box": [box.repo("api")]}, settings={"routines": {"scout": "02:30"}})
    (host,) = world.json("hosts", cwd=lab)["hosts"]
    assert scheduled(load_settings(Path(host["satellite"]))) == {"scout": "02:30"}
