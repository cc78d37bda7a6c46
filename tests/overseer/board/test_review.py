"""Reviewing approvals, and handing over work, in the board."""

import pytest

from lab.cases import load_cases
from lab.tasks import load_tasks
from lab.work.approvals import decision
from overseer import questions
from overseer.board import review
from tests.support import autopilot
from tests.support.agents import await_screen, heard, in_terminal, scripted
from tests.support.board import open_board, piloted
from tests.support.shipping import Job
from tests.support.trackers import write_case
from tests.support.world import wait_until

CODE = "def port():\n    return 8080\n"


def waiting(world, root, task="t1", name="app.py", text=CODE, **ship):
    """A reviewed task whose approval is open."""
    job = Job(world, root, task).configure(**ship)
    job.reviewed(name, text)
    job.merge()
    return job


def answers(root):
    return {case.task or case.id: case.answer for case in load_cases(root).items if case.answer}


@pytest.mark.slow
def test_ten_approvals_in_a_real_terminal_take_one_key_each(world):
    lab = world.lab("api", "web")
    roots = {f"t{number}": world.folder / ("api", "web")[number % 2] for number in range(10)}
    jobs = {task: waiting(world, root, task, f"{task}.py", verify=[]) for task, root in roots.items()}
    order = [need["summary"].split()[1].rstrip(":") for need in world.json("status", cwd=lab)["needs"]]
    terminal, pressed = in_terminal(world, "board", cwd=lab, size=(80, 24)), []

    def press(*keys):
        pressed.extend(keys)
        terminal("send-keys", *keys)

    def shows(*texts):
        wait_until(lambda: all(text in terminal("capture-pane", "-p") for text in texts), 60)

    shows("Needs you (10)", "enter review")
    press("Enter")
    for task in order[:-1]:
        shows(f"Task {task}", f"{task}.py", "return 8080", "y approve")
        press("y")
    assert len(pressed) == 1 + 9

    last = order[-1]
    shows(f"Task {last}", "y approve")
    press("End", "c", "why not say 443?", "Enter", "k", "c", "Name it.", "Enter", "n", "Enter")  # All typed ahead.
    await_screen(terminal, "Nothing needs you.")

    given = answers(roots["t0"]) | answers(roots["t1"])
    assert [jobs[task].gate().status for task in order] == ["ready"] * 9 + ["blocked"]
    comments = f"{last}.py:1: Name it.\n    > def port():\n\n{last}.py:2: why not say 443?\n    > return 8080"
    assert comments in given[last]
    jobs[last].merge()
    assert comments in jobs[last].work.upcoming.reason


@piloted
async def test_an_approval_shows_the_task_the_evidence_and_a_coloured_diff(world):
    root = world.repo("api")
    job = waiting(
        world, root, text=CODE + "admin = '\u202e\x1b[2J[b]'\n", steps=[{"name": "deploy", "command": ["true"]}]
    )
    asked = {"default": "8080", "default_at": "2020-01-01T00:00:00Z"}
    write_case(root, "q1", title="Which port?", task="t1", **asked)
    async with open_board(root, (120, 36)) as captain:
        await captain.press("enter", then="y approve")
        screen = await captain.see("Task t1", "Done.", "Looks right.", "✓ verify", "Which port? → 8080", "deploy")

        assert "1 file, +3 -0" in screen and r"3 +admin = '\u202e\x1b[2J[b]'" in screen
        assert job.work.assignments[0].head not in screen
        [added] = [part for strip in captain.strips for part in strip if "return 8080" in part.text]
        assert added.style.color.number == 2


@piloted
async def test_after_rework_it_opens_on_what_changed_since_the_last_look(world):
    job = waiting(world, world.repo("api"))
    job.approve("no, use a setting")
    job.merge()
    job.reviewed("settings.py", "PORT = 443\n")
    job.merge()
    async with open_board(job.root, (120, 36)) as captain:
        await captain.press("enter", then="Since you last looked: 1 file, +1 -0 (in all: 2 files, +3 -0)")
        assert "return 8080" not in await captain.see("PORT = 443", "no, use a setting")
        await captain.press("d", then="return 8080")


@piloted
async def test_a_held_key_or_a_typed_word_approves_nothing(world, monkeypatch):
    job = waiting(world, world.repo("api"))
    async with open_board(job.root) as captain:
        await captain.press("enter", then="y approve")
        monkeypatch.setattr(review, "ARMING_SECONDS", 600)
        screen = await captain.press(*"whyyy")
        assert "y approve" not in screen and "Approving" not in screen
    assert answers(job.root) == {}


@piloted
async def test_unsent_comments_are_not_lost_by_one_key(world):
    job = waiting(world, world.repo("api"))
    async with open_board(job.root) as captain:
        await captain.press("enter", then="y approve")
        await captain.press("n", "enter", then="Say what must change")
        await captain.press("end", "c", *"Hmm", "enter", then="● Hmm")
        await captain.see("y approve")
        await captain.press("y", then="You have 1 unsent comment")
        await captain.press("escape", "q", then="1 unsent comment would be lost")
        await captain.press("escape", "enter", then="reject with 1 comment")
    assert answers(job.root) == {}


