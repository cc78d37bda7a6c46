"""Revoking the lease of a coworker that has died, and reporting a revocation that failed."""

import math
from pathlib import Path

from lab import jobs
from lab.work import leases
from observe.threads import in_thread
from overseer.daemon.duties import Duty

_AGAIN_SECONDS = 30


class Revoker(Duty):
    cares_about = ("agents", "settings")

    async def step(self) -> float:
        waiting = False
        for root, loop in list(self.loops.items()):
            if loop.settings and any(role.revoke_command for role in loop.settings.roles.values()):
                loop.report("leases", "; ".join(await in_thread(_revoke, root)))
                waiting = True  # A command may revoke one too, and a killed launcher leaves no agent to die.
        return _AGAIN_SECONDS if waiting else math.inf


def _revoke(root: Path) -> list[str]:
    for job in leases.revoke_ended(root):
        jobs.wait(job)
    return leases.not_revoked(root)
