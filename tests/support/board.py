"""Driving the board with Textual's pilot, and labs for it to show."""

import asyncio
import time
from contextlib import asynccontextmanager
from functools import wraps

from textual.strip import Strip

from overseer.board.app import Board

HOSTILE = {
    "markup": ("[b]bold[/] [/oops] [@click=app.quit]x $accent", "[b]bold["),
    "escapes": ("red\x1b[31m\x1b]0;title\a\x1b[2J\u202eend", "red [31m"),
    "cjk": ("店の在庫を確認する" * 12, "店の在庫"),
    "emoji": ("go 🚀 👨\u200d👩\u200d👧 ❤\ufe0f 👍🏽 done", "go 🚀"),
    "long": ("x" * 500, "x" * 10),
}
"""Titles, each with a part that must be seen."""


def piloted(test):
    """Run an async test in a loop of its own."""

    @wraps(test)
    def run(*args, **kwargs):
        asyncio.run(test(*args, **kwargs))

    return run


class Captain:
    """Presses keys, and reads the screen as a person would."""

    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def strips(self):
        update = self.app.screen._compositor.render_update(full=True, screen_stack=self.app._background_screens)
        return list(map(Strip.join, update.strips))

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.strips)

    @property
    def chosen(self):
        return next((line for line in self.screen.splitlines() if "▸" in line), "")

    async def until(self, condition, timeout=30):
        deadline = time.monotonic() + timeout
        while True:
            await self.pilot.pause(0.03)
            if value := condition():
                return value
            assert time.monotonic() < deadline, f"still false after {timeout} s:\n{self.screen}"

    async def see(self, *texts):
        """The screen, once it shows all of `texts`."""

        def shown():
            screen = self.screen
            return all(text in screen for text in texts) and screen

        return await self.until(shown)

    async def press(self, *keys, then=None):
        await self.pilot.press(*keys)
        return await self.see(*[then] if then else [])

    async def choose(self, text):
        await self.press("home")
        await self.see(text)
        for _ in self.app.screen.table.rows:
            if text in self.chosen:
                return
            await self.press("down")
        raise AssertionError(f"no row has {text}:\n{self.screen}")


@asynccontextmanager
async def open_board(root, size=(80, 24)):
    async with Board(root).run_test(size=size, notifications=True) as pilot:
        captain = Captain(pilot)
        await captain.until(lambda: pilot.app.latest.status)
        yield captain
