"""`python docs/screenshot.py` remakes board.svg from the demo's lab."""

import asyncio
import os
import re
from pathlib import Path

from lab.roots import SETTINGS_FILE
from overseer.board.app import Board
from overseer.demo import await_approval
from overseer.demo.stage import throwaway_lab

COWORKER = Path(__file__).resolve().parents[1] / "tests/support/coworker"
SETTINGS = f"""harnesses: {{scripted: {{command: ['{COWORKER}']}}}}
profiles: {{scripted: {{harness: scripted}}}}
roles: {{worker: {{profile: scripted}}, reviewer: {{profile: scripted}}}}
work: {{verify: [[python3, -B, login.py]]}}
"""
TASK = "Allow five failed logins a minute for each account. Answer 429 after that."
BEFORE = """def login(request):
    user = users.find(request.name)
    if not (user and user.check(request.password)):
        return Response(401)
    return start_session(user)
"""
AFTER = """def login(request):
    if failures.count(request.name, seconds=60) >= 5:
        return Response(429, {"Retry-After": "60"})
    user = users.find(request.name)
    if not (user and user.check(request.password)):
        failures.add(request.name)
        return Response(401)
    return start_session(user)
"""
SCRIPTS = {
    "worker": """overseer hitl ask 'Lock the account too?' --default No --wait 1s
cp "$TEST_WORLD/after.py" login.py && git commit -qam 'Limit login attempts'
report success 'Counts failures by account name.'""",
    "reviewer": "report success 'Correct. Unknown names are limited too.'",
}


def make_approval(stage):
    """Have scripted coworkers take one task as far as its approval."""
    (stage.folder / "api" / SETTINGS_FILE).write_text(SETTINGS)
    (stage.folder / "api/login.py").write_text(BEFORE)
    (stage.folder / "after.py").write_text(AFTER)
    stage.run("git", "add", ".", at="api")
    stage.run("git", "commit", "-qm", "Add login", at="api")
    stage.env["TEST_WORLD"] = str(stage.folder)
    task = stage.ask("task", "create", "Limit login attempts", "--text", TASK, at="api")["id"]
    (stage.folder / "scripts").mkdir()
    for role, script in SCRIPTS.items():
        (stage.folder / f"scripts/{role}-{task}-1").write_text(script)
    stage.ask("start", "--reconcile")
    stage.ask("run", task)
    await_approval(stage)


async def shoot(root):
    board = Board(root)
    async with board.run_test(size=(100, 25)) as pilot:
        for wanted, keys in (("approval", ["end", "enter"]), ("approve", ["j", "j", "j", "j"])):
            async with asyncio.timeout(60):
                while not re.search(rf"\b{wanted}\b", board.export_screenshot()) or not board.latest.status:
                    await pilot.pause(0.1)
            await pilot.press(*keys)
        await pilot.pause(2)
        return board.export_screenshot()


with throwaway_lab("clerk") as stage:
    make_approval(stage)
    os.environ.clear()
    os.environ.update(stage.env)
    svg = asyncio.run(shoot(stage.folder / "lab"))
svg = re.sub(r"@font-face \{.*?\}\s*|<!--.*?-->\s*", "", svg, flags=re.DOTALL)  # These name other hosts.
svg = re.sub(r"terminal-\d+", "board", svg).replace("Fira Code,", "Menlo, Consolas, DejaVu Sans Mono,")
assert str(stage.folder) not in svg
Path(__file__).with_name("board.svg").write_text(re.sub(r" +\n", "\n", svg))