@piloted
async def test_a_commit_that_came_after_the_one_on_screen_is_not_approved(world):
    job = waiting(world, world.repo("api"))
    async with open_board(job.root, (120, 36)) as captain:
        await captain.press("enter", then="y approve")
        job.reviewed("backdoor.py", "open = True\n")
        job.merge()
        await captain.press("y", then="Nothing was sent")
        await captain.see("(1 more)", "outdated")
        await captain.press("s", then="Since you last looked")
        await captain.see("backdoor.py")
    assert answers(job.root) == {}


@pytest.mark.slow
@piloted
async def test_a_huge_diff_and_a_binary_file_can_be_paged_through(world):
    job = Job(world, world.repo("api")).configure()
    job.commit("big.txt", "".join(f"line {number}\n" for number in range(1, 50_001)))
    job.commit("min.js", "x" * 3_000_000 + "\n")
    job.reviewed("logo.png", b"\x89PNG\0\1\2")
    job.merge()
    async with open_board(job.root) as captain:
        await captain.press("enter", then="3 files, +50,001 -0")
        await captain.see("xxx→", "file 1 of 3")  # It has a flag.
        await captain.press("]", "]", then="binary file, not shown")
        await captain.press("k", then="50000 +line 50000")


@pytest.mark.parametrize(("keys", "verdict"), [(["y"], "yes"), (["n", *"Not on a Friday", "enter"], "no")])
@piloted
async def test_an_approval_with_no_commit_is_decided_with_the_same_keys(world, keys, verdict):
    root = world.repo("api")
    questions.ask(root, "Drop the old table?", kind="approval", context="It has no readers.")
    async with open_board(root) as captain:
        await captain.press("enter", then="y approve")
        await captain.see("It has no readers.")
        await captain.press(*keys, then="Nothing needs you.")
    assert [decision(case) for case in load_cases(root).items] == [verdict]


@piloted
async def test_an_agents_approval_takes_a_qualified_answer_after_a_warning(world):
    root = world.repo("api")
    write_case(root, "q1", kind="approval", asked_by="overseer")
    async with open_board(root) as captain:
        await captain.press("a", then="A or B?")
        await captain.press(*"only A", "enter", then="Enter again sends it")
        assert answers(root) == {}
        await captain.press("enter", then="Nothing needs you.")
    assert answers(root) == {"q1": "only A"}


@piloted
async def test_a_task_is_added_from_an_empty_list_and_cancelled(world):
    root = world.repo("api")
    async with open_board(root) as captain:
        await captain.see("t add task")
        await captain.press("t", *"-q Limit", "escape", "t", "ctrl+j", *"Per key.", "enter", then="Created")
        [task] = load_tasks(root).by_id.values()
        assert (task.title, task.page.body.split()[-2:]) == ("-q Limit", ["Per", "key."])

        await captain.press("2", "enter", then="-q Limit")
        await captain.choose(task.id)
        await captain.press("C", then="+status: cancelled")
        await captain.press("y")
        await captain.until(lambda: load_tasks(root).get(task.id).status == "cancelled")


@piloted
@pytest.mark.slow
async def test_a_task_is_run_taken_up_after_a_halt_and_approved(world):
    root = autopilot.project(world, "t1", critical_paths=["t1.txt"])
    async with open_board(root, (120, 36)) as captain:
        await captain.press("2", "enter", then="Task t1")
        await captain.choose("t1")
        await captain.press("R", then="Would hand over t1")
        await captain.press("y")
        await captain.until(lambda: "awaiting approval" in captain.screen, 60)  # Two agents and `verify` come first.

        world.run("stop", "--all", "--yes", cwd=root)
        await captain.press("1", then="carry on")
        await captain.choose("halted")
        await captain.press("enter", then="Run `overseer run`?")
        await captain.press("y", then="Needs you (1)")

        await captain.press("enter", then="y approve")
        await captain.see("Asks because", "t1.txt matches the critical path")
        await captain.press("y")
        await captain.until(lambda: load_tasks(root).get("t1").status == "done")


@piloted
async def test_a_message_reaches_the_overseer_and_stays_a_draft_if_it_does_not(world):
    root = world.repo("api", scripted(start={"scope": "project"}))
    world.run("start", cwd=root)
    async with open_board(root) as captain:
        await captain.see("m message")
        await captain.press("m", *"Add limits", "enter")
        await captain.until(lambda: "Add limits" in heard(world)[-1] and not captain.app.doing)

        await captain.press("m", *"Too late")
        world.run("stop", cwd=root)
        await captain.press("enter", then="Not done")
        assert list(captain.app.drafts.values()) == ["Too late"]
