"""The git settings for the inside of a sandbox, and for our own calls on its worktree. Nothing here writes."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from lab.system import git

# Logins, ways to reach them, and what describes the outside repository's own folder.
_LEFT_OUT = re.compile(
    r"(credential|include|includeif|extensions|branch|remote|sendemail|gpg|maintenance)\..*"
    r"|.*\.(extraheader|cookiefile|sslkey|.*token|.*password|gpgsign|signingkey|forcesignannotated)"
    r"|core\.(bare|worktree|repositoryformatversion|askpass|sshcommand|fsmonitor)|lfs\.storage"
)
_PASSWORD = re.compile(r"(?<=://)[^/@\s]*:[^/@\s]*@|(?:(?<=https://)|(?<=http://))[^/@\s]+@")
_NO_PUSH = "/dev/null/overseer-publishes-your-branch"


class Entry(NamedTuple):
    scope: str
    key: str
    value: str


def read(folder: Path) -> list[Entry]:
    """List the settings that git applies in a folder, with all includes followed."""
    words = git.output(folder, git.setting(folder, "config", "--list", "--show-scope", "-z")).split("\0")
    pairs = zip(words[::2], (word.partition("\n") for word in words[1::2]), strict=False)
    return [Entry(scope, key, value if has_value else "true") for scope, (key, has_value, value) in pairs]


def value_of(entries: Sequence[Entry], key: str) -> str:
    return next((each.value for each in reversed(entries) if each.key == key), "")


def of_user(entries: Sequence[Entry]) -> str:
    """Return the text of the `~/.gitconfig` inside."""
    return as_text([*_kept(entries, "global", "command"), ("commit.gpgsign", "false"), ("tag.gpgsign", "false")])


def of_repository(entries: Sequence[Entry]) -> str:
    """Return the settings of a private git folder.

    Its remotes keep their addresses, which builds and submodules read. A fetch goes to the folder itself, whose base
    is kept current, since the logins are outside. Only a partial clone must ask the real remote for old files.
    """
    own = [*_kept(entries, "local", "worktree"), ("maintenance.auto", "false"), ("gc.auto", "0")]
    for name, url in remotes(entries).items():
        own += [(f"remote.{name}.url", url), (f"remote.{name}.pushurl", _NO_PUSH)]
        if partial := value_of(entries, f"remote.{name}.partialclonefilter"):
            own += [(f"remote.{name}.promisor", "true"), (f"remote.{name}.partialclonefilter", partial)]
        else:
            own.append(("url...insteadof", url))
    return as_text(own)


def remotes(entries: Sequence[Entry]) -> dict[str, str]:
    """Return each remote's address, without any password."""
    found = ((re.fullmatch(r"remote\.(.+)\.url", each.key), each.value) for each in entries)
    return {name[1]: without_password(url) for name, url in found if name}


def without_password(text: str) -> str:
    return _PASSWORD.sub("", text)


def _kept(entries: Sequence[Entry], *scopes: str) -> Iterator[tuple[str, str]]:
    for each in entries:
        if each.scope in scopes and not _LEFT_OUT.fullmatch(each.key):
            yield without_password(each.key), without_password(each.value)


def as_text(settings: Iterable[tuple[str, str]]) -> str:
    def quoted(text: str) -> str:
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'

    lines = []
    for key, value in settings:
        section, _, rest = key.partition(".")
        subsection, dot, name = rest.rpartition(".")
        lines.append(f"[{section}{f' {quoted(subsection)}' if dot else ''}]\n\t{name} = {quoted(value)}\n")
    return "".join(lines)


def for_outside(entries: Sequence[Entry], jail: Sequence[str]) -> dict[str, str]:
    """Return the settings with which git runs nothing that a worktree holds, or only in the `jail`.

    A filter runs in the worktree, so even `python -m nbstripout` may be the agent's. Git LFS reads no program there.
    """
    config = {"core.hooksPath": "/dev/null", "core.fsmonitor": "false", "submodule.recurse": "false"}
    config["diff.ignoreSubmodules"] = "dirty"
    for each in entries:
        kind = re.fullmatch(r"filter\..+\.(clean|smudge|process)", each.key)
        if kind and each.value and not re.fullmatch(r"git[- ]lfs [\w %-]+", each.value):
            jailed = shlex.join([*jail, "/bin/sh", "-c", each.value.replace("%f", '"$1"').replace("%%", "%"), "sh"])
            config[each.key] = jailed if kind[1] == "process" else jailed.replace("%", "%%") + " %f"
    return config
