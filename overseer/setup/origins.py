"""Every setting's value, with where it came from."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from lab.agents.profiles import inherits_profile, installed_harnesses
from lab.formats.yamltext import line_of
from lab.settings import Settings
from lab.settings.sections import DEFAULT_PROFILE, Profile

HIDDEN = "(hidden)"
_NAMING_A_SECRET = ("token_env", "reply_token_env", "urls_env")


@dataclass(frozen=True)
class Setting:
    key: str
    value: object
    source: str
    """A file, `default`, or `PATH` for a harness that was found there."""
    line: int | None = None


def explain(settings: Settings, lab: Settings | None = None) -> list[Setting]:
    """List each setting with its value and origin.

    For a project of `lab` that names no profile, the profile shown is the lab's.
    """
    owner = lab if lab and inherits_profile(settings) else settings
    name = owner.config.start.profile or DEFAULT_PROFILE
    profile = owner.config.profiles.get(name)
    # All that the overseer's agent is built from.
    its = [("start", "profile"), ("profiles", name), *([("harnesses", profile.harness)] if profile else [])]
    found = {keys: setting for keys, setting in _walk(settings, settings.config, ()) if keys[:2] not in its}
    found |= {keys: setting for keys, setting in _walk(owner, owner.config, ()) if keys[:2] in its}
    if not owner.config.start.profile:
        found["start", "profile"] = Setting("start.profile", name, "default")
        if not profile and (installed := installed_harnesses()):
            keys = ("profiles", name, "harness")
            found |= dict(_walk(owner, Profile(harness=installed[0]), keys[:2], given=False))
            found[keys] = Setting(".".join(keys), installed[0], "PATH")
    sections = list(type(settings.config).model_fields)
    # Within a section, the overseer's profile comes last; the sort is stable.
    return [found[keys] for keys in sorted(found, key=lambda keys: sections.index(keys[0]))]


def _walk(
    settings: Settings, value: Any, keys: tuple[str, ...], given: bool = True
) -> Iterator[tuple[tuple[str, ...], Setting]]:
    if isinstance(value, BaseModel):
        for name, field in type(value).model_fields.items():
            inner = (*keys, field.alias or name)
            yield from _walk(settings, getattr(value, name), inner, given and name in value.model_fields_set)
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _walk(settings, item, (*keys, name), given)
    else:
        setters = [document for document in settings.documents if given and document.get(*keys) is not None]
        source = (str(setters[-1].path), line_of(setters[-1].text, keys)) if setters else ("default", None)
        yield keys, Setting(".".join(keys), _shown(keys, value), *source)


def _shown(keys: tuple[str, ...], value: Any) -> object:
    # A token_env with small letters may be the token itself, pasted in the wrong place.
    if keys[-2:-1] == ("env",) or (keys[-1] in _NAMING_A_SECRET and value and not value.isupper()):
        return HIDDEN
    if isinstance(value, BaseModel):
        value = value.model_dump(by_alias=True)
    if isinstance(value, dict):
        return {name: _shown((*keys, name), item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_shown(keys, item) for item in value]
    if isinstance(value, str):
        return re.sub(r"(?<=://)[^/\s]*@", f"{HIDDEN}@", value)
    return int(value) if isinstance(value, float) and value.is_integer() else value
