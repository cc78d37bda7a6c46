import pytest

from lab.errors import OverseerError
from tests.support.shipping import Job
from tests.support.work import commit
from tests.support.world import write

GPG = """#!/bin/sh
cat >/dev/null
[ ! -e "$0.locked" ] || { echo "the key is locked" >&2; exit 2; }
printf '\\n[GNUPG:] SIG_CREATED \\n' >&2
printf -- '-----BEGIN PGP SIGNATURE-----\\n\\nmade-up\\n-----END PGP SIGNATURE-----\\n'
"""


@pytest.mark.parametrize("method", ["merge", "squash"])
def test_our_commit_is_signed_or_not_made(world, method):
    root, gpg = world.repo("api"), write(world.folder / "gpg", GPG)
    gpg.chmod(0o755)
    job = Job(world, root).configure(method=method)
    job.reviewed()
    moved = commit(world, root, "other.txt")
    world.git(root, "config", "gpg.program", gpg), world.git(root, "config", "commit.gpgSign", "yes")
    job.approve()
    locked = write(world.folder / "gpg.locked", "")
    with pytest.raises(OverseerError, match="sign"):
        job.merge()
    assert world.git(root, "rev-parse", "main") == moved
    locked.unlink()
    assert job.merge().status == "merged"
    assert "gpgsig" in world.git(root, "cat-file", "commit", "main")
