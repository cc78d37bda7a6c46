import os
import signal
import subprocess
from dataclasses import replace

import pytest

from lab.capacity import slots
from lab.roots import state_dir
from lab.work import Assignment, Work, save_work
from observe.ledger import snapshot
from observe.reading import Fault, Reading
from observe.rows import make_row
from observe.status import wording
from observe.status.reading import read_status
from tests.support import work as delegated
from tests.support.agents import await_agent, await_screen, in_terminal, kill_agent, scripted, set_mode
from tests.support.eyes import await_wake, kill_eyes, watched_project
from tests.support.trackers import write_case, write_task
from tests.support.world import wait_until, write


def read_needs(root):
    return read_status(root, quick=True).needs


def kinds(root):
    return [(need.kind, need.command) for need in read_needs(root)]


def test_a_quiet_project_needs_nothing_and_is_not_written_to(world):
    root = world.repo("api")
    before = sorted(world.folder.rglob("*"))
    page = world.run("status", cwd=root).stdout
    assert page.startswith("Nothing needs you.")
    assert page.splitlines()[-1].split() == ["api", "none", "none"]
    assert world.run("status", "--line", cwd=root).stdout == "overseer: no agents\n"
    assert sorted(world.folder.rglob("*")) == before


def test_a_lab_lists_needs_oldest_first_and_a_broken_project_hides_no_other(world):
    lab, api, web = world.lab("api", "web", "gone"), world.folder / "api", world.folder / "web"
    (world.folder / "gone").rename(world.folder / "moved")
    write_case(api, "q1", created_at="2020-01-02T00:00:00Z", title="[red]Which\x1b[2J 店?", suggestion="A")
    write_case(web, "q2", created_at="2020-01-01T00:00:00Z", kind="approval")
    write_case(api, "q3", answer="A")
    write_case(api, "r1", type="report")
    os.utime(write_task(api, "t1", status=None), (2e9, 2e9))
    os.utime(world.settings(web, {"eyes": {"intervall": 1}}), (2e9, 2e9 + 1))
    os.utime(write(state_dir(web) / "damaged/store.db", "damaged"), (2e9, 2e9 + 2))

    status = read_status(lab)
    assert [(need.project, need.kind, need.severity) for need in status.needs] == [
        ("web", "approval", "blocker"),
        ("api", "question", "blocker"),
        ("lab", "invalid", "missing_data"),
        ("api", "invalid", "missing_data"),
        ("web", "invalid", "missing_data"),
        ("web", "degraded", "missing_data"),
    ]
    assert status.needs == read_needs(lab)
    assert [need.key for need in read_needs(api)] == [need.key for need in status.needs if need.project == "api"]
    assert (status.projects[0].tasks.complete, status.projects[1].work) == (False, ())
    assert "no folder" in status.projects[2].problem
    assert wording.line(status) == "overseer: 2 blockers, 4 unknown, no agents"
    page = world.run("status", cwd=lab).stdout
    assert "[red]Which [2J 店? (with a suggestion)" in page
    assert "$ (cd ../api && overseer hitl answer q1)" in page
    assert [each["id"] for each in world.json("status", "api", cwd=lab)["projects"]] == ["api"]


def test_tasks_and_worktrees_are_counted(world):
    root, tree = world.repo("api"), world.folder / "tree"
    moved = write_task(root, "t1", status="done")
    write_task(root, "t2")
    world.git(root, "add", ".")
    world.git(root, "commit", "-qm", "Tasks")
    moved.parent.rename(moved.parent.with_name("renamed"))
    write_task(root, "t3", dependencies=["t2"])
    write_task(root, "p1", folder="_overseer")
    for name in ("tree", "lost", "broken"):
        world.git(root, "worktree", "add", "-q", world.folder / name)
    delegated.commit(world, tree)
    write(tree / "draft.txt", "")
    (world.folder / "lost/.git").unlink()
    write(root / ".git/worktrees/broken/index", "damaged")
    slots.set_pause(root, "lunch")

    [project] = read_status(root).projects
    assert wording.task_words(project.tasks) == "2 pending, 1 done (1 ready, 2 uncommitted)"
    seen = {each.branch: (each.dirty, each.ahead, each.missing) for each in project.worktrees}
    assert seen == {"tree": (1, 1, False), "lost": (None, None, True), "broken": (None, None, False)}
    assert [need.kind for need in project.needs] == ["degraded"]
    assert read_needs(root) == ()  # Only `git status` meets the damage.
    assert "api is paused (lunch)" in world.run("status", cwd=root).stdout


def test_pull_requests_are_what_the_eyes_last_saw(world):
    root = world.repo("api", {"observe": {"remote": {"pull_requests": ["https://github.com/team/api/pull/7"]}}})

    def pulls(readings):
        snapshot.save(root, readings)
        return read_status(root).projects[0].pull_requests

    facts = {"repo": "team/api", "number": 7, "title": "Fix", "url": "", "event": "open", "result": "failure"}
    rows = [make_row(f"{kind}:github/team/api#7", "remote:github", "", facts) for kind in ("pr", "pr-checks")]
    assert wording.pull_words(pulls({})) == "?"
    assert wording.pull_words(pulls({"remote:github": Reading(rows, Fault("auth", "No."))})) == "1+?"
    seen = pulls({"remote:github": Reading(rows)})
    assert (wording.pull_words(seen), seen.items[0].checks) == ("1 (stale)", "failure")
    assert "team/api#7" in world.run("status", cwd=root).stdout


