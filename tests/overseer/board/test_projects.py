"""The projects, a task's page, panes and logs, and the actions on them."""

from dataclasses import replace

import pytest

from lab import jobs, runs
from lab.capacity import slots
from lab.work import save_work
from lab.work.shipment import Publication, Shipment
from observe.ledger import snapshot
from observe.reading import Reading
from observe.rows import make_row
from observe.status import feed
from tests.support import work as delegated
from tests.support.agents import await_agent, kill_agent, scripted, set_mode, state
from tests.support.board import open_board, piloted
from tests.support.eyes import await_wake, watched_project
from tests.support.loopback import Response, serve
from tests.support.shipping import Job
from tests.support.trackers import write_task
from tests.support.world import wait_until


@pytest.fixture(autouse=True)
def no_safety_net(monkeypatch):
    monkeypatch.setattr(feed, "SWEEP_SECONDS", 10_000)


@piloted
async def test_a_project_follows_its_agent_and_the_eyes(world):
    root = watched_project(world)
    world.run("start", cwd=root)
    async with open_board(root) as captain:
        await captain.press("2", then="idle")
        set_mode(world, "api", "busy")
        write_task(root, "t1", "# Add a probe", status="draft")
        await_wake(world, 1)
        # Needs, pending rows, wakes, tasks, coworkers and PRs.
        await captain.until(lambda: captain.chosen.split()[4:10] == ["0", "1", "1", "1", "0", "0"])
        assert captain.chosen.split()[1:3] == ["api", "working"]
        await captain.press("enter", then="Add a probe")
        kill_agent(root)
        await captain.see("dead", "1 failure")
        await captain.press("1", then="the overseer has died")


@piloted
async def test_stale_and_missing_data_are_marked_in_words(world):
    lab, api = world.lab("api", "gone"), world.folder / "api"
    (world.folder / "gone").rename(world.folder / "moved")
    facts = {"repo": "team/api", "number": 7, "title": "Fix it", "url": "", "event": "open", "result": "failure"}
    rows = [make_row(f"{kind}:github/team/api#7", "remote:github", "", facts) for kind in ("pr", "pr-checks")]
    snapshot.save(api, {"remote:github": Reading(rows)})
    write_task(api, "t1", status=None)
    async with open_board(lab, (120, 30)) as captain:
        await captain.press("2", "end", then="no folder")
        assert captain.chosen.split()[1:5] == ["gone", "invalid", "?", "?"]
        await captain.press("up")
        assert all(words in captain.chosen for words in ("0 (stale)", "0+?", "1 (stale)", "off"))
        await captain.press("enter", "end", then="team/api#7")
        await captain.see("open (stale)", "checks: failure", "incomplete: 1 unreadable")


@piloted
async def test_a_tasks_page_has_its_roles_its_gate_and_its_logs(world):
    job = Job(world, world.repo("api")).configure(verify=[["echo", "all well"]])
    head = job.reviewed()
    async with open_board(job.root, (120, 30)) as captain:
        await captain.press("2", "enter", "down", "enter", then=f"Gate: blocked, {head[:7]} into main")
        await captain.see("worker #1", "✓ verify", "✓ review", "✗ approval", "overseer merge --task t1")
        await captain.choose("reviewer #1")
        await captain.see("Looks right.")
        await captain.choose(f"log: verify {head[:7]}")
        await captain.see(f"Log of verify {head[:7]}", "│ all well")
        job.approve()
        await captain.see("Gate: ready", "✓ approval")


@piloted
async def test_the_gate_of_a_published_task_is_shown_without_asking_its_forge(world):
    requests = []
    with serve(lambda request: requests.append(request) or Response(status=404)) as url:
        world.settings(world.home, {"servers": {"work": {"kind": "gitea", "url": url}}})
        job = Job(world, world.repo("api")).configure(server="work", repo="team/api")
        world.git(job.root, "remote", "add", "origin", f"{url}/team/api.git")
        head = job.reviewed()
        pull = Publication("work", "team/api", "marker", 7, f"{url}/team/api/pulls/7", (head,))
        save_work(job.root, replace(job.work, shipment=Shipment(pull)))

        async with open_board(job.root, (120, 30)) as captain:
            await captain.press("2", "enter", "down", "enter", then="Gate: ")
            await captain.see("? pull request", "✓ review")
        assert requests == []

        job.gate()
        assert requests, "the command itself does ask this forge"


