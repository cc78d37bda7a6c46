"""`python -m overseer.acp PROGRAM ARGS...`, in a run. It exits as the agent does."""

import asyncio
import logging
import os
import signal
import sys
from collections import deque
from contextlib import suppress
from pathlib import Path

from lab.harnesses.acp import OPTIONS_FILE, Options
from lab.runs.courier import redact
from lab.system.records import load_record
from lab.text import one_line
from overseer.acp.agent import spawn
from overseer.acp.courier import Courier
from overseer.acp.screen import Screen


async def main(argv: list[str]) -> int:
    run = Path(os.environ["OVERSEER_RUN"])
    options = load_record(run / OPTIONS_FILE, Options)
    assert options
    name, last_lines = os.path.basename(argv[0]), deque[str](maxlen=10)
    screen = Screen(name)
    courier = Courier(run, options, screen)
    ending = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, ending.set)

    async def read_log(log: asyncio.StreamReader) -> None:
        """The log stays in memory, since it may quote a key. At start-up it is shown: it may ask for a login."""
        while data := await log.read(65536):
            for line in filter(str.strip, data.decode(errors="replace").splitlines()):
                last_lines.append(one_line(redact(line, os.environ), 300))
                if not courier.ready:
                    screen.note(last_lines[-1])

    async def exited() -> None:
        while process.returncode is None:  # `wait` would also wait for any child that has kept its pipes.
            await asyncio.sleep(0.2)

    async with spawn(courier, argv) as (agent, process):
        assert process.stderr
        log = asyncio.create_task(read_log(process.stderr))
        parts = [courier.serve(agent), screen.run(courier), exited(), ending.wait()]
        tasks = [asyncio.ensure_future(part) for part in parts]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        failure = next((task.exception() for task in done if task.exception()), None)
        if isinstance(failure, ConnectionError):
            with suppress(TimeoutError):
                await asyncio.wait_for(exited(), 3)
        status = process.returncode
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        courier.close()
        await asyncio.wait([log], timeout=0 if status is None else 0.5)

    with suppress(OSError):  # After a hang-up there is no terminal.
        if status is not None and not ending.is_set():
            print(*last_lines, f"{name} exited with {status}.", sep="\n")
            return status if status >= 0 else 128 - status
        if failure:
            print(one_line(redact(f"The connection to {name} failed: {failure}", os.environ), 1000))
    return 1 if failure else 0


if __name__ == "__main__":
    logging.disable()  # The SDK logs each update that it does not know, whole, and that would land on the screen.
    try:
        sys.exit(asyncio.run(main(sys.argv[1:])))
    except OSError as error:
        print(f"Cannot run {sys.argv[1]}: {error.strerror}", file=sys.stderr)
        sys.exit(127)
