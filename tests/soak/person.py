"""What a busy person does with git in a project's checkout, while its tasks run."""

import fcntl
import time
from contextlib import contextmanager

from tests.soak import captain
from tests.support.world import wait_until, write


@contextmanager
def _between_merges(root):
    """Git itself fails, or leaves half a checkout, if two commands write one checkout at the same instant."""
    with (root / ".ace-local/overseer/merge.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        wait_until(lambda: not (root / ".git/index.lock").exists())
        yield


def _git(site, root, *args):
    with _between_merges(root):
        return site.world.git(root, *args)


def _commit(site, root):
    name = f"person-{time.time_ns()}"
    site.files[write(root / name, f"{name}\n")] = f"{name}\n".encode()
    site.world.git(root, "add", name)
    site.world.git(root, "commit", "-qm", "Mine", name)
    site.own_moves.add(site.world.git(root, "rev-parse", "HEAD"))
    return name


def switch_branch(site, random):
    """To one from before the project had settings."""
    root = site.world.folder / random.choice(site.edited)
    _git(site, root, "switch", "-q", "older")
    time.sleep(2 + 5 * random.random())
    _git(site, root, "switch", "-q", "main")


def rewrite_base(site, random):
    """Commit to the base, and a little later drop or amend that commit, unless something has landed on it."""
    root = site.world.folder / random.choice(site.edited)
    with _between_merges(root):
        name = _commit(site, root)
        mine = site.world.git(root, "rev-parse", "HEAD")
    site.commission(random, root.name)
    time.sleep(3 + 4 * random.random())
    with _between_merges(root):
        if site.world.git(root, "rev-parse", "HEAD") == mine:
            site.world.git(root, "reset", "-q", "--keep", "HEAD^")
            site.own_moves.add((mine, site.world.git(root, "rev-parse", "HEAD")))
            del site.files[root / name]
            if random.random() < 0.5:
                _commit(site, root)


def stash(site, random):
    root = site.world.folder / random.choice(site.edited)
    with captain.undivided(site):
        _git(site, root, "stash", "-q", "--", "README.md")
    time.sleep(3 * random.random())
    _git(site, root, "stash", "pop", "-q")


HABITS = {habit.__name__: habit for habit in (switch_branch, rewrite_base, stash)}
