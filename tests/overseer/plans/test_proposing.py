"""Nothing is made until the Captain has approved the plan's exact text."""

import pytest

from lab.cases import load_cases
from lab.errors import OverseerError
from lab.plans.parts import load_made, save_made
from lab.plans.text import parse, shared_files
from lab.tasks import load_tasks
from tests.support.autopilot import await_end, heard, lab_settings, project
from tests.support.plans import await_plan, plan_file, task
from tests.support.trackers import write_task
from tests.support.work import as_seat
from tests.support.world import wait_until, write

HEAD = "title: T\ngoal: G\ntasks:\n"


@pytest.mark.parametrize(
    ("text", "projects", "line", "cause"),
    [
        (
            HEAD + "- {key: a, title: A, after: [b]}\n- {key: b, title: B, after: [a]}",
            (),
            4,
            "cycle: a after b after a",
        ),
        (HEAD + "- {key: a, title: A, after: a}", (), 4, "cycle"),
        (HEAD + "- {key: a, title: A}\n- {key: b, title: B, after: [c]}", (), 5, "unknown key 'c'"),
        (HEAD + "- {key: a, title: A}\n- {key: A, title: B}", (), 5, "used twice"),
        (HEAD + "- key: a\n  title: A\n  aftr: [b]", (), 6, "unknown key 'aftr'"),
        (HEAD + "- {key: a, title: A, project: wbe}", ("api", "web"), 4, "unknown project 'wbe'"),
        (HEAD + "- {key: a, title: A, project: web}", (), 4, "unknown project"),
        (HEAD + "- {key: a, title: A}", ("api", "web"), 4, "names no project"),
        (HEAD + "".join(f"- {{key: k{n}, title: A}}\n" for n in range(4)), (), 7, "too many tasks"),
        ("questions: [a, b, c, d, e, f]\n" + HEAD + "- {key: a, title: A}", (), 1, "at most 5"),
        ("title: T\ntasks:\n- {key: a, title: A}", (), 1, "has no 'goal'"),
        ("- a list", (), 1, "not a plan"),
    ],
)
def test_a_bad_plan_is_refused_with_its_line_and_cause(text, projects, line, cause):
    with pytest.raises(OverseerError) as refusal:
        parse(text, "plan.yml", projects, max_tasks=3)
    assert str(refusal.value).startswith(f"plan.yml:{line}: ") and cause in str(refusal.value)


def test_tasks_and_projects_come_in_dependency_order_and_only_parallel_tasks_share_a_file():
    draft = parse(
        HEAD + "- {key: c, title: C, after: B, project: web, files: [src]}\n"
        "- {key: d, title: D, project: Web, files: [src/x.py], risk: Critical}\n"
        "- {key: b, title: B, after: [a], project: api, files: [x.py]}\n"
        "- {key: a, title: A, project: api, files: [x.py]}\n",
        "plan.yml",
        ("api", "web"),
        8,
    )
    assert ([each.key for each in draft.tasks], draft.projects) == (["d", "a", "b", "c"], ("api", "web"))
    assert list(shared_files(draft.tasks)) == ["d and c are parallel, but share src/x.py, so they take turns."]


def asked(root, plan, other_than=None):
    name = await_plan(root, plan, "proposed", other_than).case
    return next(case for case in load_cases(root).items if case.id == name)


def test_a_refusal_and_a_dry_run_make_nothing(world):
    root = project(world)
    huge = write(world.folder / "huge.yml", HEAD + "- {key: a, title: A}\n#" + "x" * 100_000)
    assert "huge.yml" in world.run("plan", "submit", huge, cwd=root, code=1).stderr
    path = plan_file(world, task("a", files=["README.md", "gone.py"]))
    assert world.json("plan", "submit", path, "--dry-run", cwd=root)["warnings"] == [
        "a names gone.py, which is not in the repository."
    ]
    assert world.json("plan", "new", "A goal", "--dry-run", cwd=root)["status"] == "dry_run"
    assert not (root / ".ace-local").exists()


