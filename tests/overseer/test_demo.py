import re
from pathlib import Path

import pytest

from tests.support.agents import await_screen, in_terminal
from tests.support.world import wait_until


@pytest.mark.slow
def test_the_demo_runs_the_main_job_and_leaves_nothing(world):
    shown = world.run("demo", cwd=world.folder).stdout
    assert re.search(r"overseer approve plan-\w+ --head \w{12},\w{12}", shown)
    assert "NOTES.md | +2 -0" in shown and "NOTES.md | +1 -0" in shown
    assert len(re.findall(r"─ (api|web)/.*  done\n", shown.partition("One approval merges")[2])) == 3
    assert not re.search("eyes|wake|assembly|private|overseer's", shown)
    assert not Path(re.search(r"are in (\S+),", shown)[1]).exists()
    wait_until(lambda: not world.processes())
    assert world.files_at_home() == [".ace/overseer/config.yml", ".gitconfig"]


@pytest.mark.slow
def test_on_a_terminal_the_demo_offers_to_attach(world):
    terminal = in_terminal(world, "demo", cwd=world.folder)
    await_screen(terminal, "to talk to?", timeout=240)
    terminal("send-keys", "y", "Enter")
    await_screen(terminal, "Look at api's?")
    terminal("send-keys", "y", "Enter")
    await_screen(terminal, "0:overseer-api")
    terminal("send-keys", "C-b", "d")
    assert "files are gone" in await_screen(terminal, "exit 0")
