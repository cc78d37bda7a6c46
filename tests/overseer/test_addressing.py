import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.errors import OverseerError
from lab.tasks.changes import create_task
from overseer.addressing import lab_roots, locate_task, qualify
from overseer.agents import named_seat
from tests.support.trackers import write_backlog_task, write_task
from tests.support.work import commit, project, report
from tests.support.world import write


@pytest.fixture
def lab(world):
    lab = world.lab("api", "web")
    for name in ("api", "web"):
        write_backlog_task(world.folder / name, "BACK-1")
    write_task(world.folder / "api", "8r6.t.aaa"), write_task(world.folder / "web", "8r6.t.bbb")
    write_task(lab, "8r6.t.bbb.0"), write_task(lab, "own"), write_task(world.folder / "api", "own")
    return lab


@pytest.mark.parametrize(
    ("name", "where", "local"),
    [
        ("aaa", "api", "8r6.t.aaa"),
        ("8R6.T.BBB", "web", "8r6.t.bbb"),
        (" API/back-1 ", "api", "back-1"),
        ("web/1", "web", "1"),
        ("own", "lab", "own"),
        ("./own", "lab", "own"),
        ("api/own", "api", "own"),
    ],
)
def test_a_name_finds_its_project(world, lab, name, where, local):
    assert locate_task(lab, name) == (world.folder / where, local)


@pytest.mark.parametrize(
    ("name", "message"),
    [("BACK-1", "fits 2 tasks: api/BACK-1, web/BACK-1"), ("apj/1", "Did you mean 'api'"), ("zzz", "no task has")],
)
def test_a_name_that_finds_no_single_task_says_why(lab, name, message):
    with pytest.raises(OverseerError, match=message):
        locate_task(lab, name)


def test_a_broken_project_stops_nothing_for_the_others(world, lab):
    shutil.rmtree(world.folder / "web")
    assert lab_roots(lab) == {lab: "", world.folder / "api": "api"}
    assert world.json("task", "update", "aaa", "--priority", "high", cwd=lab)["project"] == "api"
    listed = world.json("task", "list", cwd=lab, code=1)
    assert listed["count"] == 5 and "project 'web'" in listed["problems"][0]
    assert "there is no folder" in world.json("task", "show", "web/1", cwd=lab, code=1)["message"]
    assert "Could not look" in world.json("prune", cwd=lab, code=1)["message"]


def test_tasks_are_made_and_listed_from_the_lab(world, lab):
    made = world.json("task", "create", "Later", "--depends-on", "api/BACK-1", cwd=lab)
    assert (made["project"], made["dependencies"]) == ("api", ["BACK-1"])
    crossing = world.json("task", "create", "X", "--project", "web", "--depends-on", "api/1", cwd=lab)
    assert (crossing["project"], crossing["dependencies"]) == ("web", ["api/BACK-1"])
    child = world.json("task", "create", "X", "--project", "web", "--parent", "api/1", cwd=lab, code=1)
    assert "in another project" in child["message"]
    table = world.run("task", "list", "--project", "api", cwd=lab).stdout
    assert f"api/{made['id']}" in table and "web/" not in table


def test_new_ace_ids_differ_across_projects_that_no_lab_has_started(world, lab):
    roots = [lab, world.folder / "api", world.folder / "web"] * 4
    with ThreadPoolExecutor(3) as pool:
        ids = list(pool.map(lambda root: create_task(root, "New").task.id, roots))
    assert len(set(ids)) == len(roots)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("overseer handoff --task t1 --role worker", "overseer handoff --task 'my app'/t1 --role worker"),
        ("Run `overseer task update t1 --status done`.", "Run `overseer task update 'my app'/t1 --status done`."),
        ("Use `overseer stop worker-t1-1`", "Use `overseer stop 'my app'/worker-t1-1`"),
        *((same, same) for same in ("overseer stop --all", "overseer merge --task a/t1", "the overseer run ended")),
    ],
)
def test_printed_commands_name_the_project(text, expected):
    assert qualify(text, "my app") == expected


def test_a_task_goes_from_start_to_prune_by_the_commands_printed_in_the_lab(world):
    api, web = (project(world, "t1", name=name) for name in ("api", "web"))
    broken = world.repo("broken")
    write(broken / ".ace/overseer/config.yml", "work: [")
    lab = world.lab("api", "web", "broken")

    def follow(command, **options):
        return world.json(*shlex.split(command)[1:], cwd=lab, **options)

    started = world.json("work-on", "--task", "api/t1", cwd=lab)
    assert {named_seat(lab, name).seat for name in ("api/t1", "worker-t1-1")} == {"worker-t1-1"}
    assert "api/t1: " in world.run("work-on", "--task", "worker-t1-1", cwd=lab).stdout
    assert "`overseer work-on --task web/t1`" in world.json("gate", "--task", "web/t1", cwd=lab, code=1)["message"]
    commit(world, started["worktree"])
    for _ in ("worker", "reviewer"):
        report(world, api, "t1")
        taken, trouble = follow("overseer process-reports", code=1)["reports"]
        assert (taken["project"], trouble["project"], trouble["status"]) == ("api", "broken", "error")
        step = follow(taken["next"], code=None)
    follow(f"overseer hitl answer {step['case']} yes")
    merged = follow(taken["next"])
    assert follow(merged["next"])["status"] == follow("overseer record --task api/t1")["status"] == "done"
    assert [(each["project"], each["status"]) for each in follow("overseer prune --yes")["worktrees"]] == [
        ("api", "pruned")
    ]
    assert (api / "work.txt").exists() and not (web / "work.txt").exists()
