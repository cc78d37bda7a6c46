"""Resolve settings, links and git remotes to a server, a repository and a pull request."""

import os
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from lab.errors import OverseerError
from lab.forges.model import PullId
from lab.settings import Settings, user_settings_file
from lab.settings.forge_kinds import KINDS
from lab.settings.sections import Server
from lab.system.commands import run_command
from lab.system.git import git, run
from lab.text import one_line, suggest

_PART = r"(?!\.\.?(?:/|$)|-/)[\w.-]{1,100}"
_REPO = rf"{_PART}/{_PART}"
_NESTED_REPO = rf"{_PART}(?:/{_PART}){{1,21}}"
_KEYS = ("server", "repo", "number")
_FORM = "Write the pull request's URL, or {server: NAME, repo: OWNER/NAME, number: N}"


@dataclass(frozen=True)
class Entry:
    server: str
    repo: str | None
    """None means the repository of the project's git remote on that server."""
    number: int

    def resolve(self, root: Path, server: Server) -> PullId:
        return PullId(self.repo or default_repo(root, server), self.number)


class BadEntry(OverseerError):
    def __init__(self, server: str | None, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.server = server


def known_servers(settings: Settings) -> dict[str, Server]:
    """Return the user's servers, then the built-in ones. A link belongs to the first that it matches."""
    servers = dict(settings.config.servers)
    for name, kind in KINDS.items():
        if kind.public_site:
            servers.setdefault(name, Server(kind=name, url=kind.public_site))
    return servers


def site(server: Server) -> str:
    """Return the URL of the server's front page, even if its settings give the URL of its API."""
    url = re.sub(r"(/api/(v\d|graphql))?/*$", "", server.url)
    public_site = KINDS[server.kind].public_site
    return public_site if public_site and _split(url)[0] == _split(public_site)[0] else url


def host(server: Server) -> str:
    return _split(server.url)[0]


def parse_entry(written: object, servers: Mapping[str, Server]) -> Entry:
    """Parse one item of `pull_requests`. No error repeats a URL, since it may hold a password."""
    if isinstance(written, str):
        return _parse_link(written.strip(), servers)
    if not isinstance(written, dict):
        raise BadEntry(None, "this is not a pull request", _FORM)
    name, repo = written.get("server"), written.get("repo")
    if not isinstance(name, str) or not name or "/" in name:
        raise BadEntry(None, "this pull request does not name a server", _FORM)
    if name not in servers:
        name = next((known for known in servers if known.lower() == name.lower()), one_line(name, 60))
    if name not in servers:
        remedy = f"Servers are set in {user_settings_file()}. {suggest(name, servers)}"
        raise BadEntry(name, f"there is no server '{name}'", remedy)
    if unknown := [one_line(str(key), 60) for key in written if key not in _KEYS]:
        raise BadEntry(name, f"unknown key '{unknown[0]}' in a pull request", suggest(unknown[0], _KEYS))
    if repo is not None:
        repo = parse_repo(str(repo), servers[name])
        if not repo:
            raise BadEntry(name, "this pull request's repo is not valid", "Write it as OWNER/NAME")
    return Entry(name, repo, _number(name, str(written.get("number"))))


def parse_repo(text: str, server: Server | None = None) -> str | None:
    """Return `owner/name` in lower case (forges ignore case), or None if the text is not of that form.

    On a `server` that has subgroups, the owner may have several parts.
    """
    repo = text.strip().strip("/").lower().removesuffix(".git")
    return repo if re.fullmatch(_repo_pattern(server), repo, re.ASCII) else None


def _repo_pattern(server: Server | None) -> str:
    return _NESTED_REPO if server and KINDS[server.kind].nested else _REPO


def named_server(settings: Settings, section: str, name: str) -> Server:
    """Return the server called `name`, or raise an error that points at the section's `server` key."""
    servers = known_servers(settings)
    if name not in servers:
        remedy = f"Servers are set in {user_settings_file()}. {suggest(name, servers)}"
        raise settings.error((section, "server"), f"there is no server '{name}'", remedy)
    return servers[name]


def named_repo(settings: Settings, section: str, written: str | None, server: Server) -> str:
    """Return the repository in a section's `repo` key, or by default the project's own on `server`."""
    repo = parse_repo(written, server) if written else default_repo(settings.root, server)
    if not repo:
        raise settings.error((section, "repo"), "this is not a repository's name", "Write it as OWNER/NAME")
    return repo


def remotes_on(root: Path, server: Server) -> dict[str, str]:
    """Map the name of each git remote on `server` to its `owner/name`."""
    repos = {name: remote_repo(root, url, server) for name, url in remote_urls(root).items()}
    return {name: repo for name, repo in repos.items() if repo}


def remote_urls(root: Path, use: str = "fetch") -> dict[str, str]:
    """Map the name of each git remote to its URL for `fetch` or for `push`."""
    return dict(re.findall(rf"^(\S+)\t(.+) \({use}\)", git(root, "remote", "-v"), re.MULTILINE))


def default_repo(root: Path, server: Server) -> str:
    """Return the repository of `origin` if that is on `server`, otherwise of the only remote that is."""
    repos = remotes_on(root, server)
    if "origin" in repos:
        return repos["origin"]
    found = sorted(set(repos.values()))
    if len(found) != 1:
        cause = f"several git remotes ({', '.join(found)}) are" if found else "no git remote of this project is"
        raise OverseerError(f"{cause} on {site(server)}", "Add 'repo: OWNER/NAME'")
    return found[0]


def _parse_link(link: str, servers: Mapping[str, Server]) -> Entry:
    if not re.match(r"https?://", link, re.IGNORECASE):
        raise BadEntry(None, "this is not a pull request", _FORM)
    candidates = {name: _path_on(link, server) for name, server in servers.items()}
    paths = {name: path for name, path in candidates.items() if path is not None}
    if not paths:
        cause = f"no server is set for this link's host, '{one_line(_split(link)[0], 100)}'"
        raise BadEntry(None, cause, f"Add it under 'servers' in {user_settings_file()}")
    name = min(paths, key=lambda name: len(paths[name]))
    server = servers[name]
    match = re.fullmatch(rf"({_repo_pattern(server)})/{KINDS[server.kind].link}/(\d+)(/.*)?", paths[name], re.ASCII)
    if not match:
        raise BadEntry(name, "this link is not to a pull request", _FORM)
    return Entry(name, match[1], _number(name, match[2]))


def _number(server: str, text: str) -> int:
    match = re.fullmatch(r"#?([0-9]{1,10})", text.strip())
    if not match or not 0 < int(match[1]) < 2**31:
        raise BadEntry(server, "this pull request has no valid number", "Write a whole number, from 1")
    return int(match[1])


def remote_repo(root: Path, url: str, server: Server) -> str | None:
    """Return the repository on `server` that a git remote's URL leads to, or None if it leads elsewhere."""
    if re.match(r"https?://", url, re.IGNORECASE):
        return parse_repo(_path_on(url, server) or "", server)
    # SSH has a port of its own, and knows nothing of the folder under which a site is served.
    found = re.fullmatch(r"[\w+]+://(?:[^/@]*@)?([^/:]+)(?::\d*)?/(.+)|(?:[^/@:]*@)?([^/:]+):(.+)", url)
    if not found:
        return None
    name, repo = found[1] or found[3], parse_repo(found[2] or found[4], server)
    if repo and _host(name) != host(server):
        name = _ssh_host(root, name)
    return repo if _host(name) == host(server) else None


def _ssh_host(root: Path, alias: str) -> str:
    """Return the host that git's ssh would reach for `alias`. With -G, ssh only reads its settings."""
    command = os.environ.get("GIT_SSH_COMMAND") or run(root, "config", "core.sshCommand").stdout.strip() or "ssh"
    with suppress(OSError, subprocess.TimeoutExpired):
        done = run_command(["sh", "-c", f'{command} -G -- "$0"', alias], timeout=10, cwd=root)
        if found := re.search(r"^hostname (\S+)", done.stdout.decode(errors="replace"), re.MULTILINE):
            return found[1]
    return alias


def _host(name: str) -> str:
    return re.sub(r"^(www|api|ssh|altssh)\.(?=(github|gitlab)\.com$)", "", name.lower())


def _path_on(url: str, server: Server) -> str | None:
    """Return the path of `url` relative to `server`, or None if the URL is not on that server."""
    (name, port, path), (own_name, own_port, prefix) = _split(url), _split(site(server))
    if name and (name, port) == (own_name, own_port) and path.startswith(f"{prefix}/"):
        return path.removeprefix(f"{prefix}/")
    return None


def _split(url: str) -> tuple[str, int | None, str]:
    """Split a URL into host, port (None for 80 and 443) and path, all in lower case."""
    try:
        parts = urlsplit(url.lower())
        name, port = parts.hostname or "", parts.port
    except ValueError:
        return "", None, ""
    return _host(name), None if port in (80, 443) else port, parts.path