def test_an_edit_voids_the_approval_and_tasks_are_made_once(world):
    root = project(world, eyes={"enabled": False}, max_active=0)
    path = plan_file(world, task("a"), task("b", after=["a"]), questions=["Per user or per key?"])
    write(path, "\ufeff" + path.read_text().replace("\n", "\r\n"))
    first = world.json("plan", "submit", path, cwd=root)
    again = world.json("plan", "submit", path, cwd=root)
    assert (again["id"], again["case"]) == (first["id"], first["case"])
    plan = first["id"]
    assert "Answer its questions" in world.run("approve", plan, cwd=root, code=1).stderr
    world.run("hitl", "answer", first["case"], "Per key", cwd=root)
    world.run("advance", cwd=root)

    approval = asked(root, plan)
    assert "Per key" in approval.context
    world.run("hitl", "answer", approval.id, "yes", cwd=root)
    write(path, path.read_text().replace("after:", "afterr:"))
    world.run("advance", cwd=root)
    assert "afterr" in world.json("status", cwd=root, code=None)["needs"][0]["summary"]
    write(path, path.read_text().replace("afterr:", "after:").replace("Do b", "Delete it all"))
    world.run("advance", cwd=root)
    assert load_tasks(root).by_id == {}
    assert "+  title: Delete it all" in asked(root, plan, approval.id).context

    world.run("approve", plan, cwd=root)
    world.run("advance", cwd=root)
    made = load_made(root, plan)
    save_made(root, plan, {})  # As after a kill between making the tasks and saving their ids.
    world.run("advance", cwd=root)
    assert load_made(root, plan) == made
    assert {each.title: each.dependencies for each in load_tasks(root).by_id.values()} == {
        "Do a": (),
        "Delete it all": (made["a"],),
    }
    write_task(root, "t9", plan=["A person's own field."])
    save_made(root, plan, {})
    world.run("advance", cwd=root)
    assert load_made(root, plan) == made
    save_made(root, plan, {})
    world.run("plan", "cancel", plan, cwd=root)
    assert {each.id for each in load_tasks(root).by_id.values() if each.status == "cancelled"} == set(made.values())


@pytest.mark.slow
def test_a_planner_in_a_lab_gets_the_answers_and_the_no_and_its_worktrees_go(world):
    api = project(world, max_active=0)
    lab = world.lab("api", "web", settings=lab_settings())
    plan_file(world, task("a", project="api"), questions=["Per key?"], name="draft1")
    plan_file(world, task("a", project="api"), name="draft2")
    plan_file(world, task("a", project="api"), task("b", project="web"), name="draft3")
    submit = 'ls */README.md >"$TEST_WORLD/saw"; report 2>"$TEST_WORLD/early"; '
    submit += 'overseer plan submit "$TEST_WORLD/${task##*-}"'
    write(world.folder / "scripts/goal-planner", submit + "\n")
    plan = world.json("plan", "new", "Stop floods.", cwd=lab)["id"]
    assert world.json("plan", "new", "Stop floods.", cwd=lab)["id"] == plan

    question = asked(lab, plan)
    assert (world.folder / "saw").read_text().split() == ["api/README.md", "web/README.md"]
    assert "no plan has been submitted" in (world.folder / "early").read_text()
    world.run("hitl", "answer", question.id, "Per user", cwd=lab)
    second = asked(lab, plan, question.id)
    assert "Per user" in heard(world, f"goal-planner-plan-{plan}-draft2-1")[0]
    world.run("reject", plan, "--reason", "The client must back off too", cwd=lab)
    assert "+- key: b" in asked(lab, plan, second.id).context
    assert "back off too" in heard(world, f"goal-planner-plan-{plan}-draft3-1")[0]
    await_end(lab, f"plan-{plan}-draft3")
    assert len(world.git(api, "worktree", "list").splitlines()) == 1


@pytest.mark.slow
def test_an_overseer_may_submit_but_not_approve_and_hears_of_the_end_once(world):
    root = project(world, sections={"start": {"scope": "project"}})
    write(world.folder / "scripts/overseer.next", 'overseer ack --wake "$id"\n')
    world.run("start", cwd=root)
    overseer = as_seat(root, "overseer")
    plan = world.json("plan", "submit", plan_file(world, task("a")), cwd=root, env=overseer)["id"]
    assert "only the Captain" in world.run("approve", plan, cwd=root, env=overseer, code=1).stderr
    world.run("approve", plan, cwd=root)
    await_plan(root, plan, "awaiting_approval")
    world.run("approve", plan, cwd=root)
    wakes = wait_until(lambda: heard(world, "overseer")[1:], 240)
    assert f"plan:{plan}" in wakes[0] and "done" in wakes[0]
