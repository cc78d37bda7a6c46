"""Projects that watch pull requests on the GitHub stand-in, read together as the eyes read them."""

import os
import time
from types import SimpleNamespace
from unittest import mock

import anyio

from lab.forges import polling
from lab.forges.connection import connect
from lab.forges.model import PullId
from lab.settings import load_settings
from observe.sources.remote import paced, sources

INTERVAL = 30


class QuietLab:
    """Each pull request has a check, comments and a review with inline comments."""

    def __init__(self, world, github, projects=30, pulls=50):
        server = {"kind": "github", "url": github.url, "token_env": "WORK_TOKEN"}
        world.settings(world.home, {"servers": {"work": server}})
        os.environ["WORK_TOKEN"] = world.env["WORK_TOKEN"] = github.tokens["alice"]
        self.pulls = [github.open_pull(f"team/repo{n % projects}") for n in range(pulls)]
        for pull in self.pulls:
            pull.repo.check(pull.head)
            pull.review("APPROVED", inline=["A note on a line"] * 3)
            pull.comment()
        self.roots, self.now = [world.folder / f"project{n}" for n in range(projects)], time.time()
        for n, root in enumerate(self.roots):
            root.mkdir()
            world.settings(root, {"observe": {"remote": {"pull_requests": [e.url for e in self.pulls[n::projects]]}}})
        self.sources = [paced(each, INTERVAL) for root in self.roots for each in sources(root, load_settings(root))]

    def poll(self, later=INTERVAL):
        """Read every project at once, `later` seconds after the last time, and return all revisions by key."""
        revisions = {}

        async def read(source):
            reading = await source.read()
            assert reading.fault is None, reading.fault
            revisions.update({row.key: row.revision for row in reading.rows})

        async def read_all():
            async with anyio.create_task_group() as group:
                for source in self.sources:
                    group.start_soon(read, source)

        self.now += later
        with mock.patch.object(polling, "time", SimpleNamespace(time=lambda: self.now)):
            anyio.run(read_all)
        return revisions

    def inspect_all(self):
        async def inspect():
            async with connect(self.sources[0].server) as forge:
                for pull in self.pulls:
                    await forge.inspect(PullId(pull.repo.name, pull.number))

        anyio.run(inspect)
