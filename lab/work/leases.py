"""Leases on a role's forge account: which run holds each, and revoking it once that run has ended.

No token is ever stored. A lease lies in `leases/open` until its run has ended, and then in `leases/ended`.
"""

import os
import time
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

from lab import jobs, runs
from lab.errors import OverseerError
from lab.files import locked, make_folders, names_in
from lab.processes import Process
from lab.records import load_record, save_record
from lab.roots import make_state_dir, state_dir
from lab.work import work_key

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


def save(root: Path, lease: Lease) -> None:
    with _hold(root):
        save_record(_open_dir(root) / f"{lease.name}.json", lease)


def leases_of(root: Path, task: str) -> list[Lease]:
    found = {each.name: each for each in (*_read(_open_dir(root)), *_read(_ended_dir(root, task))) if each.task == task}
    return sorted(found.values(), key=lambda each: each.at)


def revocation(root: Path, lease: Lease) -> jobs.Job | None:
    return jobs.latest(root, _group(lease), "revoke")


def revoke_ended(root: Path) -> list[jobs.Job]:
    """Start the `revoke_command` of each lease whose run has ended, and return those jobs. None is run twice."""
    if not names_in(_open_dir(root)):
        return []
    started = []
    with _hold(root):
        for lease in _read(_open_dir(root)):
            if _in_use(root, lease):
                continue
            if lease.revoke_command and not revocation(root, lease):
                env = {"OVERSEER_LEASE_ID": lease.id or "", "OVERSEER_LEASE_ROLE": lease.role}
                env |= {"OVERSEER_LEASE_TASK": lease.task, "OVERSEER_LEASE_ACCOUNT": lease.account or ""}
                started.append(jobs.start(root, _group(lease), "revoke", [lease.revoke_command], root, _TIMEOUT, env))
            make_folders(_ended_dir(root, lease.task))
            os.replace(_open_dir(root) / f"{lease.name}.json", _ended_dir(root, lease.task) / f"{lease.name}.json")
    return started


def not_revoked(root: Path) -> list[str]:
    """Say which leases may still be valid although their run has ended."""
    folder, now, problems = state_dir(root) / "leases/ended", time.time(), []
    recent = (folder / name for name in names_in(folder) if now - (folder / name).stat().st_mtime < _SHOWN_FOR)
    for lease in (lease for each in recent for lease in _read(each)):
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
    later = any(each.assignment == lease.assignment and each.at > lease.at for each in _read(_open_dir(root)))
    return run.started_at >= lease.at and not later


def _read(folder: Path) -> list[Lease]:
    found = []
    for name in names_in(folder):
        with suppress(OverseerError):  # One damaged record must not keep the others from being revoked.
            found.append(load_record(folder / name, Lease) if name.endswith(".json") else None)
    return list(filter(None, found))


def _hold(root: Path) -> AbstractContextManager[None]:
    return locked(make_state_dir(root) / "leases.lock")


def _open_dir(root: Path) -> Path:
    return state_dir(root) / "leases/open"


def _ended_dir(root: Path, task: str) -> Path:
    return state_dir(root) / "leases/ended" / work_key(task)


def _group(lease: Lease) -> str:
    return f"lease-{lease.name}"
