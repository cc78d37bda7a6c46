"""The command that reaches a host's `overseer`, and what its failures mean."""

import os
import shlex
import subprocess
from fnmatch import fnmatchcase
from importlib.metadata import version

from lab.errors import OverseerError
from lab.hosts.protocol import VERSION, Hello
from lab.settings import load_settings, user_settings_file
from lab.settings.sections import Host
from lab.system.commands import run_command
from lab.system.environment import caller_environment
from lab.text import one_line, suggest

CONNECT_SECONDS = 10
# ssh takes the first value of an option, so these come before the user's. Host key settings are left alone.
_OPTIONS = (
    "ForwardAgent=no",
    "ForwardX11=no",
    "GSSAPIDelegateCredentials=no",
    "ClearAllForwardings=yes",
    "ControlPath=none",  # Through a shared connection, none of these would count.
    "RemoteCommand=none",
)
# These undo an alias that was made for tunnels. OpenSSH refuses them before 8.7, and `IgnoreUnknown` would displace
# the user's own, so they are given only to an ssh that lists them.
_NEWER_OPTIONS = {"sessiontype": "default", "stdinnull": "no", "forkafterauthentication": "no"}


def configured_hosts() -> dict[str, Host]:
    return load_settings(user_settings_file().parents[2]).config.hosts


def find_host(name: str) -> Host:
    hosts = configured_hosts()
    if name not in hosts:
        remedy = f"Add it under `hosts` in {user_settings_file()}. {suggest(name, hosts)}".strip()
        raise OverseerError(f"your settings name no host '{one_line(name, 80)}'", remedy)
    return hosts[name]


def dial(host: Host, *words: str, terminal: bool = False) -> tuple[list[str], dict[str, str]]:
    """Return the command line and environment that run `overseer WORDS` on the host.

    The words pass through a remote shell, so they are constants or hexadecimal. All else travels on standard input.
    """
    env = caller_environment()
    if host.command:
        command = (host.terminal if terminal else None) or host.command
        return [os.path.expanduser(command[0]), *command[1:], *words], env
    assert host.ssh
    options = _OPTIONS if terminal else (*_OPTIONS, "BatchMode=yes")
    ssh = ["ssh", *(f"-o{each}" for each in options), *map(os.path.expanduser, host.args)]
    ssh += [f"-oConnectTimeout={CONNECT_SECONDS}", "-oServerAliveInterval=10", "-a", "-x", "-t" if terminal else "-T"]
    settings = _ssh_settings([*ssh, "-G", "--", host.ssh], env)
    ssh[1:1] = [f"-o{name}={_NEWER_OPTIONS[name]}" for name, _ in settings if name in _NEWER_OPTIONS]
    sent = [pattern for name, pattern in settings if name == "sendenv"]  # No option can switch these off.
    env = {name: value for name, value in env.items() if not any(fnmatchcase(name, each) for each in sent)}
    home, slash, rest = host.overseer.partition("/")
    program = f"~/{shlex.quote(rest)}" if home == "~" and slash else shlex.quote(host.overseer)
    return [*ssh, "--", host.ssh, " ".join([program, *words])], env


def _ssh_settings(command: list[str], env: dict[str, str]) -> list[tuple[str, str]]:
    """Return the names and values that `ssh -G` prints."""
    try:
        settings = run_command(command, timeout=CONNECT_SECONDS, env=env, errors="replace").stdout
    except subprocess.TimeoutExpired:
        raise OverseerError("ssh did not read its settings in time", "Check any `Match exec` in them") from None
    return [line.partition(" ")[::2] for line in settings.splitlines()]


def our_version() -> str:
    return version("lab-overseer")


def mismatch(hello: Hello) -> OverseerError:
    theirs = f"Overseer {one_line(hello.version)} there speaks protocol {hello.protocol}"
    older = "on the host" if hello.protocol < VERSION else "on this machine"
    return OverseerError(f"{theirs}, and {our_version()} here speaks protocol {VERSION}", f"Upgrade Overseer {older}")


def explain(host: Host, code: int | None, errors: str) -> OverseerError:
    """Why the command ended before the host had said hello. `errors` is the end of its standard error."""
    last = one_line(next((line for line in reversed(errors.splitlines()) if line.strip()), ""), 300).rstrip(".")
    if not host.ssh:
        return OverseerError(f"its command ended with status {code}: {last}".rstrip(": "), "Correct `command`")
    login = f"`{shlex.join(['ssh', *map(os.path.expanduser, host.args), host.ssh])}`"
    if "REMOTE HOST IDENTIFICATION HAS CHANGED" in errors or " has changed and " in errors:
        return OverseerError("its host key has changed", f"Find out why before you trust it; {login} shows the key")
    if "Host key verification failed" in errors:
        return OverseerError("its host key is unknown", f"Run {login} once, and check the fingerprint")
    if code == 255 and ("Permission denied" in errors or "Too many authentication failures" in errors):
        return OverseerError(f"it refused the login ({last})", f"Make {login} work with a key, and with no prompt")
    if code in (126, 127):
        remedy = "Install it there, and give its whole path as `overseer`: ssh does not read a login shell's PATH"
        return OverseerError(f"`{host.overseer}` is missing there, or cannot be run ({last})", remedy)
    return OverseerError(last or f"ssh ended with status {code}", f"Try {login}")
