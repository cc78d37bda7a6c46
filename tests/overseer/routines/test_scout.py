"""A scan from its command to a draft, and the checks on what its agents say."""

import pytest

from lab.errors import OverseerError
from lab.settings import load_settings
from lab.tasks import load_tasks
from lab.work import load_work
from lab.work.errands import Errand, load_errand
from overseer.autopilot.advancing import advance
from overseer.delegation.steps import cancel
from overseer.digest.gathering import gather
from overseer.errands import ending
from overseer.errands.commissioning import commission
from overseer.routines import filing
from overseer.routines.scouting import KIND, proposed_in
from overseer.routines.starting import begin
from overseer.work.errands.kinds import Malformed
from tests.support import autopilot as auto
from tests.support.autopilot import await_end, heard, needs, project, script
from tests.support.scouting import proposal, reporting, screened, screening, scripts
from tests.support.trackers import write_task
from tests.support.world import wait_until, write


def titles(root):
    return sorted(task.title for task in load_tasks(root).by_id.values())


@pytest.mark.slow
def test_from_the_lab_a_scan_files_what_is_new_and_the_next_hears_of_refusals(world):
    root = project(world, dispatch="auto")
    write_task(root, "old", "# Add a licence", folder="_archive", status="cancelled")
    lab = world.lab("api")
    assert world.json("scout", "--dry-run", cwd=lab)["status"] == "dry_run"
    assert not (root / ".ace-local").exists()
    scripts(world, [proposal(), proposal("Choose a licence")], ["new", "duplicate"])
    false = {"proposals": [proposal(evidence=[{"at": "README.md:9", "quote": "A"}])]}
    right = (world.folder / "scripts/scout-scout-1-1").read_text()
    script(world, "scout-scout-1-1", f'await go; touch junk; {reporting(false)} 2>"$TEST_WORLD/refused"; {right}')

    assert world.json("scout", "api", "--focus", "the README", cwd=lab)["runs"][0]["task"] == "scout-1"
    assert world.json("scout", cwd=root)["runs"][0]["status"] == "already_running"
    write(world.folder / "go", "")
    assert await_end(root, "scout-1") == ["done"]
    assert "Focus on this: the README" in heard(world, "scout-scout-1-1")[0]
    assert "README.md:9, but the file ends at line 1" in (world.folder / "refused").read_text()
    assert "old (cancelled): Add a licence" in (world.folder / "history").read_text()
    assert not (world.folder / "api.worktrees/scout-1").exists()
    assert len(world.git(root, "worktree", "list").splitlines()) == 1

    (scan,) = world.json("scout", "--show", cwd=lab)["scans"]
    assert [each["status"] for each in scan["proposals"]] == ["draft", "refused"]
    draft = scan["proposals"][0]["detail"]
    assert needs(world, lab) == [("intake", draft)]
    assert "It filed 1 draft of 2 proposals" in gather(lab, 600).done[0].reason
    world.run("task", "update", draft, "--status", "pending", cwd=root)
    assert "came from a scout" in world.run("run", draft, cwd=root, code=1).stderr

    world.run("task", "update", draft, "--status", "cancelled", cwd=root)
    scripts(world, [], [], task="scout-2")
    world.run("scout", cwd=root)
    await_end(root, "scout-2")
    brief = heard(world, "scout-scout-2-1")[0]
    assert "Say what it does: the Captain refused it" in brief and "Choose a licence: refused. A duplicate" in brief
    assert auto.seats(root, "scout-2") == ["scout-scout-2-1"]  # With nothing proposed, no screener is paid.
    assert auto.standing(root, "scout-2").reason == "It found nothing worth proposing."


@pytest.mark.slow
def test_a_file_that_is_malformed_twice_fails_the_scan_and_cancelling_removes_its_worktree(world):
    root = project(world)
    script(world, "scout-scout-1-1", f"report; {reporting({'proposals': [proposal()] * 4})}")
    world.run("scout", "--no-file", cwd=root)
    assert "malformed twice" in auto.await_phase(root, "scout-1", "failed").reason
    world.run("cancel", "--task", "scout-1", cwd=root)
    assert not (world.folder / "api.worktrees/scout-1").exists() and titles(root) == []

    scripts(world, [proposal()], [], task="scout-2")
    world.run("scout", "--no-file", cwd=root)
    await_end(root, "scout-2")
    assert [each.status for each in proposed_in(root, load_errand(root, "scout-2"))] == ["saved"]
    assert titles(root) == []


