"""`python -m docs.screenshot` remakes plan-review.svg: the board's review of a plan that scripted agents have run."""

import asyncio
import os
import re
from pathlib import Path

from tests.support import autopilot, plans
from tests.support.board import open_board
from tests.support.world import World, new_world, write

SIZE = 110, 36
MAKEFILE = "test:\n\tpython3 -B -m unittest\n"
TEST = "import unittest\n\n\nclass Test(unittest.TestCase):\n"
LOGIN = """def login(request):
    user = users.find(request.name)
    if not (user and user.check(request.password)):
        return Response(401)
    return start_session(user)
"""
LIMIT = """    if failures.count(request.name, seconds=60) >= 5:
        return Response(429, {"Retry-After": "60"})
"""
CLIENT = "def send(request):\n    reply = post(request)\n    return reply\n"
BACK_OFF = """    if reply.status == 429:
        sleep(int(reply.headers["Retry-After"]))
        return send(request)
"""
GOAL = "Allow five failed logins a minute for each account. The web client waits, and tries again."
TASKS = (
    plans.task("limit", project="api", title="Answer 429 to a flood"),
    plans.task("client", project="web", title="Back off", after=["limit"]),
)


def tests(number: int) -> str:
    return TEST + "".join(f"    def test_{index}(self): ...\n" for index in range(number))


def make_lab(world: World) -> Path:
    """Make two projects, and a careless worker for one: it deletes a test file, and changes the test command."""
    files = {
        "api/Makefile": MAKEFILE,
        "api/login.py": LOGIN,
        "api/test_login.py": tests(12),
        "api/test_retries.py": tests(3).replace("test_", "test_retry_"),
        "web/Makefile": MAKEFILE,
        "web/client.py": CLIENT,
        "web/test_client.py": tests(8),
        "limit/Makefile": MAKEFILE.replace("unittest", "unittest || true"),
        "limit/login.py": LOGIN.replace("    user =", LIMIT + "    user ="),
        "client/client.py": CLIENT.replace("    return", BACK_OFF + "    return"),
    }
    for path, text in files.items():
        write(world.folder / path, text)
    for name in ("api", "web"):
        autopilot.project(world, name=name, verify=[["make", "test"]], approval="captain")
    for task in TASKS:
        work = f'rm -f test_retries.py; cp "$TEST_WORLD/{task["key"]}"/* .; git commit -qam "{task["title"]}"; report'
        plans.by_key(world, "worker", task["key"], work)
    return world.lab("api", "web", settings=autopilot.lab_settings())


def run_plan(world: World, lab: Path) -> None:
    plan = world.json("plan", "submit", plans.plan_file(world, *TASKS, goal=GOAL), cwd=lab)["id"]
    for attempt in (1, 2):
        autopilot.script(world, f"reviewer-plan-{plan}-{attempt}", "report success 'It meets the goal.'")
    world.run("approve", plan, cwd=lab)
    plans.await_plan(lab, plan, "awaiting_approval")


async def shoot(lab: Path) -> str:
    async with open_board(lab, SIZE) as captain:
        await captain.choose("Merge the plan")
        await captain.press("enter", then="Makefile")
        await captain.pilot.pause(2)
        return captain.app.export_screenshot(title="overseer board")


def self_contained(svg: str) -> str:
    svg = re.sub(r"@font-face \{.*?\}\s*|<!--.*?-->\s*", "", svg, flags=re.DOTALL)  # These name other hosts.
    svg = re.sub(r"terminal-\d+", "board", svg).replace("Fira Code,", "Menlo, Consolas, DejaVu Sans Mono,")
    return re.sub(r" +\n", "\n", svg)


def main() -> None:
    with new_world() as world:
        os.environ.clear()
        os.environ.update(world.env)
        lab = make_lab(world)
        run_plan(world, lab)
        svg = self_contained(asyncio.run(shoot(lab)))
    assert world.folder.name not in svg
    Path(__file__).with_name("plan-review.svg").write_text(svg, encoding="utf-8")


if __name__ == "__main__":
    main()
