"""A lab's limits across its hosts. Each side keeps the load of the others in a file, and adds it to its own."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from lab import state
from lab.errors import OverseerError
from lab.hosts.client import channel, holder_of
from lab.hosts.protocol import Load, Reserve, checked
from lab.remote_roots import hosts_dir, is_satellite
from lab.settings import load_settings
from lab.settings.placement import SHARED_LIMITS
from lab.system.files import names_in, read_record, write_record

_GRANT_SECONDS = 15


def load_file(lab: Path, side: str) -> Path:
    return hosts_dir(lab) / "loads" / f"{side}.json"


def save_load(lab: Path, side: str, load: Load) -> None:
    if read_loads(lab).get(side) != load:
        load_file(lab, side).parent.mkdir(exist_ok=True)
        write_record(load_file(lab, side), vars(load))
        state.announce_change(lab)  # Tasks that wait for a slot watch it.


def read_loads(lab: Path) -> dict[str, Load]:
    loads = {}
    for name in names_in(hosts_dir(lab) / "loads"):
        with suppress(OverseerError, OSError):
            loads[name.removesuffix(".json")] = checked(Load, read_record(hosts_dir(lab) / "loads" / name))
    return loads


def added(loads: Iterable[Load]) -> Load:
    each = list(loads)
    launches, spends = [at for load in each for at in load.launches], [one for load in each for one in load.spends]
    return Load(sum(load.active for load in each), sorted(launches), sorted(spends))


def load_elsewhere(lab: Path, slots: int | None = None) -> Load:
    """What the lab's other machines use, as last heard. A host that is cut off is left one of the `slots`."""
    load = added(read_loads(lab).values())
    if slots and is_satellite(lab) and not holder_of(lab):
        return Load(min(load.active, slots - 1), load.launches, load.spends)
    return load


def has_limits(lab: Path) -> bool:
    own = load_settings(lab).own
    return bool(own and any(own.get("work", name) is not None for name in SHARED_LIMITS))


@contextmanager
def lab_lock(satellite: Path) -> Iterator[None]:
    """On a host, hold the capacity lock of the lab itself, which also brings the others' load up to date.

    While the link is down the block runs without it.
    """
    with ExitStack() as stack:
        with suppress(OverseerError, OSError):
            if has_limits(satellite):
                link = stack.enter_context(channel(satellite, "lab"))
                link.socket.settimeout(_GRANT_SECONDS)
                link.send(Reserve(os.urandom(8).hex()))
                link.receive()
        yield