def test_a_labs_errand_has_a_checkout_of_each_project_and_takes_no_folder_that_is_not_its_own(world):
    lab = world.lab("api", "web", settings=auto.lab_settings(eyes={"enabled": False}))
    projects = {name: world.folder / name for name in ("api", "web")}
    world.git(projects["web"], "remote", "add", "origin", world.folder / "away")
    settings, folder = load_settings(lab), world.folder / "lab.worktrees/e1"
    script(world, "planner-e1-1", "await never")
    mine = write(folder / "mine.txt", "Mine.")
    commission(settings, Errand("e1", "learn", "Look", "Look.", ("planner",), projects=projects))
    assert "move it away" in advance(lab)[0].error and mine.exists()

    mine.unlink()
    wait_until(lambda: advance(lab) is not None and heard(world, "planner-e1-1"), 60)
    assert [(folder / name / "README.md").exists() for name in projects] == [True, True]
    cancel(settings, "e1")
    assert not folder.exists() and load_work(lab, "e1").pruned
    assert [len(world.git(each, "worktree", "list").splitlines()) for each in projects.values()] == [1, 1]


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"evidence": [{"at": "gone.py:1", "quote": "A"}]}, "no such file"),
        ({"evidence": [{"at": "../api/README.md:1", "quote": "A"}]}, "no such file"),
        ({"evidence": [{"at": ".ace:1", "quote": "A"}]}, "no such file"),
        ({"evidence": [{"at": "README.md", "quote": "A"}]}, "not FILE:LINE"),
        ({"evidence": [{"at": "README.md:1", "quote": "Another"}]}, "quote is not there"),
        ({"evidence": []}, "evidence"),
        ({"acceptance": [" "]}, "empty"),
        ({"problem": "x" * 2001}, "at most 2000"),
        ({"priority": "high"}, "priority"),
    ],
)
def test_a_proposal_is_held_to_its_shape_and_to_the_commit(world, changes, fault):
    context = screened(world, project(world), [], [])
    with pytest.raises(Malformed, match=fault):
        KIND.files["scout"](context, {"proposals": [proposal(**changes)]})


def test_a_screener_must_rule_on_each_proposal(world):
    context = screened(world, project(world), [proposal(), proposal("Another")], [])
    with pytest.raises(Malformed, match="one verdict for each"):
        KIND.files["screener"](context, screening("new"))


@pytest.mark.parametrize(("verdict", "whole"), [("duplicate", True), ("doubt", True), ("new", False)])
def test_a_duplicate_a_doubt_or_a_history_half_read_files_nothing(world, verdict, whole):
    root = project(world)
    assert "filed none" in KIND.conclude(screened(world, root, [proposal()], [verdict], whole))
    assert titles(root) == []


def test_nothing_is_filed_while_a_task_cannot_be_read(world):
    root = project(world)
    write(root / ".ace-tasks/bad/bad.s.md", "---\nid: [\n---\n")
    with pytest.raises(OverseerError, match="history is incomplete"):
        KIND.conclude(screened(world, root, [proposal()], ["new"]))
    assert titles(root) == []


def test_a_draft_is_made_once_across_a_kill_and_a_twin_not_at_all(world, monkeypatch):
    root = project(world)
    context = screened(world, root, [proposal(), proposal("SAY what it does")], ["new", "new"])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(filing, "save_imports", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        KIND.conclude(context)
    assert KIND.conclude(context) == KIND.conclude(context)
    (task,) = load_tasks(root).by_id.values()
    assert (task.title, task.status, task.unapproved) == ("Say what it does", "draft", True)


def test_a_scan_waits_for_the_days_budget_like_any_task(world):
    root = project(world, max_launches_per_day=0, eyes={"enabled": False})
    begin(load_settings(root), "scout")
    assert advance(root) == [] and not world.panes()
    assert "work.max_launches_per_day" in auto.standing(root, "scout-1").reason


def test_a_scheduled_scan_that_could_file_nothing_pays_no_agent_and_says_why(world):
    root = project(world, sections={"scout": {"file_as": "issue"}}, eyes={"enabled": False})
    with pytest.raises(OverseerError, match="names no forge"):
        begin(load_settings(root), "scout")
    begin(load_settings(root), "scout", by="routine")
    assert "names no forge" in advance(root)[0].error and not world.panes()


def test_a_scan_that_is_killed_as_it_ends_is_concluded_once_and_not_cancelled(world, monkeypatch):
    root = project(world, eyes={"enabled": False})
    commission(load_settings(root), screened(world, root, [proposal()], ["new"]).errand)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ending, "save_work", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        advance(root)
    assert [each.step for each in advance(root)] == ["conclude"]
    assert (await_end(root, "scout-1"), titles(root)) == (["done"], ["Say what it does"])
