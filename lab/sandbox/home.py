"""What a sandbox shows of the user's home: all but keys and logins, read-only, and with caches that can be written."""

import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import platformdirs

from lab.errors import OverseerError
from lab.sandbox.bubblewrap import Mount
from lab.system.files import MIB, read_bytes

_SECRETS = """
    .ssh .gnupg .password-store .netrc .authinfo .git-credentials .git-credential-cache .gitconfig .vault-token .pgpass
    .my.cnf .aws .azure .kube .docker .terraform.d .oci .s3cfg .boto .npmrc .yarnrc.yml .pypirc .gem/credentials
    .cargo/credentials .cargo/credentials.toml .m2 .gradle .composer/auth.json .nuget/NuGet .pki .mozilla .thunderbird
    .env .envrc .ace .ace-local .Xauthority .vscode-server .1password .lima .colima .orbstack snap .var
    .bash_history .zsh_history .python_history .node_repl_history .psql_history .mysql_history .viminfo
    .config/git/config .config/git/credentials .config/gh .config/glab-cli .config/tea .config/hub .config/forgejo-cli
    .config/github-copilot .config/gcloud .config/op .config/sops .config/age .config/rclone .config/doctl
    .config/containers/auth.json .config/composer/auth.json .config/pypoetry/auth.toml .config/ntfy .config/apprise
    .config/google-chrome .config/chromium .config/BraveSoftware .config/microsoft-edge .config/Code .config/Slack
    .local/share/keyrings .local/share/kwalletd .local/share/fish .local/share/atuin .local/share/forgejo-cli
    .local/share/uv/credentials .cache/huggingface/token .cache/huggingface/stored_tokens .cache/git
"""
_START_UP_FILES = """
    .profile .bashrc .bash_profile .bash_login .bash_aliases .zshrc .zshenv .zprofile .config/fish/config.fish
    .config/fish/fish_variables
"""
_CACHES = {
    "npm": ".npm",
    "yarn": ".yarn/berry",
    "bun": ".bun/install/cache",
    "uv": ".local/share/uv/python",
    "cargo": ".cargo/registry .cargo/git",
    "go": "go/pkg",
    "java": ".m2/repository .m2/wrapper .gradle/caches .gradle/wrapper .gradle/jdks",
    "dotnet": ".nuget/packages",
    "mix": ".hex/packages",
}
"""By program, the folders that it fills beside `~/.cache`."""
_BASE_FOLDERS = {
    ".config": "XDG_CONFIG_HOME",
    ".cache": "XDG_CACHE_HOME",
    ".local/share": "XDG_DATA_HOME",
    ".local/state": "XDG_STATE_HOME",
    ".cargo": "CARGO_HOME",
    ".gradle": "GRADLE_USER_HOME",
    ".gnupg": "GNUPGHOME",
    ".docker": "DOCKER_CONFIG",
    ".config/gh": "GH_CONFIG_DIR",
    ".config/glab-cli": "GLAB_CONFIG_DIR",
    ".claude": "CLAUDE_CONFIG_DIR",
    ".codex": "CODEX_HOME",
    ".pi/agent": "PI_CODING_AGENT_DIR",
}


def located(name: str, env: Mapping[str, str]) -> Path:
    """Return where a path from the home folder is, allowing for the variables that move it."""
    for base in sorted((each for each in _BASE_FOLDERS if env.get(_BASE_FOLDERS[each])), reverse=True):
        if f"{name}/".startswith(f"{base}/"):
            return Path(os.path.abspath(os.path.expanduser(env[_BASE_FOLDERS[base]])) + name.removeprefix(base))
    return _below(os.path.expanduser("~"), name)


@lru_cache(maxsize=512)
def _below(home: str, name: str) -> Path:
    return Path(home).resolve() / name


def secrets(env: Mapping[str, str], withheld: Collection[str]) -> Iterator[Path]:
    """Yield the usual places of keys and logins, and each shell start-up file that names a `withheld` variable."""
    for name in _SECRETS.split():
        yield from (located(name, env), located(name, {}))
    for path in (located(name, env) for name in _START_UP_FILES.split()):
        with suppress(OverseerError, OSError):
            text = read_bytes(path, MIB)
            yield from [path] * any(name.encode() in text for name in withheld)
    yield platformdirs.user_state_path("overseer")
    yield platformdirs.user_cache_path("overseer", ensure_exists=True)  # Or an agent could make it.


def caches(env: Mapping[str, str]) -> Iterator[Mount]:
    """Yield the caches of the installed toolchains, having made any that is missing."""
    own = (folders for program, folders in _CACHES.items() if shutil.which(program, path=env["PATH"]))
    for name in (".cache", *" ".join(own).split()):
        with suppress(OSError):  # That toolchain then fills a folder that vanishes.
            located(name, env).mkdir(parents=True, exist_ok=True)
            yield Mount("write", located(name, env).resolve())


def without(folder: Path, hidden: Collection[Path]) -> Iterator[Mount]:
    """Show a folder entry by entry, and so leave out the `hidden` paths, also one that is made or replaced later."""
    yield Mount("scratch", folder)
    inside = [path for path in hidden if str(path).startswith(os.path.join(folder, ""))]
    above = {path.parts[len(folder.parts)] for path in inside if len(path.parts) > len(folder.parts) + 1}
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            path = Path(entry.path)
            if path in hidden:
                continue
            if entry.is_symlink():
                yield Mount("link", path, os.readlink(path))
            elif entry.name in above:
                yield from without(path, {*inside})
            elif entry.is_dir() or entry.is_file():  # Not a socket, which works on a read-only mount too.
                yield Mount("read", path)
