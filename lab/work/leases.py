"""Leases on a role's forge account: which run holds each, and revoking it once that run has ended.

No token is ever stored.
"""

import time
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from lab import jobs, runs, state
from lab.roots import make_state_dir
from lab.system.files import locked
from lab.system.processes import Process

_TIMEOUT = 120
_SHOWN_FOR = 86400  # Seconds for which a failure to revoke is reported, unless the lease expires sooner.


@dataclass(frozen=True)
class Lease:
    name: str
    task: str
    role: str
    assignment: str
    at: float
    id: str | None = None
    account: str | None = None
    expires_at: float | None = None
    revoke_command: tuple[str, ...] | None = None
    launcher: Process | None = None
    """The command that is still launching its run."""
    run: str | None = None
    ended_at: float | None = None
    """When its run was seen to have ended."""


_LEASES = state.fact("lease", Lease)


def save(root: Path, lease: Lease) -> None:
    with _hold(root):
        _LEASES.save(root, lease.name, lease)


def leases_of(root: Path, task: str) -> list[Lease]:
    return sorted((each for each in _LEASES.select(root) if each.task == task), key=lambda each: each.at)


def revocation(root: Path, lease: Lease) -> jobs.Job | None:
    return jobs.latest(root, _group(lease), "revoke")


def revoke_ended(root: Path) -> list[jobs.Job]:
    """Start the `revoke_command` of each lease whose run has ended, and return those jobs. None is run twice."""
    if not _open(root):
        return []
    started = []
    with _hold(root):
        for lease in _open(root):
            if _in_use(root, lease):
                continue
            if lease.revoke_command and not revocation(root, lease):
                env = {"OVERSEER_LEASE_ID": lease.id or "", "OVERSEER_LEASE_ROLE": lease.role}
                env |= {"OVERSEER_LEASE_TASK": lease.task, "OVERSEER_LEASE_ACCOUNT": lease.account or ""}
                started.append(jobs.start(root, _group(lease), "revoke", [lease.revoke_command], root, _TIMEOUT, env))
            _LEASES.save(root, lease.name, replace(lease, ended_at=time.time()))
    return started


def not_revoked(root: Path) -> list[str]:
    """Say which leases may still be valid although their run has ended."""
    now, problems = time.time(), []
    for lease in _LEASES.select(root, "json_extract(document, '$.ended_at') > ?", now - _SHOWN_FOR):
        job = revocation(root, lease)
        if job and job.status in ("failed", "lost") and now < (lease.expires_at or float("inf")):
            what = f"the lease {lease.id}" if lease.id else "the token"
            problems.append(f"{what} of {lease.assignment} may still be valid: {job.cause}. See {job.log}")
    return problems


def _in_use(root: Path, lease: Lease) -> bool:
    """Say whether a run may still be using a leased token.

    A launcher that was killed may have started the run without noting it.
    """
    if lease.launcher and lease.launcher.alive() is not False:
        return True
    run = runs.latest(root, lease.assignment)
    if not run or run.process.alive() is False:
        return False
    if not lease.launcher:
        return run.id == lease.run
    later = any(each.assignment == lease.assignment and each.at > lease.at for each in _open(root))
    return run.started_at >= lease.at and not later


def _open(root: Path) -> list[Lease]:
    return _LEASES.select(root, "json_extract(document, '$.ended_at') IS NULL")


def _hold(root: Path) -> AbstractContextManager[None]:
    return locked(make_state_dir(root) / "leases.lock")


def _group(lease: Lease) -> str:
    return f"lease-{lease.name}"
