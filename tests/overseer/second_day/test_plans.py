"""A running plan is changed, and is merged everywhere or nowhere."""

import pytest

from lab.lifecycle.obstacles import in_the_way
from lab.lifecycle.view import Heads
from tests.support import autopilot as auto
from tests.support.autopilot import project, script
from tests.support.plans import await_plan, briefs, by_key, case, plan_file, task
from tests.support.shipping import Job
from tests.support.world import wait_until, write


def states(world, home, plan):
    return {each["key"]: each["phase"] for each in world.json("plan", "show", plan, cwd=home)["tasks"]}


def running(world, home, *tasks):
    plan = world.json("plan", "submit", plan_file(world, *tasks), cwd=home)["id"]
    world.run("approve", plan, cwd=home)
    return plan


@pytest.mark.slow
def test_an_edit_to_its_file_adds_changes_and_drops_tasks_once_the_difference_is_approved(world):
    root = project(world)
    by_key(world, "worker", "b", "await go; usual")
    a, b = task("a"), task("b", after=["a"])
    plan = running(world, root, a, b, task("c", after=["b"]), task("d", after=["b"]))
    wait_until(lambda: briefs(world, root, plan, "b"), 60, every=0.3)
    assert world.json("why", "b", cwd=root)["title"] == "Do b"
    late = plan_file(world, task("a", text="Too late."), b, name="late.yml")
    assert "a has landed" in world.run("plan", "submit", late, "--revises", plan, cwd=root, code=1).stderr

    own = world.json("why", "c", cwd=root)["task"]
    world.run("task", "update", own, "--title", "My own title", cwd=root)
    plan_file(world, a, b, task("c", after=["b", "e"], text="The new text."), task("e"))
    asked = case(root, await_plan(root, plan, "proposed", timeout=60).case).context
    assert "- e is added\n- c is changed\n- d is dropped" in asked
    write(world.folder / "go", "")
    wait_until(lambda: states(world, root, plan)["b"] == "landed", 60, every=0.3)
    assert not briefs(world, root, plan, "c") and not briefs(world, root, plan, "d")
    world.run("approve", plan, cwd=root)
    await_plan(root, plan, "awaiting_approval", timeout=90)
    assert states(world, root, plan) == dict.fromkeys("abce", "landed") | {"d": "cancelled"}
    assert "The new text." in briefs(world, root, plan, "c")[0] and not briefs(world, root, plan, "d")
    assert "(after b, e)" in world.run("status", cwd=root).stdout
    assert world.json("task", "show", own, cwd=root)["title"] == "My own title"


@pytest.mark.slow
def test_a_planner_adds_to_a_finished_plan_a_no_leaves_it_as_it_was_and_a_project_can_be_dropped(world):
    api, web = project(world, name="api"), project(world, name="web")
    lab = world.lab("api", "web", settings=auto.lab_settings())
    a = task("a", project="api")
    by_key(world, "worker", "w", "await never")
    plan = running(world, lab, a, task("w", project="web"))
    wait_until(lambda: briefs(world, lab, plan, "w"), 60, every=0.3)
    script(world, "goal-planner", f"overseer plan submit {world.folder / 'new.yml'}")
    plan_file(world, a, name="new.yml")
    world.run("plan", "amend", plan, "Leave web alone.", cwd=lab)
    await_plan(lab, plan, "proposed", timeout=60)
    world.run("approve", plan, cwd=lab)
    first = await_plan(lab, plan, "awaiting_approval", timeout=60).case
    assert [each["status"] for each in world.json("task", "list", "web", cwd=lab)["tasks"]] == ["cancelled"]

    more = plan_file(world, a, task("b", project="api"))  # The Captain's own file still counts.
    await_plan(lab, plan, "proposed", timeout=60)
    world.run("reject", plan, "--reason", "Not after all.", cwd=lab)
    second = await_plan(lab, plan, "awaiting_approval", other_than=first, timeout=60).case
    assert states(world, lab, plan) == {"a": "landed"}
    world.run("plan", "submit", more, "--revises", plan, cwd=lab)
    world.run("approve", plan, cwd=lab)
    await_plan(lab, plan, "awaiting_approval", other_than=second, timeout=60)
    world.run("approve", plan, cwd=lab)
    await_plan(lab, plan, "done", timeout=60)
    assert (len(list(api.glob("*.txt"))), list(web.glob("*.txt"))) == (2, [])


@pytest.mark.slow
def test_an_unsaved_edit_in_the_second_repository_is_named_at_the_approval_and_holds_the_first(world):
    api, web = project(world, name="api"), project(world, name="web")
    lab, before = world.lab("api", "web"), world.git(api, "rev-parse", "main")
    by_key(world, "worker", "b", "save README.md Theirs.; report")
    write(web / "README.md", "Unsaved.\n")
    plan = running(world, lab, task("a", project="api"), task("b", project="web", after=["a"]))
    assert f"{web}: README.md" in case(lab, await_plan(lab, plan, "awaiting_approval").case).context
    assert "Nothing is merged anywhere" in world.run("approve", plan, cwd=lab).stdout
    auto.await_phase(web, f"plan-{plan}", "held", "captain")
    auto.await_phase(api, f"plan-{plan}", "approved")
    assert world.git(api, "rev-parse", "main") == before and (web / "README.md").read_text() == "Unsaved.\n"
    world.git(web, "stash", "-q")
    await_plan(lab, plan, "done", timeout=60)
    assert world.git(api, "rev-parse", "main") != before and (web / "README.md").read_text() == "Theirs.\n"


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        ("echo mine >other.txt; rm README.md", ""),
        ("echo mine >README.md", "README.md"),
        ("echo mine >README.md; git add README.md", "README.md"),
        ("mkdir deep; echo mine >deep/new.txt", "deep/new.txt"),
        ("echo mine >deep; echo deep >>.git/info/exclude", ": deep."),
        ("GIT_SEQUENCE_EDITOR='sed -i s/pick/edit/' git rebase -qi --root", "being rebased"),
    ],
)
def test_what_would_stop_a_merge_is_found_beforehand(world, edit, words):
    job = Job(world, world.repo("api")).configure()
    job.commit("README.md")
    head, base = job.commit("deep/new.txt"), world.git(job.root, "rev-parse", "main")
    world.call("sh", "-c", edit, cwd=job.root)
    found = in_the_way(
        job.settings, job.work, Heads(head, head, base, tree=world.git(job.root, "rev-parse", f"{head}^{{tree}}"))
    )
    assert words in found and bool(found) == bool(words)
