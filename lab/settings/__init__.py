"""A root's settings: built-in defaults, then the user's file, then the root's own."""

import os
import shlex
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import create_model

from lab.errors import OverseerError
from lab.roots import SETTINGS_FILE, TOPOLOGY_FILE, is_lab
from lab.settings import risks, trust
from lab.settings.document import Document, Keys, document_of, origin, read_document, validate
from lab.settings.placement import owner_of, refuse_misplaced, refuse_settings_in
from lab.settings.schema import Section
from lab.settings.sections import Config
from lab.text import one_line, suggest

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


@dataclass(frozen=True)
class Settings:
    root: Path
    config: Config
    user: Document | None
    own: Document | None
    warnings: tuple[str, ...]
    stand_in: bool = False
    """Whether these are the defaults in place of settings that are broken."""
    in_force: trust.InForce = field(default_factory=trust.InForce)
    untrusted: tuple[risks.Difference, ...] = ()
    """How the root's committed file differs from what is in force, where that needs the Captain's trust."""

    @property
    def awaiting_trust(self) -> OverseerError | None:
        if self.in_force.waiting is None:
            return None
        names = one_line(", ".join(".".join(each.keys) for each in self.untrusted), 200)
        meanwhile = "the last trusted settings hold" if self.own else "no work starts there"
        cause = f"you have yet to trust {names or 'it'}, so {meanwhile}"
        return OverseerError(
            cause, f"Run `overseer trust {shlex.quote(str(self.root))}`", path=self.root / SETTINGS_FILE
        )

    @property
    def bar(self) -> OverseerError | None:
        """Why nothing may start in the root: its settings await trust, and none were in force before."""
        return None if self.own else self.awaiting_trust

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
    """Return the settings that are in force. No line that awaits trust is among them."""
    path, user_file = root / SETTINGS_FILE, user_settings_file()
    user = read_document(user_file)
    if path == user_file:
        config, warnings = _combined(None, user)
        return Settings(root, config, None, user, warnings)
    if user:
        refuse_misplaced(user, "user", user_file)
    topology = None
    with suppress(OverseerError):  # Whoever reads the topology says what is wrong with it.
        topology = read_document(root / TOPOLOGY_FILE)
    if topology:
        refuse_settings_in(topology)

    def settings_with(text: str | None) -> Settings:
        own = None if text is None else document_of(path, text)
        if own:
            refuse_misplaced(own, owner_of(root, topology), user_file)
        config, warnings = _combined(user, own)
        return Settings(root, config, user, own, warnings)

    def risky(before: str | None, after: str) -> list[risks.Difference]:
        new, old = _consistent(settings_with(after)), settings_with(None)
        with suppress(OverseerError):  # The user's file has changed under it.
            old = settings_with(before)
        return risks.risky(old.own, new.own, old.config, new.config)

    trusts_all = any(map(root.is_relative_to, _trusted_folders(user)))
    now = trust.in_force(root, lambda *texts: [each.keys for each in risky(*texts)], trusts_all)
    settings = _consistent(replace(settings_with(now.text), in_force=now))
    if now.waiting is not None:
        settings = replace(settings, untrusted=tuple(risky(now.text, now.waiting)))
    notes = [f"{path}: {now.note}."] * bool(now.note) + [str(settings.awaiting_trust)] * (now.waiting is not None)
    return replace(settings, warnings=(*settings.warnings, *notes)) if notes else settings


def check_text(root: Path, path: Path, text: str) -> None:
    """Raise unless the root's settings would be valid if the file at `path`, its own or the user's, held `text`."""
    user_file, new = user_settings_file(), document_of(path, text)
    user, own = (new, None) if path == user_file else (read_document(user_file), new)
    refuse_misplaced(new, owner_of(root, read_document(root / TOPOLOGY_FILE)) if own else "user", user_file)
    config, warnings = _combined(user, own)
    if own:
        _consistent(Settings(root, config, user, own, warnings))


@lru_cache(maxsize=1)
def _trusted_folders(user: Document | None) -> list[Path]:
    paths = _validated({"trust": user.get("trust")}, [user]).trust.paths if user and user.get("trust") else ()
    return [(Path.home() / os.path.expanduser(each)).resolve() for each in paths]


def _consistent(settings: Settings) -> Settings:
    untested = settings.config.ship.approval == "auto" and not settings.config.work.verify
    if untested and not is_lab(settings.root) and settings.in_force.waiting is None:
        cause = "auto needs a work.verify, or nothing would test what it merges"
        raise settings.error(("ship", "approval"), cause, "Set one")
    return settings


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
    makers = {name: each.default_factory for name, each in model.model_fields.items() if name not in given}
    sections = {name: make for name, make in makers.items() if isinstance(make, type) and issubclass(make, Section)}
    return model.model_construct(set(given), **given, **{name: _defaults(each) for name, each in sections.items()})


@cache
def _defaults(section: type[Section]) -> Section:
    return _constructed(section, {})


@cache
def _model_with(sections: frozenset[str]) -> type[Section]:
    given = {name: each for name, each in Config.model_fields.items() if name in sections}
    fields: dict[str, Any] = {name: (each.annotation, each) for name, each in given.items()}
    return create_model("Config", __base__=Section, **fields)


def _merge(base: Any, over: Any) -> Any:
    if over is None:
        return base
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    if "harness" in base and over.get("harness") not in (None, base["harness"]):
        return over  # One harness's model and arguments mean nothing to another.
    return base | {key: _merge(base.get(key), value) for key, value in over.items()}
