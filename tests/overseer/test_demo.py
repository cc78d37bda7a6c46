import re
from pathlib import Path

from tests.support.agents import await_screen, in_terminal
from tests.support.world import wait_until


def test_the_demo_runs_the_main_job_and_leaves_nothing(world):
    shown = world.run("demo", cwd=world.folder).stdout
    assert len(re.findall(r"started +confirmed", shown)) == len(re.findall(r"reused +confirmed", shown)) == 3
    assert "hitl:8qr5kx" in shown and re.search(r"task:8r6.t.a02 .*\n1 of \d rows moved", shown)
    assert re.search(r"confirmed\n +task:8r6.t.a02 .*\n\nIn the evening", shown)
    assert re.search(r"overseer approve plan-\w+ --head \w{12},\w{12}", shown)
    assert "CLERK.md | +2 -0" in shown and "CLERK.md | +1 -0" in shown
    assert len(re.findall(r"─ (api|web)/.*  done\n", shown.partition("The autopilot merged")[2])) == 3 + 2
    assert not Path(re.search(r"is in (\S+),", shown)[1]).exists()
    wait_until(lambda: not world.processes())
    assert world.files_at_home() == [".ace/overseer/config.yml", ".gitconfig"]


def test_on_a_terminal_the_demo_offers_to_attach(world):
    terminal = in_terminal(world, "demo", cwd=world.folder)
    await_screen(terminal, "Look at api's overseer?", timeout=240)
    terminal("send-keys", "y", "Enter")
    await_screen(terminal, "0:overseer-api")
    terminal("send-keys", "C-b", "d")
    assert "files are gone" in await_screen(terminal, "exit 0")
