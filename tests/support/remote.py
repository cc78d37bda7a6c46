"""A project that watches pull requests on the server `work`, read in the test's own process."""

import os

import anyio

from lab.settings import load_settings
from observe.sources.remote import sources


class Watcher:
    def __init__(self, world, kind, url, token, *entries):
        self.world = world
        self.root = world.repo("project")
        world.settings(world.home, {"servers": {"work": {"kind": kind, "url": url, "token_env": "WORK_TOKEN"}}})
        self.use_token(token)
        self.watch(*entries)
        self._last = {}

    def use_token(self, token):
        os.environ["WORK_TOKEN"] = self.world.env["WORK_TOKEN"] = token

    def watch(self, *entries):
        self.world.settings(self.root, {"observe": {"remote": {"pull_requests": list(entries)}}})

    def readings(self):
        return {source.name: anyio.run(source.read) for source in sources(self.root, load_settings(self.root))}

    def read(self):
        return self.readings()["remote:work"]

    def rows(self):
        """The rows of a healthy source, by key."""
        reading = self.read()
        assert reading.fault is None, reading.fault
        return {row.key: row for row in reading.rows}

    def facts(self, kind):
        (row,) = (row for key, row in self.rows().items() if key.startswith(f"{kind}:"))
        return row.facts

    def revised(self):
        """The kinds of row that differ from the last call."""
        before, self._last = self._last, {key: row.revision for key, row in self.rows().items()}
        return {key.split(":")[0] for key, _ in before.items() ^ self._last.items()}
