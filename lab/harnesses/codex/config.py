"""Reading the user's Codex settings, and writing ours as `-c` flags.

A flag replaces a text or a list, so to add to the user's own we have to know it.
"""

import json
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from lab.errors import OverseerError, describe
from lab.roots import find_root
from lab.system.files import MIB, read_text

Flag = tuple[str, str]
Layers = Sequence[Mapping[str, Any]]
"""Tables of settings, in order of precedence."""


def users(env: Mapping[str, str]) -> Layers:
    home = Path(env.get("CODEX_HOME") or Path(env.get("HOME") or Path.home()) / ".codex")
    return [_file(home / "config.toml"), _file(Path("/etc/codex/config.toml"))]


def read(folder: Path, env: Mapping[str, str], given: Sequence[Flag]) -> Layers:
    """Return the settings that a launch in `folder` would use, with the flags `given`."""
    layers = list(users(env))
    if trust(layers, folder) == "trusted":
        layers.insert(0, _file(folder / ".codex/config.toml"))
    return [*from_flags(given), *layers]


def from_flags(given: Sequence[Flag]) -> Layers:
    layers: list[Mapping[str, Any]] = []
    for flag, setting in given:
        if flag == "-c":
            key, _, text = setting.partition("=")
            value: Any = text
            with suppress(tomllib.TOMLDecodeError):  # Codex takes what is not TOML as text.
                value = tomllib.loads(f"value = {text}")["value"]
            for name in reversed(key.strip().split(".")):
                value = {name: value}
            layers.insert(0, value)
    return layers


def lookup(layers: Layers, key: str) -> Any:
    return _first(layers, key.split("."))


def trust(layers: Layers, folder: Path) -> str | None:
    """Return the user's trust level for `folder`, if any. A worktree with none inherits its main checkout's."""
    return own_trust(layers, folder) or own_trust(layers, find_root(folder))


def own_trust(layers: Layers, folder: Path) -> str | None:
    """Return the trust level that the user has given to this very folder, if any."""
    level: str | None = _first(layers, ["projects", str(folder.resolve()), "trust_level"])
    return level


def flags(settings: Mapping[str, object]) -> list[Flag]:
    """Return `-c key=value` for each value that is set."""
    return [("-c", f"{key}={_toml(value)}") for key, value in settings.items() if value is not None]


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_toml, value)) + "]"
    # TOML differs from JSON in refusing surrogate pairs and a bare DEL.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def _first(layers: Layers, names: Sequence[str]) -> Any:
    for layer in layers:
        value: Any = layer
        for name in names:
            value = value.get(name) if isinstance(value, dict) else None
        if value is not None:
            return value
    return None


def _file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, 16 * MIB))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, tomllib.TOMLDecodeError) as error:
        cause = describe(error) if isinstance(error, OSError) else str(error)
        raise OverseerError(f"Codex's settings cannot be read: {cause}", "Correct the file", path=path) from None
