"""Settings that stay in force while their file is broken."""

from contextlib import suppress
from pathlib import Path

from lab.errors import OverseerError
from lab.settings import Settings, load_settings
from lab.settings.sections import Config

_last_good: dict[Path, Settings] = {}


def known_settings(root: Path) -> Settings:
    """The root's settings or, while they are broken, the last good ones that this process saw: a typo lifts no cap."""
    with suppress(OverseerError, OSError):
        _last_good[root] = load_settings(root)
    return _last_good.get(root) or Settings(root, Config(), None, None, (), stand_in=True)
