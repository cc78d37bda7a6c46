"""The first screen, and answering from it."""

import threading

import pytest
from textual import events

from lab.cases import load_cases
from observe.status import feed
from overseer.board import commands, frame
from overseer.board.app import Board
from overseer.daemon.notifying import notify
from overseer.questions.secrets import ask_secret
from tests.support.board import HOSTILE, Captain, open_board, piloted
from tests.support.shipping import Job
from tests.support.trackers import write_case, write_task


def answers(root):
    return {case.id: case.answer for case in load_cases(root).items}


@piloted
async def test_a_quiet_lab_says_so_lists_the_keys_and_is_not_written_to(world):
    lab = world.lab("api")
    before = sorted(world.folder.rglob("*"))
    async with open_board(lab) as captain:
        await captain.see("Nothing needs you.", "No agent is running")
        screen = await captain.press("question_mark", then="Quit. The work goes on")
        screen += await captain.press(*["down"] * 10, then="Send a message")
        assert all(words in screen for words in ("Answer the", "Retry", "Prune", "Stop", "Pause", "search", "Go to"))
        await captain.press("escape", "enter", "a", "s", then="Nothing needs you.")
        await captain.press("q")
        assert captain.app.return_code == 0
    assert sorted(world.folder.rglob("*")) == before


@piloted
@pytest.mark.slow
async def test_needs_come_oldest_first_and_the_cursor_stays_with_its_row(world, monkeypatch):
    lab, api, web = world.lab("api", "web"), world.folder / "api", world.folder / "web"
    monkeypatch.setattr(feed, "SWEEP_SECONDS", 10_000)
    write_case(api, "q1", title="Newer?", created_at="2020-01-02T00:00:00Z")
    async with open_board(lab) as captain:
        await captain.see("Needs you (1)", "Newer?")
        write_case(web, "q2", title="Older?", created_at="2020-01-01T00:00:00Z", kind="approval")
        write_task(web, "t1", status=None)
        lines = (await captain.see("Needs you (3)", "Older?", "Newer?", "edit the file")).splitlines()[3:6]
        assert [line.strip("│ ▸").split()[1:4] for line in lines] == [
            ["web", "!", "approval"],
            ["api", "!", "question"],
            ["web", "?", "invalid"],
        ]
        assert [line.strip("│ ").rpartition("  ")[2] for line in lines] == ["review", "answer", "edit the file"]
        assert "Newer?" in captain.chosen
        await captain.press("end", then="$ (cd ../web && ${EDITOR:-vi}")
        await captain.pilot.click("Table", offset=(10, 2))
        assert "Older?" in captain.chosen


@piloted
async def test_only_the_root_that_changed_is_read_again(world, monkeypatch):
    lab = world.lab("api", "web")
    monkeypatch.setattr(feed, "SWEEP_SECONDS", 10_000)
    write_case(world.folder / "web", "q1")
    async with open_board(lab) as captain:
        web = captain.app.latest.status.projects[1]
        write_case(world.folder / "api", "q2")
        await captain.see("Needs you (2)")
        assert captain.app.latest.status.projects[1] is web


@piloted
async def test_an_answer_keeps_its_draft_and_may_begin_from_the_suggestion(world):
    lab, api = world.lab("api"), world.folder / "api"
    write_case(lab, "q1", title="The lab's own?", created_at="2020-01-01T00:00:00Z")
    write_case(api, "q1", suggestion="Postgres")
    async with open_board(lab) as captain:
        await captain.choose("Which store?")
        screen = await captain.press("enter", then="take the suggestion")
        assert any("Which store?" in line and "Postgres" in line for line in screen.splitlines())
        await captain.press("enter", then="the answer is empty")
        await captain.press("ctrl+t", "ctrl+j", *"-q1?", "tab", "q", "2", "escape", then="oldest first")
        assert answers(api) == {"q1": ""}
        await captain.press("a", then="take the suggestion")
        await captain.press("enter", then="Answered q1.")
        await captain.see("Needs you (1)")
        await captain.press("enter", then="Your answer")
        await captain.see("The lab's own?")
        await captain.press("x", "enter", then="Nothing needs you.")
    assert (answers(api), answers(lab)) == ({"q1": "Postgres\n-q1?"}, {"q1": "x"})


@piloted
async def test_a_case_that_changes_under_an_answer_is_shown_again_first(world):
    root = world.repo("api")
    write_case(root, "q1")
    async with open_board(root) as captain:
        await captain.press("enter", then="Your answer")
        await captain.see("A or B?")
        write_case(root, "q1", questions=["Drop the table?"])
        assert "Drop the table?" in await captain.press("y", "enter", then="The case has changed")
        assert answers(root) == {"q1": ""}
        await captain.press("enter", then="Nothing needs you.")
    assert answers(root) == {"q1": "y"}


@piloted
async def test_an_agent_cannot_answer_through_the_board(world, monkeypatch):
    root = world.repo("api")
    write_case(root, "q1")
    monkeypatch.setenv("OVERSEER_RUN", str(world.folder / "run"))
    async with open_board(root) as captain:
        await captain.press("enter", then="Your answer")
        await captain.see("A or B?")
        await captain.press("y", "enter", then="only the Captain answers")
    assert answers(root) == {"q1": ""}


