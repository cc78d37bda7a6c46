"""Hosts that are reached by a command, each a world of its own, and labs that list their projects."""

import json
from contextlib import contextmanager

from lab.remote_roots import hosts_dir
from tests.support.world import OVERSEER, new_world, wait_until, write


def entry(remote, gate=None):
    """A `command` host in the world `remote`. While the file `gate` exists, it cannot be reached."""
    refuse = ["sh", "-c", '[ ! -e "$0" ] || { echo "No route to host" >&2; exit 255; }; exec "$@"', str(gate)]
    variables = [f"{name}={value}" for name, value in remote.env.items()]
    return {"command": [*(refuse if gate else []), "env", "-i", *variables, OVERSEER]}


@contextmanager
def command_host(world):
    """The world of a host named `box`, which `unplug` cuts off."""
    with new_world() as remote:
        world.trusted.append(str(remote.folder))  # For what a test reads of the host in its own process.
        world.settings(world.home, {"hosts": {"box": entry(remote, remote.folder / "unplugged")}})
        yield remote


def lab_with(world, remote, local=(), settings=None):
    """A lab with the `local` projects, and those of `remote`, which maps each host to its projects' roots."""
    lab = world.lab(*local, settings=settings)
    projects = [{"id": name, "path": f"../{name}"} for name in local]
    projects += [{"id": root.name, "path": str(root), "host": host} for host in remote for root in remote[host]]
    write(lab / ".ace/lab/config.yml", {"schema_version": 1, "topology": {"projects": projects}})
    return lab


def servers(remote):
    """The host's ends of its links."""
    return [each for each in remote.processes() if each.cmdline()[-2:] == ["hosts", "serve"]]


def link_state(lab, host="box"):
    path = hosts_dir(lab) / "mirrors" / f"{host}.json"
    return json.loads(path.read_text())["state"] if path.exists() else None


def unplug(remote, lab):
    write(remote.folder / "unplugged", "")
    for each in servers(remote):
        each.kill()
    wait_until(lambda: link_state(lab) == "down")


def plug_in(remote):
    (remote.folder / "unplugged").unlink()