@piloted
@pytest.mark.slow
async def test_a_log_is_followed_and_searched(world):
    job = Job(world, world.repo("api"))
    log = jobs.wait(jobs.start(job.root, "t1", "setup", [["seq", "-f", "line %g.", "200"]], job.root, 60)).log

    def append(text):
        with log.open("a") as file:
            file.write(text)

    async with open_board(job.root) as captain:
        await captain.press("2", "enter", "down", "enter", then="log: setup")
        await captain.press("enter", then="following")
        append("10%\r\x1b[32m[b]Done\x1b[0m\r\n")
        await captain.see("line 200.", "│ [b]Done  ", " following")
        assert "line 7." in await captain.press("slash", *"NE 7", "enter", then="match 1 of 11, not following")
        assert "line 79." in await captain.press("N", then="match 11 of 11")
        append("line 7 again\n")
        assert "again" not in await captain.see("match 11 of 12")
        await captain.press("n", "n", then="match 1 of 12")
        await captain.press("f", then="line 7 again")
        await captain.press("slash", *"(q", "enter", then="no matching, following")
        log.unlink()
        await captain.see("STALE", "line 7 again")
        await captain.press("escape", then="Gate")


@piloted
async def test_a_pane_is_shown_but_takes_no_key_and_one_key_goes_to_it(world, monkeypatch):
    root = world.repo("api", scripted(start={"scope": "project", "first_turn_timeout": 0.2}))
    set_mode(world, "api", "dialog")
    world.run("start", cwd=root, code=None)
    run = runs.latest(root)
    world.tmux("new-session", "-d", "-s", "desk", "sleep 600")
    world.tmux("-L", "terminal", "new-session", "-d", f"env -u TMUX tmux -S {run.server} attach -t desk")
    wait_until(world.clients)
    monkeypatch.setenv("TMUX", f"{run.server},0,0")
    async with open_board(root) as captain:
        await captain.see("go to its pane", "Do you trust this folder?")
        await captain.press("v", then="(read-only)")
        await captain.press("y", "enter", then="Do you trust this folder?")
        assert world.screen(run.pane).strip() == "Do you trust this folder?"
        await captain.press("escape", "enter")
        await captain.until(lambda: [client.pane_id for client in world.clients()] == [run.pane])


@piloted
async def test_pausing_and_resuming_a_lab_is_cancelled_unless_chosen(world):
    lab = world.lab("api")
    async with open_board(lab) as captain:
        await captain.press("2", then="(lab)")
        for refusal in ("enter", "escape", "n"):
            await captain.press("p", then="Would pause")
            assert "Pause lab?" not in await captain.press(refusal)
        assert (slots.pause_of(lab), captain.app.doing) == (None, [])
        await captain.press("p", "right", "enter", then="p resume")
        await captain.until(lambda: captain.screen.count("none paused") == 2)
        assert slots.pause_of(lab) == ""
        await captain.press("p", "y", then="p pause")
        await captain.until(lambda: "none paused" not in captain.screen)
        assert slots.pause_of(lab) is None


@piloted
@pytest.mark.slow
async def test_a_coworker_is_stopped_retried_and_pruned(world):
    root = delegated.project(world, "t1")
    set_mode(world, "t1", "busy")
    tree = world.json("work-on", "--task", "t1", cwd=root)["worktree"]
    async with open_board(root, (120, 30)) as captain:
        await captain.press("2", "enter", "down", then="Pane of api's worker-t1-1")
        await captain.press("x", then="not done or cancelled")
        assert "1 live agent" in await captain.press("y", then="Not done")
        await captain.press("escape", "s", then="would be stopped")
        assert state(root, "worker-t1-1").agent == "working"
        await captain.press("y", "1", then="was stopped without a report")
        await captain.press("enter", then="Would launch worker-t1-2")
        await captain.press("y", then="t1: started")
        await captain.see("Nothing needs you.")
        world.run("cancel", "--task", "t1", cwd=root)
        await captain.press("2", "x", then="would remove")
        await captain.press("y", then="t1: removed")
    assert tree not in world.git(root, "worktree", "list")


@piloted
async def test_closing_the_board_stops_neither_an_agent_nor_a_command_that_it_began(world):
    root = delegated.project(world, "t1")
    set_mode(world, "t1", "busy")
    world.run("work-on", "--task", "t1", cwd=root)
    kill_agent(root, "worker-t1-1")
    async with open_board(root) as captain:
        await captain.press("r", "y", then="Running retry")
        await captain.press("q")
    await_agent(root, "working", "worker-t1-2")
