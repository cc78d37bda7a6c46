"""Following a root's settings, and with them the list of its sources."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import anyio

from lab import runs
from lab.roots import SETTINGS_FILE, TOPOLOGY_FILE, state_dir
from lab.settings import user_settings_file
from lab.settings.sections import Config
from lab.work.finished import finished_seats
from observe.observation import Unlisted, list_sources
from observe.reading import Source, Watch
from observe.sources._local import open_only
from observe.sources.remote import paced
from observe.threads import in_thread
from observe.watch.folders import WatchedFolder, locate
from observe.watch.sweeping import Footprint

_SAVE_SECONDS = 0.2  # New settings must hold for this long: a file being saved is empty, and valid, for a moment.


@dataclass(frozen=True)
class Listing:
    config: Config | None
    """None if the settings are broken, so that the last good ones stay."""
    sources: Mapping[str, Source]
    complete: bool
    """Whether a source that is not listed is known to be gone."""


async def current(root: Path, config: Config | None, before: Mapping[str, Source]) -> Listing | None:
    """List the sources, given the settings and sources in force. None if the settings are still being saved."""
    settings, sources = await in_thread(list_sources, root)
    if not settings.stand_in and config not in (None, settings.config):
        await anyio.sleep(_SAVE_SECONDS)
        later, _ = await in_thread(list_sources, root)
        if later.stand_in or later.config != settings.config:
            return None
    listed = {source.name: paced(open_only(source), settings.config.eyes.remote_interval) for source in sources}
    good = {name: source for name, source in before.items() if not isinstance(source, Unlisted)}
    if settings.stand_in:
        return Listing(None, listed | good, complete=False)
    complete = not any(isinstance(source, Unlisted) for source in sources)
    return Listing(settings.config, listed if complete else good | listed, complete)


def settings_footprint(root: Path) -> Footprint:
    """Return where new settings show, and where commands poke the eyes."""
    files = (root / SETTINGS_FILE, root / TOPOLOGY_FILE, user_settings_file())
    folders = [state_dir(root), *(file.parent for file in files)]
    return Footprint(locate(Watch(folder, recursive=False) for folder in folders))


def run_folders(root: Path) -> frozenset[WatchedFolder]:
    """Return the folders in which the agents of open work signal."""
    top = runs.seat_dir(root).parent
    return locate([Watch(top, skip=_paths(str(top), finished_seats(root)))])


@lru_cache(maxsize=64)
def _paths(folder: str, names: frozenset[str]) -> frozenset[str]:
    return frozenset(f"{folder}/{name}" for name in names)
