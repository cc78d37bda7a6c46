"""Resolve settings, links and git remotes to a server, a repository and a pull request."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from lab.errors import OverseerError
from lab.forges.model import PullId
from lab.git import git
from lab.settings import Settings, user_settings_file
from lab.settings.sections import Server
from lab.text import one_line, suggest

_REPO = r"(?!\.\.?/)[\w.-]{1,100}/(?!\.\.?(?:/|$))[\w.-]{1,100}"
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
    """Return the user's servers, then the built-in github.com. A link belongs to the first that it matches."""
    servers = dict(settings.config.servers)
    servers.setdefault("github", Server(kind="github", url="https://github.com"))
    return servers


def site(server: Server) -> str:
    """Return the URL of the server's front page, even if its settings give the URL of its API."""
    url = re.sub(r"(/api/(v\d|graphql))?/*$", "", server.url)
    return "https://github.com" if _split(url)[0] == "github.com" else url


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
        repo = parse_repo(str(repo))
        if not repo:
            raise BadEntry(name, "this pull request's repo is not valid", "Write it as OWNER/NAME")
    return Entry(name, repo, _number(name, str(written.get("number"))))


def parse_repo(text: str) -> str | None:
    """Return `owner/name` in lower case (forges ignore case), or None if the text is not of that form."""
    repo = text.strip().strip("/").lower().removesuffix(".git")
    return repo if re.fullmatch(_REPO, repo, re.ASCII) else None


def named_server(settings: Settings, section: str, name: str) -> Server:
    """Return the server called `name`, or raise an error that points at the section's `server` key."""
    servers = known_servers(settings)
    if name not in servers:
        remedy = f"Servers are set in {user_settings_file()}. {suggest(name, servers)}"
        raise settings.error((section, "server"), f"there is no server '{name}'", remedy)
    return servers[name]


def named_repo(settings: Settings, section: str, written: str | None, server: Server) -> str:
    """Return the repository in a section's `repo` key, or by default the project's own on `server`."""
    repo = parse_repo(written) if written else default_repo(settings.root, server)
    if not repo:
        raise settings.error((section, "repo"), "this is not a repository's name", "Write it as OWNER/NAME")
    return repo


def remotes_on(root: Path, server: Server) -> dict[str, str]:
    """Map the name of each git remote on `server` to its `owner/name`."""
    remotes = re.findall(r"^(\S+)\t(.+) \(fetch\)", git(root, "remote", "-v"), re.MULTILINE)
    return {name: repo for name, url in remotes if (repo := _remote_repo(url, server))}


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
    match = re.fullmatch(rf"({_REPO})/pulls?/(\d+)(/.*)?", paths[name], re.ASCII)
    if not match:
        raise BadEntry(name, "this link is not to a pull request", _FORM)
    return Entry(name, match[1], _number(name, match[2]))


def _number(server: str, text: str) -> int:
    match = re.fullmatch(r"#?([0-9]{1,10})", text.strip())
    if not match or not 0 < int(match[1]) < 2**31:
        raise BadEntry(server, "this pull request has no valid number", "Write a whole number, from 1")
    return int(match[1])


def _remote_repo(url: str, server: Server) -> str | None:
    if re.match(r"https?://", url, re.IGNORECASE):
        return parse_repo(_path_on(url, server) or "")
    # SSH has a port of its own, and knows nothing of the folder under which a site is served.
    name, _, path = _split(url if "://" in url else "ssh://" + url.replace(":", "/", 1))
    return parse_repo(path) if name == host(server) else None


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
    name = re.sub(r"^(www|api|ssh)\.(?=github\.com$)", "", name)
    return name, None if port in (80, 443) else port, parts.path
