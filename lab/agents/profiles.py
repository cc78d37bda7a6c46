"""Resolve a profile in the settings to an agent: its harness, options and environment."""

import hashlib
import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field

from lab.errors import OverseerError
from lab.harnesses import BUILT_IN, MODEL_HARNESSES, Harness, built_in
from lab.harnesses.acp import Acp
from lab.harnesses.custom import Custom
from lab.settings import Settings
from lab.settings.env_files import named_env_file
from lab.settings.sections import DEFAULT_PROFILE, Profile
from lab.system.environment import caller_environment
from lab.text import suggest


@dataclass(frozen=True)
class Agent:
    name: str
    """The profile's name."""
    profile: Profile
    harness: Harness
    env: Mapping[str, str] = field(repr=False)
    """The profile's `env_file`, then its `env`."""

    @property
    def digest(self) -> str:
        """Return a hash that changes with every setting that needs a restart to apply."""
        custom = [self.harness.program, *self.harness.args] if isinstance(self.harness, Custom) else []
        custom += ["acp"] if isinstance(self.harness, Acp) else []
        meaning = [self.profile.model_dump(exclude_defaults=True, exclude={"fallback"}), custom, self.env]
        return hashlib.sha256(json.dumps(meaning, sort_keys=True).encode()).hexdigest()[:16]


def inherits_profile(settings: Settings) -> bool:
    """Whether a root's own file leaves the choice of profile to its lab."""
    own = settings.own
    return not (own and (own.get("start", "profile") or own.get("profiles", DEFAULT_PROFILE)))


def overseer_agent(settings: Settings, lab: Settings | None = None) -> Agent:
    """Return the agent for a root's overseer. A project of `lab` that names no profile uses the lab's."""
    if settings.bar:
        raise settings.bar
    if lab and inherits_profile(settings):
        return overseer_agent(lab)
    config = settings.config
    if config.start.profile or DEFAULT_PROFILE in config.profiles:
        return named_agent(settings, config.start.profile or DEFAULT_PROFILE, ("start", "profile"))
    found = installed_harnesses()
    if not found:
        cause = f"no agent is configured, and none of {', '.join(MODEL_HARNESSES)} is on PATH"
        raise OverseerError(cause, f"Install one, or set profiles.{DEFAULT_PROFILE} in .ace/overseer/config.yml")
    return Agent(DEFAULT_PROFILE, Profile(harness=found[0]), built_in(found[0]), {})


def named_agent(settings: Settings, name: str, named_at: tuple[str, ...]) -> Agent:
    """Return the agent for the profile `name`. An error points at the setting `named_at`."""
    profiles = settings.config.profiles
    if name not in profiles:
        raise settings.error(
            named_at, f"unknown profile '{name}'", suggest(name, profiles) or "Add it under 'profiles'"
        )
    profile = profiles[name]
    if profile.fallback and profile.fallback not in profiles:  # Said now, and not when the limit comes at night.
        remedy = suggest(profile.fallback, profiles)
        raise settings.error(("profiles", name, "fallback"), f"unknown profile '{profile.fallback}'", remedy)
    harness = _harness(settings, name)
    from_file = named_env_file(settings, ("profiles", name, "env_file"), profile.env_file)
    return Agent(name, profile, harness, from_file | profile.env)


def installed_harnesses() -> list[str]:
    path = caller_environment()["PATH"]
    return [name for name in MODEL_HARNESSES if shutil.which(name, path=path)]


def _harness(settings: Settings, profile: str) -> Harness:
    name, custom = settings.config.profiles[profile].harness, settings.config.harnesses
    if name in custom:
        acp = custom[name].acp
        program, *args = acp or custom[name].command or ()
        if os.sep in program:
            program = str(settings.path(("harnesses", name, "acp" if acp else "command"), program))
        return Acp(program, args) if acp else Custom(program, args)
    if name in BUILT_IN:
        return built_in(name)
    remedy = suggest(name, [*BUILT_IN, *custom])
    raise settings.error(("profiles", profile, "harness"), f"unknown harness '{name}'", remedy)
