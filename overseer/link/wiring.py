"""What the lab's files say of its hosts: which to link, and what to tell each."""

import hashlib
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import platformdirs

from lab.capacity.slots import pause_of
from lab.errors import OverseerError
from lab.hosts.protocol import VERSION, Setup
from lab.remote_roots import path_on_host
from lab.roots import SETTINGS_FILE, TOPOLOGY_FILE
from lab.settings import load_settings, user_settings_file
from lab.settings.placement import SHARED_LIMITS
from lab.state.schema import store_file
from lab.system.files import locked, write_whole
from lab.system.stamps import Stamp, stamp_of
from lab.topology import Project, whole_topology


@dataclass
class Wiring:
    """A file that is broken leaves what it last said in force."""

    lab: Path
    projects: tuple[Project, ...] | None = None
    settings: dict[str, Any] | None = None
    paused: str | None = None
    problem: OverseerError | None = None
    """Why there is nothing to tell a host yet. An empty list or no limits would be a lie."""
    _stamps: list[Stamp] = field(default_factory=list)

    @property
    def hosts(self) -> set[str]:
        return {project.host for project in self.projects or () if project.host}

    @property
    def limited(self) -> bool:
        return bool(self.settings and self.settings["work"])

    def refresh(self) -> bool:
        """Read the files again if any has changed, and return whether one had."""
        lab = self.lab
        files = (lab / TOPOLOGY_FILE, lab / SETTINGS_FILE, user_settings_file(), store_file(lab))
        stamps = [stamp_of(str(file)) for file in files]
        if stamps == self._stamps:
            return False
        self._stamps, self.problem = stamps, None
        try:
            self.paused = pause_of(lab)
            self.projects = whole_topology(lab)
            self.settings = _shared_settings(lab)
        except (OverseerError, OSError) as error:
            if self.projects is None or self.settings is None:
                self.problem = OverseerError(f"the lab's files cannot be read: {error}")
        return True

    def setup(self, host: str) -> Setup:
        projects = self.projects or ()
        theirs = {each.id: str(path_on_host(each.root)) for each in projects if each.host == host and each.root}
        others = [each.id for each in projects if each.host != host]
        key = hashlib.sha256(os.fsencode(f"{_machine_id()}\0{self.lab}\0{host}")).hexdigest()[:16]
        return Setup(VERSION, key, self.lab.name, host, theirs, others, self.settings or {}, self.paused)


def _shared_settings(lab: Path) -> dict[str, Any]:
    settings = load_settings(lab)
    config, own = settings.config, settings.own
    limits = {name: getattr(config.work, name) for name in SHARED_LIMITS if own and own.get("work", name) is not None}
    routines = {name: time for name, time in config.routines if time and own and own.get("routines", name) is not None}
    prices = {name: price.model_dump() for name, price in config.prices.items()}
    limits = {name: "none" if limit is None else limit for name, limit in limits.items()}
    return {"work": limits, "prices": prices, "routines": routines}


def _machine_id() -> str:
    """Tells two labs at the same path on different machines apart. A laptop's host name changes with its network."""
    folder = platformdirs.user_state_path("overseer", ensure_exists=True)
    with locked(folder / "machine-id.lock"):
        if not (folder / "machine-id").exists():
            write_whole(folder / "machine-id", os.urandom(8).hex(), durable=True)
        return (folder / "machine-id").read_text()
