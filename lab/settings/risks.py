"""Which differences between two settings files need trust. Nothing here reads or writes."""

import json
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from lab.settings.document import Document
from lab.settings.sections import Config
from lab.text import revealed

Keys = tuple[str, ...]

# Whatever is not named here may run a program, set a variable or loosen a guard.
_HARMLESS = (
    *("start.scope", "start.first_turn_timeout", "profiles.*.model", "profiles.*.thinking"),
    *("eyes.enabled", "eyes.interval", "eyes.remote_interval", "eyes.settle", "eyes.grace", "eyes.mute"),
    *("eyes.restart_overseers", "eyes.keep_awake", "eyes.compact_at", "ship.method", "ship.co_authors", "learn.*"),
    "work.min_free_memory_mb",
)
_STRICTEST = {"ship.approval": "captain", "ship.require_checks": "true", "work.dispatch": "asked"}
_LIMITS = ("work.max_*", "eyes.max_wakes_per_hour", "plans.max_tasks")


class Difference(NamedTuple):
    keys: Keys
    before: Any
    after: Any
    """None where the file does not set it."""

    def __str__(self) -> str:
        def shown(value: Any) -> str:
            return json.dumps(value, ensure_ascii=False, default=str)

        now = "is removed" if self.after is None else shown(self.after)
        was = "" if self.before is None else f" (it was {shown(self.before)})"
        return revealed(f"{shown('.'.join(self.keys))[1:-1]}: {now}{was}")


def entries(document: Document | None) -> dict[Keys, Any]:
    """Return each value that a file gives Overseer, by its keys. A list is one value."""

    def below(keys: Keys, value: Any) -> Iterator[tuple[Keys, Any]]:
        if isinstance(value, dict):
            for key, inner in value.items():
                yield from below((*keys, key), inner)
        elif value is not None:
            yield keys, value

    return dict(below((), {name: document.get(name) for name in Config.model_fields})) if document else {}


def risky(old: Document | None, new: Document | None, in_force: Config, wanted: Config) -> list[Difference]:
    """List what needs trust to go from one file to another. Each comes with the settings that it gives."""
    before, after = entries(old), entries(new)
    changed = (Difference(keys, before.get(keys), after.get(keys)) for keys in {**after, **before})
    values = in_force.model_dump(by_alias=True), wanted.model_dump(by_alias=True)
    return [each for each in changed if each.before != each.after and not _is_harmless(each.keys, *values)]


def _is_harmless(keys: Keys, in_force: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    def named(*patterns: str) -> bool:
        parts = (pattern.split(".") for pattern in patterns)
        return any(len(each) == len(keys) and all(map(fnmatchcase, keys, each)) for each in parts)

    before, after = _at(in_force, keys), _at(wanted, keys)
    if named("profiles.*.harness"):  # A profile that changes its harness starts anew.
        return _at(in_force, (*keys[:2], "permissions")) in (None, _at(wanted, (*keys[:2], "permissions")))
    if named(*_LIMITS):
        return after is not None and (before is None or after <= before)
    if named("work.critical_paths"):
        return tuple(before) == tuple(after[: len(before)]) and not any(x[0] == "!" for x in after[len(before) :])
    return named(*_HARMLESS) or _STRICTEST.get(".".join(keys)) == str(after).lower()


def _at(values: Any, keys: Keys) -> Any:
    for key in keys:
        values = values.get(key) if isinstance(values, dict) else None
    return values
