"""Accidents that strike the soak's lab, each with what the manual tells the person to do. Each yields its breaches."""

import json
import shutil
import time
from contextlib import suppress

import psutil

from tests.soak import captain
from tests.soak.site import SPARE, processes
from tests.support.world import wait_until

_STATE = ".ace-local/overseer"
_DERIVABLE = ("runs/*/*/run.json", "members.json", "lab.json", "root.json", "eyes/*.json", "eyes.pid")


def power_cut(site, random):
    """Every process dies, and half of the files that can be rebuilt are left empty."""
    with site.hands:
        _kill_everything(site)
        found = (path for pattern in _DERIVABLE for path in site.world.folder.glob(f"*/{_STATE}/{pattern}"))
        for path in sorted([*found, *site.world.home.glob("**/overseer/bin/*/overseer")]):
            if random.random() < 0.5:
                path.write_bytes(b"")
        yield from _start(site)


def stop_with_an_empty_record(site, random):
    with captain.undivided(site):
        runs = sorted(site.world.folder.glob(f"{random.choice(site.names)}/{_STATE}/runs/overseer/*/run.json"))
        for path in runs[-1:]:
            path.write_bytes(b"")
        yield from _stop_all(site, site.lab)
        yield from _start(site)


def reinstall(site, random):
    with captain.undivided(site):
        site.install()
        yield from _start(site)
    for shim in site.world.home.glob("**/overseer/bin/*/overseer"):
        if not site.world.call(shim, "--version", check=False):
            yield f"{shim} runs nothing after a start"


def flood(site, random):
    """The next `verify` prints more than the disk holds."""
    (site.evidence / "flood").touch()


def combining_marks(site, random):
    site.edit(random, "x" + "\u0301\u0316" * 40_000)


def git_clean(site, random):
    """Nothing may be lost, so the person does nothing about it."""
    root = _busy_spare(site, random)
    site.world.git(root, "clean", "-xdfq", ".ace-local")
    if not (root / _STATE / "store/store.db").exists():
        yield "git clean deleted the store"


def damaged_store(site, random):
    """A power cut empties a project's store, or leaves only its start. Every task must still come to its end."""
    root = _busy_spare(site, random)
    with site.hands:
        _kill_everything(site)
        store = root / _STATE / "store/store.db"
        store.write_bytes(store.read_bytes()[: random.choice([0, 5000])])
        store.with_name("store.db-journal").unlink(missing_ok=True)
        yield from _start(site)
        if "set aside" not in json.dumps(captain.needs(site)):
            yield "status does not name the store that was set aside"
        shutil.rmtree(root / _STATE / "damaged", ignore_errors=True)


def trash(site, random):
    """A project is moved to the trash while its tasks run, and put back later. Nothing may make its folder again."""
    root = _busy_spare(site, random)
    with captain.undivided(site):
        away = root.rename(site.world.home / "trash")
        time.sleep(1 + 3 * random.random())
        if root.exists():
            yield f"{root} was made again, with {[str(path) for path in root.rglob('*')][:10]}"
            shutil.rmtree(root)
        away.rename(root)
        yield from _start(site)


def _busy_spare(site, random):
    """Return the spare project's root, once a coworker has been launched there."""
    while not (tasks := site.open_tasks(SPARE)):  # Before the start, during which the last of them may ship.
        site.commission(random, SPARE)
    captain.start(site)
    wait_until(lambda: any(entry["task"] in tasks for entry in site.log("wrote")), 600, every=0.5)
    time.sleep(3 * random.random())
    return site.world.folder / SPARE


def _kill_everything(site):
    """Git alone is left to finish: a lock file that it leaves is beyond Overseer."""

    def all_dead():
        living = site.world.processes()
        for process in living:
            with suppress(psutil.Error):
                if not process.name().startswith("git"):
                    process.kill()
        return not living

    wait_until(all_dead, 180)


def _start(site):
    done = captain.command(site, *captain.START, cwd=site.lab)
    if done.returncode:
        yield f"the start failed: {done.stdout}{done.stderr}"


def _stop_all(site, root):
    """The lab's overseer may bring a project's back at once, so only the agents that ran before are looked for."""
    before = [agent for agent in processes(site.world)["agent"] if root == site.lab or _works_for(agent, root)]
    done = captain.command(site, "stop", "--all", "--yes", cwd=root)
    if done.returncode:
        yield f"`stop --all` failed: {done.stdout}{done.stderr}"
    left = [agent for agent in processes(site.world)["agent"] if root == site.lab or agent in before]
    yield from (f"`stop --all` left the agent {agent.pid}" for agent in left)


def _works_for(agent, root):
    with suppress(psutil.Error):
        return agent.environ().get("OVERSEER_RUN", "").startswith(f"{root}/")
    return False


ACCIDENTS = {
    accident.__name__: accident
    for accident in (
        power_cut,
        stop_with_an_empty_record,
        reinstall,
        flood,
        combining_marks,
        git_clean,
        damaged_store,
        trash,
    )
}
