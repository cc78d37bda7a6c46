"""The real command on a real terminal."""

import re
import sys

from rich.cells import cell_len

from lab import runs
from lab.runs.messages import send
from tests.support.agents import await_agent, await_screen, in_terminal, set_mode, state
from tests.support.board import HOSTILE
from tests.support.eyes import await_wake, named, watched_project
from tests.support.trackers import write_case
from tests.support.world import wait_until


def test_an_answer_on_the_board_wakes_the_agent_that_asked(world):
    root = watched_project(world)
    world.run("start", cwd=root)
    terminal, run = in_terminal(world, "board", cwd=root, size=(80, 24)), runs.latest(root)
    await_screen(terminal, "Nothing needs you.")
    set_mode(world, "api", "busy")
    with runs.hold_seat(root):
        send(run.folder, "Carry on", "send")
    await_agent(root, "working")
    case = world.json("hitl", "ask", "Which store?", cwd=root, env={"OVERSEER_RUN": str(run.folder)})["id"]
    set_mode(world, "api", "")

    await_screen(terminal, f"case {case}, from overseer")
    terminal("send-keys", "Enter")
    await_screen(terminal, "Your answer")
    await_screen(terminal, f"case {case}")
    terminal("send-keys", "Postgres", "C-j", "店", "Enter")
    assert list(named(await_wake(world, 1))) == [f"hitl:{case}"]
    assert world.json("hitl", "show", case, cwd=root)["answer"] == "Postgres\n店"
    await_screen(terminal, "Nothing needs you.")

    terminal("send-keys", "2")
    await_screen(terminal, "g go to")
    terminal("send-keys", "g")
    await_screen(terminal, "overseer-api")
    terminal("send-keys", "C-b", "d")
    await_screen(terminal, "g go to")
    terminal("send-keys", "q")
    await_screen(terminal, "exit 0")
    assert (state(root).agent, world.json("eyes", "status", cwd=root)["running"]) == ("idle", True)


def test_without_colour_all_is_still_said_and_no_title_moves_a_frame(world):
    root = world.repo("api")
    for name, (title, _) in HOSTILE.items():
        write_case(root, name, title=title)
    world.env["NO_COLOR"] = "1"
    terminal = in_terminal(world, "board", cwd=root, size=(80, 24))
    screen = await_screen(terminal, "─ Question")
    assert all(words in screen for words in ("▸", "! question", *(shown for _, shown in HOSTILE.values())))
    assert {(cell_len(line), line[-1] in "│╮╯") for line in screen.splitlines()[1:-1]} == {(80, True)}
    styles = set(re.findall(r"\d+", " ".join(re.findall(r"\x1b\[([\d;]*)m", terminal("capture-pane", "-p", "-e")))))
    assert "1" in styles and styles <= {"0", "1", "2", "4", "7", "39", "49"}
    assert terminal("display-message", "-p", "#{pane_title}") != "title"
    terminal("resize-window", "-x", "120", "-y", "30")
    wait_until(lambda: "─" * 100 in terminal("capture-pane", "-p"))


def test_the_board_needs_a_terminal_and_no_other_command_loads_textual(world):
    root = world.repo("api")
    assert "overseer status" in world.run("board", cwd=root, code=1).stderr
    loaded = "import sys; {}; print(*sorted({{'textual', 'pydantic'}} & set(sys.modules)))".format
    every = "from overseer.cli import cli; [cli.get_command(None, name) for name in cli.list_commands(None)]"
    assert "textual" not in world.call(sys.executable, "-c", loaded(every))
    assert world.call(sys.executable, "-c", loaded("import overseer.board.app")) == "textual"
