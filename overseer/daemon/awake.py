"""Holding off idle sleep while agents work, through the system's own tool."""

import math
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import anyio

from lab.cases.secret_runs import job_group
from lab.errors import describe
from lab.roots import state_dir
from lab.system.environment import caller_environment
from lab.system.files import is_locked
from lab.text import one_line
from observe.threads import in_thread
from observe.watch.trigger import start_cancellable
from overseer.daemon.duties import Duties, Duty
from overseer.daemon.lookout import Lookout

LINGER_SECONDS = 120
"""How long the hold outlasts the work, so that the machine does not fall asleep between two turns."""
_LOOK_SECONDS = 2
_JOBS_SECONDS = 60
_RETRY_SECONDS = 300


def inhibitors(platform: str = sys.platform) -> list[list[str]]:
    """Return the commands to try, in order.

    Each holds off sleep until its standard input closes, as it does even if the eyes are killed.
    """
    if platform == "darwin":
        return [["caffeinate", "-i", "cat"]]
    # Outside a local session, as over SSH, only an administrator may hold off `sleep`.
    reason = ["--who=Overseer", "--why=Agents are working"]
    return [["systemd-inhibit", f"--what={what}", *reason, "cat"] for what in ("idle:sleep", "idle")]


class KeepAwake(Duty):
    cares_about = ("agents", "settings")

    def __init__(self, duties: Duties) -> None:
        super().__init__(duties)
        self._worked_at = self._failed_at = self._jobs_checked_at = -math.inf
        self._hold: anyio.CancelScope | None = None

    async def step(self) -> float:
        asking = {root for root, each in self.loops.items() if each.settings and each.settings.eyes.keep_awake}
        covered = [each for root, each in self.loops.items() if self.home in asking or root in asking]
        now = time.monotonic()
        if any(map(_is_working, covered)):
            self._worked_at = now
        elif covered and now - self._jobs_checked_at > _JOBS_SECONDS:
            self._jobs_checked_at = now
            if await in_thread(_any_job_runs, [each.root for each in covered]):
                self._worked_at = now
        wanted = bool(covered) and now - self._worked_at < LINGER_SECONDS
        if wanted and not self._hold and now - self._failed_at > _RETRY_SECONDS:
            self._hold = start_cancellable(self.group, self._keep_hold)
        elif self._hold and not wanted:
            self._hold.cancel()
        if not covered:
            self._failed_at = -math.inf
            self.report("hold", "")
        return _LOOK_SECONDS if covered else math.inf

    async def _keep_hold(self) -> None:
        try:
            failures = [await self._run_inhibitor(command) for command in inhibitors()]
            self._failed_at = time.monotonic()
            self.report("hold", f"Idle sleep cannot be held off, as eyes.keep_awake asks: {failures[-1]}")
        finally:
            self._hold = None

    async def _run_inhibitor(self, command: list[str]) -> str:
        """Run it until it ends by itself, and say why it did."""
        try:
            async with await anyio.open_process(
                command, stdout=subprocess.DEVNULL, env=caller_environment()
            ) as process:
                with anyio.move_on_after(_LOOK_SECONDS):
                    await process.wait()
                if process.returncode is None:
                    self.report("hold", "")
                assert process.stderr
                said = b"".join([chunk async for chunk in process.stderr])
                status = await process.wait()
        except OSError as error:
            return describe(error)
        return f"{command[0]}: {one_line(said.decode(errors='replace'), 200) or f'exit status {status}'}"


def _is_working(loop: Lookout) -> bool:
    """Whether an agent is working, or waiting out a usage limit: asleep, the machine would never try again."""
    states = [agent.state for agent in loop.agents.values()]
    return any(
        state.agent == "working" or (state.agent == "idle" and state.error and state.error.retry) for state in states
    )


def _any_job_runs(roots: Iterable[Path]) -> bool:
    """Whether a setup, verify or ship job is running. A job that waits for a secret does not count."""
    locks = (lock for root in roots for lock in state_dir(root).glob("jobs/*/*/lock"))
    return any(is_locked(lock) for lock in locks if not lock.parts[-3].startswith(job_group("")))
