"""`python docs/screenshot.py` remakes board.svg from the demo's lab."""

import asyncio
import os
import re
from pathlib import Path

from lab.installation import python_module
from overseer.board.app import Board
from overseer.demo import DELEGATED
from overseer.demo.stage import throwaway_lab


def make_needs(stage):
    def reported(role):
        rows = {row["key"]: row["facts"] for row in stage.ask("observe", at="api")["rows"]}
        return rows[f"assignment:{role}-{DELEGATED}-1"]["progress"] not in ("launched", "confirmed")

    stage.ask("hitl", "suggest", "8qr5kx", "Postgres. It is already deployed, and sessions must survive a restart.")
    stage.ask("start", "--reconcile")
    for role, command in (("worker", "work-on"), ("reviewer", "handoff")):
        stage.ask(command, "--task", DELEGATED, at="api")
        stage.wait("a report", lambda role=role: reported(role))
        stage.ask("process-reports", at="api")
    stage.run(*python_module("overseer", "merge", "--task", DELEGATED), at="api")  # It asks for an approval.
    stage.ask("hitl", "ask", "Publish the dark theme?", "--secret", "OTP", "--no-wait", "true", at="web")
    pane = next(each["agent"]["pane"] for each in stage.ask("status")["projects"] if each["id"] == "docs")
    stage.run("tmux", "kill-pane", "-t", pane)
    stage.wait("the needs", lambda: len(stage.ask("status")["needs"]) == 4)


async def shoot(root):
    board = Board(root)
    async with board.run_test(size=(100, 17)) as pilot:
        for _ in range(600):
            await pilot.pause(0.1)
            if "Suggestion" in (svg := board.export_screenshot()):
                return svg
    raise SystemExit("The board did not show the suggestion.")


with throwaway_lab("clerk") as stage:
    make_needs(stage)
    os.environ.clear()
    os.environ.update(stage.env)
    svg = asyncio.run(shoot(stage.folder / "lab"))
svg = re.sub(r"@font-face \{.*?\}\s*|<!--.*?-->\s*", "", svg, flags=re.DOTALL)  # These name other hosts.
svg = re.sub(r"terminal-\d+", "board", svg).replace("Fira Code,", "Menlo, Consolas, DejaVu Sans Mono,")
assert str(stage.folder) not in svg
Path(__file__).with_name("board.svg").write_text(re.sub(r" +\n", "\n", svg))