def test_an_overseer_through_its_troubles(world):
    root = world.repo("api", scripted(start={"scope": "project"}))
    set_mode(world, "api", "error")
    world.run("start", cwd=root, code=None)
    assert kinds(root) == [("first_turn", "overseer start --scope project")]
    set_mode(world, "api", "ask")
    world.run("start", cwd=root, code=None)
    await_agent(root, "blocked")
    assert kinds(root) == [("dialog", "overseer attach")]
    set_mode(world, "api", "")
    await_agent(root, "idle")
    assert kinds(root) == []
    set_mode(world, "api", "error")
    world.run("send", ".", "Hello", cwd=root, code=1)
    assert kinds(root) == [("turn_failed", "overseer attach")]
    kill_agent(root)
    assert kinds(root) == [("dead", "overseer start --scope project")]
    world.run("stop", cwd=root)
    assert (kinds(root), read_status(root).projects[0].agent.state) == ([], "stopped")


def test_a_silent_agent_is_unknown_and_never_idle(world):
    root = world.repo("api", scripted(start={"scope": "project", "first_turn_timeout": 0.2}))
    set_mode(world, "api", "dialog")
    world.run("start", cwd=root, code=None)
    assert kinds(root) == [("unconfirmed", "overseer attach")]


def test_an_open_breaker_and_dead_eyes_are_needs(world):
    root = watched_project(world, max_wakes_per_hour=1)
    write_task(root, "t1")
    world.run("start", cwd=root)
    await_wake(world, 1)
    wait_until(lambda: read_status(root).projects[0].wakes_last_hour == 1)
    assert kinds(root) == [("breaker", "overseer eyes resume")]
    assert wording.pending_words(read_status(root).projects[0]) == "1"
    kill_eyes(root)
    assert kinds(root)[1:] == [("eyes", "overseer eyes start")]
    assert wording.pending_words(read_status(root).projects[0]) == "1 (stale)"


def test_a_coworker_that_goes_quiet_is_a_need_until_its_task_is_cancelled(world):
    root = delegated.project(world, "t1", max_launches_per_day=1)
    set_mode(world, "t1", "busy")
    world.run("work-on", "--task", "t1", cwd=root)
    assert [kind for kind, _ in kinds(root)] == ["budget_spent"]
    assert wording.work_words(read_status(root).projects[0].work[0]) == "worker #1 confirmed, working"
    set_mode(world, "t1", "")
    delegated.await_idle(root, "t1")
    assert kinds(root)[1:] == [("stale", "overseer handoff --task t1 --role worker --reason TEXT")]
    assert "1 live agent" in world.json("prune", "--dry-run", cwd=root)["message"]
    world.run("cancel", "--task", "t1", cwd=root)
    assert [kind for kind, _ in kinds(root)] == ["budget_spent"]
    world.run("prune", "--yes", cwd=root)
    assert world.panes() == []
    assert (read_status(root).projects[0].work, read_status(root).projects[0].worktrees) == ((), ())


@pytest.mark.parametrize(("attempt", "kind", "verb"), [(1, "work_failed", "handoff"), (3, "attempts_spent", "retry")])
def test_failed_work_is_a_need_while_its_task_is_open(world, attempt, kind, verb):
    root = world.repo("api")
    write_task(root, "t1", status="in-progress")
    failed = Assignment("a1", "worker", attempt, "r1", "failed", failure="tests fail", ended_at=5)
    work = Work("t1", "A task", False, root.with_name("t1"), "t1", "main", None, ("worker",))
    save_work(root, replace(work, assignments=(failed,)))
    [need] = read_needs(root)
    assert (need.kind, need.since, need.command.split()[1]) == (kind, 5, verb)
    assert need.summary.endswith("tests fail")
    write_task(root, "t1", status="cancelled")
    assert read_needs(root) == ()


def test_status_flat_out_never_gets_in_the_way_of_a_commit(world):
    root, tree = world.repo("api"), world.folder / "tree"
    write_task(root, "t1")
    world.git(root, "worktree", "add", "-q", tree)
    loop = "for n in $(seq 30); do touch README.md; echo $n > f; git add -A && git commit -qm $n || exit 1; done"
    loops = [subprocess.Popen(["sh", "-c", loop], cwd=each, stderr=subprocess.PIPE) for each in (root, tree)]
    while any(each.poll() is None for each in loops):
        assert read_status(root).needs == ()
    assert [(each.communicate()[1], each.returncode) for each in loops] == [(b"", 0)] * 2

    indexes = [root / ".git/index", root / ".git/worktrees/tree/index"]
    for each in (root, tree):
        os.utime(each / "README.md", (1, 1))  # A plain `git status` would now rewrite the index.
    before = [index.read_bytes() for index in indexes]
    assert read_status(root).projects[0].worktrees[0].ahead == 30
    assert [index.read_bytes() for index in indexes] == before


def test_watch_follows_changes_on_a_terminal_and_in_a_pipe(world):
    root = world.repo("api")
    screen = in_terminal(world, "status", "--watch", cwd=root, size=(80, 24))
    with world.spawn("status", "--watch", cwd=root) as piped:
        assert piped.stdout.readline() == "Nothing needs you.\n"
        await_screen(screen, "Nothing needs you.")
        write_case(root, "q1")
        assert "Nothing needs you." not in await_screen(screen, "overseer hitl answer q1")
        assert any("Which store?" in line for line in piped.stdout)
        piped.send_signal(signal.SIGINT)
        assert piped.wait() == 0


def test_a_task_from_outside_is_a_need_until_it_is_approved(world):
    root = world.repo("api")
    write_task(root, "t1", "# Greet\n\nIntake: https://git.example.test/team/api/issues/7")

    def standing():
        status = world.json("status", cwd=root)
        return [need["command"] for need in status["needs"]], status["projects"][0]["tasks"]["ready"]

    assert standing() == (["overseer approve t1"], 0)
    world.run("task", "approve", "t1", cwd=root)
    assert standing() == ([], 1)
