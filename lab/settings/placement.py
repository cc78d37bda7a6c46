"""Refusing a setting that would have no effect where it stands, or that only the user's own file may set."""

import os
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal, get_args

from lab.errors import OverseerError
from lab.roots import SETTINGS_FILE, is_git_top, is_lab
from lab.settings.document import Document
from lab.settings.sections import DEFAULT_PROFILE, Config, Profile
from lab.text import suggest

Owner = Literal["user", "project", "lab", "lab with tasks"]
"""Whose file it is. A lab that is a repository can have tasks of its own."""

SHARED_LIMITS = ("max_active", "max_launches_per_day", "max_usd_per_day", "max_usd_per_task")
"""The keys of `work` by which a lab's file limits all of its projects."""

_USERS_SECTIONS = {
    "servers": "send your token elsewhere",
    "hosts": "then run any command here",
    "trust": "then trust itself",
}
_USERS_NOTIFY_KEYS = ("ntfy", "urls_env", "env_file", "detail")
_PER_PROJECT = {"lab": ("work", "ship", "roles", "scout", "learn"), "lab with tasks": ("scout", "learn")}
_FOR_A_LABS_PLANNERS = (
    "worktrees",
    "command_timeout",
    "max_attempts",
    "max_silence",
    "keep_logs_days",
    "min_free_memory_mb",
)
_FOR_ANY_LAB = {
    *(("work", key) for key in (*SHARED_LIMITS, *_FOR_A_LABS_PLANNERS)),
    *(("roles", role) for role in ("bootstrap-worker", "bootstrap-verifier", "goal-planner")),
}


def is_users_own(keys: Sequence[str]) -> bool:
    """Whether only the user's file may hold this setting."""
    return keys[0] in _USERS_SECTIONS or (keys[0] == "notify" and any(key in _USERS_NOTIFY_KEYS for key in keys[1:2]))


def owner_of(root: Path, topology: Document | None) -> Owner:
    if not (topology and is_git_top(root)):
        return "lab" if topology else "project"
    listed = topology.get("topology", "projects")
    paths = (str(each.get("path")) for each in listed if isinstance(each, dict)) if isinstance(listed, list) else ()
    is_listed = any(os.path.normpath(root / os.path.expanduser(path)) == str(root) for path in paths)
    return "project" if is_listed else "lab with tasks"


@lru_cache(maxsize=16)
def refuse_misplaced(document: Document, owner: Owner, user_file: Path) -> None:
    for error in (*_in_wrong_section(document), *_in_wrong_file(document, owner, user_file)):
        raise error


def refuse_settings_in(topology: Document) -> None:
    for name in topology.data:
        if _known_keys(topology, name, name):
            raise topology.error([name], f"{name} has no effect in the topology", f"Move it to {SETTINGS_FILE}")


@cache
def _keys_of(section: str) -> frozenset[str]:
    """The keys of a section. One whose keys are the user's own names has none."""
    kind: Any = Config.model_fields[section].annotation if section in Config.model_fields else None
    model = next((each for each in (kind, *get_args(kind)[:1]) if hasattr(each, "model_fields")), None)
    return frozenset(field.alias or name for name, field in model.model_fields.items()) if model else frozenset()


def _known_keys(document: Document, name: str, section: str) -> bool:
    """Whether the file has, under `name`, keys that belong to `section`."""
    return isinstance(value := document.data[name], dict) and not _keys_of(section).isdisjoint(value)


def _home_of(key: str) -> str:
    places = [section for section in Config.model_fields if key in _keys_of(section)]
    places += [f"profiles.{DEFAULT_PROFILE}"] * (key in Profile.model_fields)
    return " or ".join(f"`{place}`" for place in places)


def _in_wrong_section(document: Document) -> Iterator[OverseerError]:
    """Other tools share the file, so an unknown section is an error only if it was plainly meant for Overseer."""
    for name, value in document.data.items():
        section, _, key = name.partition(".")
        if name in Config.model_fields:
            keys = value.keys() - _keys_of(name) if isinstance(value, dict) and _keys_of(name) else ()
            for stray in filter(_home_of, sorted(keys)):
                yield document.error([name, stray], f"{name} has no {stray}", f"Move it under {_home_of(stray)}")
        elif key and section in Config.model_fields:
            yield document.error([name], f"{name} has no effect in this form", f"Write `{key}` under `{section}:`")
        elif home := _home_of(name):
            yield document.error([name], f"{name} has no effect at the top level", f"Move it under {home}")
        elif (guess := suggest(name, Config.model_fields)).endswith("?") and _known_keys(
            document, name, guess.split("'")[1]
        ):
            yield document.error([name], f"there is no section '{name}'", guess)


def _is_a_root(home: Path) -> bool:
    return is_lab(home) or is_git_top(home)


def _in_wrong_file(document: Document, owner: Owner, user_file: Path) -> Iterator[OverseerError]:
    if owner == "user":
        if document.get("start", "scope") and not _is_a_root(user_file.parents[2]):
            cause = "start.scope has no effect in your own file"
            yield document.error(["start", "scope"], cause, f"Move it to the {SETTINGS_FILE} of a lab or a project")
        return
    for section, danger in _USERS_SECTIONS.items():
        if document.get(section):
            cause = f"{section} cannot be set by a repository, which could {danger}"
            yield document.error([section], cause, f"Move the section to {user_file}")
    for key in _USERS_NOTIFY_KEYS:
        if document.get("notify", key) is not None:
            cause = f"notify.{key} cannot be set by a repository, which could send your notices and tokens elsewhere"
            yield document.error(["notify", key], cause, f"Move it to {user_file}")
    remedy = f"Move it to each project's {SETTINGS_FILE}, or to {user_file} for all of them"
    for section in _PER_PROJECT.get(owner, ()):
        keys = document.get(section)
        for key in keys if isinstance(keys, dict) else ():
            if (section, key) not in _FOR_ANY_LAB and keys[key] is not None:
                yield document.error((section, key), f"no project takes {section}.{key} from the lab's file", remedy)