@piloted
async def test_a_secret_is_masked_and_reaches_its_command_alone(world):
    root, got = world.repo("api"), world.folder / "got"
    ask_secret(root, "Publish?", "OTP", ["sh", "-c", 'echo "$OTP" > ../got'], root)
    async with open_board(root) as captain:
        await captain.press("enter", then="The value, masked")
        await captain.see("../got", "with the value in $OTP")
        captain.app.post_message(events.Paste("two\nlines"))
        await captain.see("That has several lines")
        captain.app.clear_notifications()
        screen = await captain.press(*"s3cr3t", "shift+home", "ctrl+c", "ctrl+x", then="••••••")
        assert ("s3cr3t" in screen, captain.app.clipboard) == (False, "")
        await captain.press("enter", then="Nothing needs you.")
        await captain.until(lambda: got.exists() and got.read_text() == "s3cr3t\n")
        assert not captain.app.drafts
    holders = [path for path in world.folder.rglob("*") if path.is_file() and b"s3cr3t" in path.read_bytes()]
    assert holders == [got]


def test_a_crash_does_not_print_a_secret(world, monkeypatch, capsys):
    root, value = world.repo("api"), "s3cr3t"[::-1]
    ask_secret(root, "Publish?", "OTP", ["true"], root)
    monkeypatch.setattr(commands, "run", lambda *args, given: 1 / 0)

    async def answer(pilot):
        while not pilot.app.latest.status:
            await pilot.pause(0.05)
        await pilot.press("enter")
        while not pilot.app.screen._case:
            await pilot.pause(0.05)
        await pilot.press(*value, "enter")

    piloted(Board(root).run_async)(headless=True, auto_pilot=answer)
    printed = "".join(capsys.readouterr())
    [traceback] = world.bugs()
    assert "a bug in Overseer stopped `overseer board`" in printed and "ZeroDivisionError" in traceback
    assert value not in printed + traceback


@piloted
async def test_an_approval_has_its_diffs_summary_beside_it(world):
    job = Job(world, world.repo("api")).configure()
    job.reviewed("[b]new.txt", "one\ntwo\n")
    job.merge()
    write_case(job.root, "q2", title="Lost?", kind="approval", base="--output=x", head="0" * 40)
    async with open_board(job.root, (120, 30)) as captain:
        await captain.choose("Lost?")
        await captain.see("Unknown: this repository lacks one of the commits.")
        await captain.choose("Merge t1")
        await captain.press("a", then="Your answer")
        await captain.see("1 file changed, +2 -0", "[b]new.txt | +2 -0")
        await captain.press(*"yes but", "enter", then="neither yes nor no")
        await captain.press("enter", then="neither yes nor no")
        assert set(answers(job.root).values()) == {""}
        await captain.press(*["backspace"] * 4, "enter", then="Needs you (1)")
    assert job.gate().status == "ready"


@piloted
async def test_a_status_that_is_slow_or_fails_is_marked_stale(world, monkeypatch):
    root, read_status, back = world.repo("api"), feed.read_status, threading.Event()

    def dead_disk(*args, **options):
        back.wait()
        raise OSError("the disk is gone")

    monkeypatch.setattr(frame, "_SLOW_READ", 0.1)
    async with open_board(root) as captain:
        monkeypatch.setattr(feed, "read_status", dead_disk)
        write_case(root, "q1")
        await captain.see("STALE: read")
        back.set()
        assert "Nothing needs you" not in await captain.see("STALE: read", "the disk is gone")
        monkeypatch.setattr(feed, "read_status", read_status)
        await captain.until(lambda: "Which store?" in captain.screen and "STALE" not in captain.screen)


@piloted
async def test_what_the_eyes_last_saw_is_marked_and_takes_no_action_until_the_lab_is_read(world, monkeypatch):
    root, read_status, read = world.repo("api"), feed.read_status, threading.Event()
    write_case(root, "q1")
    notify(root, all_read=True)
    write_case(root, "q1", answer="A")
    monkeypatch.setattr(feed, "read_status", lambda *args, **options: read.wait() and read_status(*args, **options))
    async with Board(root).run_test() as pilot:
        captain = Captain(pilot)
        await captain.see("Which store?", "(as last seen)", "reading…")
        assert "Your answer" not in await captain.press("enter")
        read.set()
        await captain.see("Nothing needs you.")


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
@pytest.mark.parametrize("kind", HOSTILE)
@pytest.mark.slow
@piloted
async def test_a_hostile_title_is_text_on_every_screen_and_breaks_no_frame(world, kind, size):
    title, shown = HOSTILE[kind]
    root = world.repo(title[:40].replace("/", ""))
    Job(world, root).accept(title)
    write_task(root, "t1", title, title=title)
    write_case(root, "q1", title=title, suggestion=title, questions=[title + "?"])

    async def check(*keys, then):
        await captain.press(*keys)
        lines = (await captain.see(then, shown)).splitlines()
        assert [strip.cell_length for strip in captain.strips] == [size[0]] * size[1]
        assert all(line[0] in "│╭╰ " and line[-1] in "│╮╯ " for line in lines), captain.screen
        assert not any(character in "\x1b\a\u202e" for line in lines for character in line)

    async with open_board(root, size) as captain:
        await check(then="Suggestion")
        await check("enter", then="take the suggestion")
        await check("escape", "2", then="Needs  ")
        await check("p", then="Would pause")
        await check("escape", "enter", "down", then="Report of")
        await check("enter", "down", then="Gate: ")
