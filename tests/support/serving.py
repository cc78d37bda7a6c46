"""One root's loop in the test's own process."""

from contextlib import asynccontextmanager

import anyio

from observe.ledger.records import make_eyes_dir
from observe.watch.watcher import Watcher
from overseer.daemon.advancing import AT_ONCE
from overseer.daemon.lookout import Lookout


async def until(condition):
    with anyio.fail_after(60):
        while not (value := condition()):
            await anyio.sleep(0.02)
    return value


@asynccontextmanager
async def serving(root):
    make_eyes_dir(root)
    watcher = Watcher()
    lookout = Lookout(root, watcher, anyio.Semaphore(1), lambda *_: None, anyio.Semaphore(AT_ONCE))

    async def tick():
        while True:
            await anyio.sleep(0.2)
            lookout.pulse()

    async with anyio.create_task_group() as group:
        for task in (watcher.run, lookout.run, tick):
            group.start_soon(task)
        await until(lambda: lookout.armed)
        yield lookout, watcher
        group.cancel_scope.cancel()
