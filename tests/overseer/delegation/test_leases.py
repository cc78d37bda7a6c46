import json
import os
import signal

import pytest

from lab import jobs, runs
from lab.work import leases
from tests.support.agents import launches
from tests.support.work import project
from tests.support.world import wait_until, write

TOKEN = "leased-0123456789"


def leasing(world, revoke="true", eyes=False, **fields):
    """The worker's role has a lease. Each revocation adds the lease's id to the file `revoked`."""
    grant = {"token": TOKEN, "id": "lease-7", "expires_at": "2999-01-01T00:00:00Z"} | fields
    vault = write(world.folder / "vault", "\ufeff" + json.dumps(grant, indent=1).replace("\n", "\r\n"))
    script = f'echo "$OVERSEER_LEASE_ID" >>{world.folder}/revoked; {revoke}'
    role = {"token_command": ["cat", str(vault)], "revoke_command": ["sh", "-c", script]}
    return project(world, "t1", sections={"roles": {"worker": role}, "eyes": {"enabled": eyes, "interval": 1}})


def revoked(world, root):
    for lease in leases.leases_of(root, "t1"):
        if job := leases.revocation(root, lease):
            jobs.wait(job)
    path = world.folder / "revoked"
    return path.read_text().split() if path.exists() else []


def test_a_lease_is_revoked_once_when_its_run_ends_and_is_recorded_without_its_token(world):
    root = leasing(world)
    world.run("work-on", "--task", "t1", cwd=root)
    assert launches(world)[0]["env"]["OVERSEER_FORGE_TOKEN"] == TOKEN
    assert leases.revoke_ended(root) == [] == revoked(world, root)
    world.run("cancel", "--task", "t1", cwd=root)
    assert leases.revoke_ended(root) == [] and revoked(world, root) == ["lease-7"]
    (lease,) = world.json("record", "--task", "t1", cwd=root, code=None)["leases"]
    assert lease.items() >= {"id": "lease-7", "assignment": "worker-t1-1", "revocation": "passed"}.items()
    assert not [path for path in root.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()]


def test_the_eyes_revoke_after_a_crash_and_a_failure_to_revoke_is_reported(world):
    root = leasing(world, revoke="exit 3", eyes=True)
    world.run("work-on", "--task", "t1", cwd=root)
    os.kill(runs.latest(root, "worker-t1-1").process.pid, signal.SIGKILL)
    (problem,) = wait_until(lambda: leases.not_revoked(root), 120)
    assert revoked(world, root) == ["lease-7"]
    assert "the lease lease-7 of worker-t1-1 may still be valid" in problem


def test_a_launch_that_is_killed_leaves_no_lease_behind(world):
    root = leasing(world)
    killer = f"! grep -qs lease-7 {root}/.ace-local/overseer/store/store.db || kill -9 $PPID"
    hook = write(world.folder / "first/tmux", f'#!/bin/sh\n{killer}\nexec {world.bin}/tmux "$@"\n')
    hook.chmod(0o755)
    world.run("work-on", "--task", "t1", cwd=root, env={"PATH": f"{hook.parent}:{world.env['PATH']}"}, code=-9)
    assert len(leases.revoke_ended(root)) == 1 and revoked(world, root) == ["lease-7"]


@pytest.mark.parametrize(
    ("fields", "words", "ids"),
    [
        ({"expires_at": 1_000_000_000}, "lease-7 expired", ["lease-7"]),
        ({"expires_at": f"soon {TOKEN}"}, "no valid `expires_at`", ["lease-7"]),
        ({"token": None}, "no valid `token`", ["lease-7"]),
    ],
)
def test_an_expired_or_unreadable_lease_launches_nothing(world, fields, words, ids):
    root = leasing(world, **fields)
    refused = world.json("work-on", "--task", "t1", cwd=root, code=1)
    assert words in refused["message"] and TOKEN not in refused["message"]
    assert (launches(world), revoked(world, root)) == ([], ids)
