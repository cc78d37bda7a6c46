"""A root's settings: built-in defaults, then the user's file, then the root's own."""

import os
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import create_model

from lab.errors import OverseerError
from lab.roots import SETTINGS_FILE, is_lab
from lab.settings.document import Document, Keys, origin, read_document, validate
from lab.settings.schema import Section
from lab.settings.sections import Config
from lab.text import suggest

Model = TypeVar("Model", bound=Section)

BUILT_IN_ROLES = (
    "planner",
    "goal-planner",
    "worker",
    "reviewer",
    "scout",
    "screener",
    "learner",
    "bootstrap-worker",
    "bootstrap-verifier",
)
_MAX_WARNINGS = 20
_USERS_SECTIONS = {
    "servers": "send your token elsewhere",
    "hosts": "then run any command here",
    "sandbox": "then reach all your files",
}
_USERS_NOTIFY_KEYS = ("ntfy", "urls_env", "env_file", "detail")


@dataclass(frozen=True)
class Settings:
    root: Path
    config: Config
    user: Document | None
    own: Document | None
    warnings: tuple[str, ...]
    stand_in: bool = False
    """Whether these are the defaults in place of settings that are broken."""

    @property
    def documents(self) -> list[Document]:
        return [document for document in (self.user, self.own) if document]

    def error(self, keys: Keys, cause: str, remedy: str) -> OverseerError:
        """Return an error at the line that set `keys`."""
        if not self.documents:
            return OverseerError(cause, remedy)
        return origin(self.documents, keys).error(keys, cause, remedy)

    def path(self, keys: Keys, written: str) -> Path:
        """Return a path given at `keys`: `~` expands, and a relative one starts in the folder that holds `.ace`."""
        return origin(self.documents, keys).path.parents[2] / os.path.expanduser(written)


def user_settings_file() -> Path:
    return Path.home().resolve() / SETTINGS_FILE


def load_settings(root: Path) -> Settings:
    user_file = user_settings_file()
    own = read_document(root / SETTINGS_FILE)
    user = None if root / SETTINGS_FILE == user_file else read_document(user_file)
    if own and own.path != user_file:
        _refuse_users_keys(own, user_file)
    config, warnings = _combined(user, own)
    settings = Settings(root, config, user, own, warnings)
    if config.ship.approval == "auto" and not config.work.verify and not is_lab(root):
        cause = "auto needs a work.verify, or nothing would test what it merges"
        raise settings.error(("ship", "approval"), cause, "Set one")
    return settings


def _refuse_users_keys(own: Document, user_file: Path) -> None:
    """Refuse a repository's file if it sets what only the user's own may."""
    for section, danger in _USERS_SECTIONS.items():
        if own.get(section):
            cause = f"{section} cannot be set by a repository, which could {danger}"
            raise own.error([section], cause, f"Move the section to {user_file}")
    for key in _USERS_NOTIFY_KEYS:
        if own.get("notify", key) is not None:
            cause = f"notify.{key} cannot be set by a repository, which could send your notices and tokens elsewhere"
            raise own.error(["notify", key], cause, f"Move it to {user_file}")


@lru_cache(maxsize=8)  # A lab's settings are loaded again for each of its projects.
def _combined(user: Document | None, own: Document | None) -> tuple[Config, tuple[str, ...]]:
    """Merge and validate the two files. Return the settings, and warnings."""
    documents = [document for document in (user, own) if document]
    data: dict[str, Any] = {}
    warnings = []
    for document in documents:
        sections = {name: value for name, value in document.data.items() if name in Config.model_fields}
        for name in sorted(document.data.keys() - sections.keys())[:_MAX_WARNINGS]:
            remedy = suggest(name, Config.model_fields)
            warnings.append(str(document.error([name], f"the section '{name}' is ignored", remedy)))
        if document is user and user.get("start", "scope"):
            sections["start"] = sections["start"] | {"scope": None}
            remedy = "Set it in the root's own file"
            warnings.append(str(user.error(["start", "scope"], "start.scope is ignored here", remedy)))
        data = _merge(data, sections)
    config = _validated(data, documents)
    roles = {*BUILT_IN_ROLES, *config.work.roles}
    for name in sorted(config.roles.keys() - roles)[:_MAX_WARNINGS]:
        # Only a near miss: the user's file may hold a role that other projects use.
        if (remedy := suggest(name, roles)).endswith("?"):
            keys = ("roles", name)
            warnings.append(str(origin(documents, keys).error(keys, f"the role '{name}' is never used", remedy)))
    return config, tuple(warnings)


def _validated(data: dict[str, Any], documents: list[Document]) -> Config:
    """Validate only the sections that are set. Building every section's validator would slow each command."""
    given = dict(validate(_model_with(frozenset(data)), data, documents)) if data else {}
    return _constructed(Config, {name: value for name, value in given.items() if data[name] is not None})


def _constructed(model: type[Model], given: dict[str, Any]) -> Model:
    """Make a model of values that are valid already, and of defaults."""
    makers = {name: field.default_factory for name, field in model.model_fields.items() if name not in given}
    sections = {name: make for name, make in makers.items() if isinstance(make, type) and issubclass(make, Section)}
    return model.model_construct(set(given), **given, **{name: _defaults(each) for name, each in sections.items()})


@cache
def _defaults(section: type[Section]) -> Section:
    return _constructed(section, {})


@cache
def _model_with(sections: frozenset[str]) -> type[Section]:
    given = {name: field for name, field in Config.model_fields.items() if name in sections}
    fields: dict[str, Any] = {name: (field.annotation, field) for name, field in given.items()}
    return create_model("Config", __base__=Section, **fields)


def _merge(base: Any, over: Any) -> Any:
    if over is None:
        return base
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    if "harness" in base and over.get("harness") not in (None, base["harness"]):
        return over  # One harness's model and arguments mean nothing to another.
    return base | {key: _merge(base.get(key), value) for key, value in over.items()}
