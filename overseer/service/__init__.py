"""Bringing a lab back at login. Only files are written: no service manager is called, and nothing starts or stops."""

import hashlib
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from lab.errors import OverseerError, describe
from lab.membership import lab_of
from lab.roots import is_git_top, is_lab, make_state_dir, state_dir
from lab.settings import load_settings, user_settings_file
from lab.settings.env_files import named_env_file, read_env_file
from lab.system.environment import caller_environment
from lab.system.files import MIB, read_record, read_text, write_record, write_whole
from lab.system.installation import python_module
from overseer.service import variables
from overseer.service.managers import MARK, Launch, Manager


class LastStart(BaseModel, frozen=True):
    at: float
    exit_status: int


@dataclass(frozen=True)
class Service:
    status: Literal["installed", "not_installed", "broken", "removed", "dry_run"]
    root: Path
    manager: str
    name: str
    path: Path
    keys_file: Path
    message: str
    missing_keys: Sequence[str] = ()
    """The variables that the settings name, and that a start at login would not have."""
    missing_variables: Sequence[str] = ()
    """The variables for logins and the network that are set now, and that a start at login would not have."""
    last_start: dict[str, object] | None = None
    text: str | None = None
    """In a dry run, what would be written."""


def keys_file() -> Path:
    return user_settings_file().with_name("keys.env")


def log_file(root: Path) -> Path:
    return state_dir(root) / "service.log"


def install(root: Path, manager: Manager, projects_only: bool, dry_run: bool) -> Service:
    service = _service(root, manager)
    command = python_module("overseer", "service", "start", *_start_arguments(root, projects_only))
    launch = Launch(service.name, root, command, variables.carried(caller_environment()))
    text, link = manager.text(launch), manager.link(service.name)
    _our_text(service.path)
    service = _with_missing(service, text)
    if dry_run:
        return replace(service, status="dry_run", text=text, message=f"Would write {service.path}.\n{_keys(service)}")
    service.path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(service.path, text, mode=0o644)
    if link and link.resolve() != service.path.resolve():
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(service.path)
    message = f"Wrote {service.path}.\nFrom your next login, {manager.name} starts {root.name}.\n{_keys(service)}"
    return replace(service, status="installed", message=message)


def remove(root: Path, manager: Manager, dry_run: bool) -> Service:
    service = _service(root, manager)
    present = _our_text(service.path) is not None
    if dry_run and present:
        return replace(service, status="dry_run", message=f"Would remove {service.path}.")
    for path in () if dry_run else filter(None, (manager.link(service.name), service.path)):
        path.unlink(missing_ok=True)
    if not present:
        return service
    message = f"Removed {service.path}. Whatever runs goes on; `overseer stop --all` ends it."
    return replace(service, status="removed", message=message)


def status(root: Path, manager: Manager) -> Service:
    service = _service(root, manager)
    text, link = _our_text(service.path), manager.link(service.name)
    if text is None:
        return service
    notes, broken = [f"{manager.name} starts {root.name} at login, by {service.path}."], True
    if link and not link.exists():
        notes = [f"{service.path} is not enabled. Run `overseer service install` again."]
    elif not manager.runs(text, os.path.dirname(sys.executable)):
        notes = [f"{service.path} runs another installation of Overseer. Run `overseer service install` again."]
    else:
        broken = False
    record = read_record(state_dir(root) / "service.json")
    last = LastStart.model_validate(record) if record else None
    if last:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(last.at))
        outcome = f"failed: see {log_file(root)}" if last.exit_status else "was ready"
        notes.append(f"Its last start, at {when}, {outcome}.")
    service = replace(_with_missing(service, text), last_start=last.model_dump() if last else None)
    return replace(service, status="broken" if broken else "installed", message="\n".join([*notes, _keys(service)]))


def start_at_login(root: Path, arguments: Sequence[str]) -> int:
    """Run `overseer start` with the keys file's variables, keep its output and outcome, and return its exit status."""
    make_state_dir(root)
    with log_file(root).open("w") as log:
        try:
            env = caller_environment() | _saved_keys()
        except (OverseerError, OSError) as error:
            log.write(f"error: {describe(error)}\n")
            code = 1
        else:
            command = python_module("overseer", "start", *arguments)
            code = subprocess.call(command, cwd=root, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    write_record(state_dir(root) / "service.json", LastStart(at=time.time(), exit_status=code).model_dump())
    return code


def _service(root: Path, manager: Manager) -> Service:
    """The name holds a hash of the path, since two labs may have folders of the same name."""
    slug = "-".join(re.findall(r"[A-Za-z0-9]+", root.name))[:40] or "lab"
    name = f"overseer-{slug}-{hashlib.sha256(os.fsencode(root)).hexdigest()[:8]}"
    message = f"No service is installed for {root}. `overseer service install` writes one."
    return Service("not_installed", root, manager.name, name, manager.file(name), keys_file(), message)


def _start_arguments(root: Path, projects_only: bool) -> list[str]:
    scope = load_settings(root).config.start.scope
    if is_lab(root) and scope != "project":
        return ["--reconcile"] if projects_only else ["--scope", "lab"]
    if not is_git_top(root):
        raise OverseerError(f"{root} is neither a lab nor a project", "Run this in your lab, or run `overseer init`")
    if lab := lab_of(root):
        raise OverseerError(f"{root.name} is started by the lab at {lab}", "Install the service there")
    if projects_only:
        raise OverseerError(f"{root.name} lists no projects", "Leave out --projects-only")
    return ["--scope", "project"]


def _our_text(path: Path) -> str | None:
    """Read a unit file that Overseer wrote. Return None if it is missing, and refuse anyone else's."""
    if not os.path.lexists(path):
        return None
    text = read_text(path, MIB) if path.is_file() else ""
    if MARK not in text:
        raise OverseerError("Overseer did not write this file, or it is masked", "Move it away first", path=path)
    return text


def _saved_keys() -> dict[str, str]:
    return read_env_file(keys_file()) if os.path.lexists(keys_file()) else {}


def _with_missing(service: Service, text: str) -> Service:
    """Add what a start at login would lack, given the text of the service's file."""
    saved = _saved_keys()
    # A name with small letters may be the token itself, pasted in the wrong place.
    keys = {name for name in _named_variables(service.root) if name.isupper() and not saved.get(name)}
    present = {*saved, *keys, *re.findall(r"\w+", text)}
    others = [name for name in variables.needed(caller_environment()) if name not in present]
    return replace(service, missing_keys=sorted(keys), missing_variables=others)


def _named_variables(root: Path) -> Iterator[str]:
    with suppress(OverseerError, OSError):  # `doctor` reports broken settings.
        settings = load_settings(root)
        notify, ntfy = settings.config.notify, settings.config.notify.ntfy
        yield from filter(None, (server.token_env for server in settings.config.servers.values()))
        in_own_file = named_env_file(settings, ("notify", "env_file"), notify.env_file)
        names = (notify.urls_env, *((ntfy.token_env, ntfy.reply_token_env) if ntfy else ()))
        yield from (name for name in names if name and name not in in_own_file)


def _keys(service: Service) -> str:
    text = (
        "At login no shell runs, so keys that you export there are not set. They must come from a harness's own\n"
        f"login, a profile's `env_file`, or NAME=value lines in {service.keys_file} (chmod 600)."
    )
    if service.missing_keys:
        text += f"\nYour settings name {', '.join(service.missing_keys)}, which that file lacks."
    if service.missing_variables:
        text += f"\nSet in this shell, but not by the service or that file: {', '.join(service.missing_variables)}."
    return text
