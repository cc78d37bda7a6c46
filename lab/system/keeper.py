"""Start a coworker or a job, and stay beside it, outside its sandbox, for as long as it lives.

Usage: a `Plan` as JSON, and the command, which takes over this process. A child of it remains as the keeper, and has
the variables that the command does not get. It is the broker, which runs the `overseer` commands of the sandbox as
that run or job. It also brings commits out of the sandbox, and revives the eyes. Run by path, without site-packages.
"""

import _signal as signal  # type: ignore[import-not-found]  # The modules that wrap these would double its start-up.
import _socket
import json
import os
import resource
import select
import sys
import time
from collections import namedtuple
from contextlib import suppress

BROKER = "OVERSEER_BROKER"
"""Inside a sandbox, the name of the broker's socket."""
BROKERED = "OVERSEER_BROKERED"
"""For a command that the broker runs, the descriptor of the connection to its caller."""
MARK_LIMIT, MARK = 10, 0x0E5EE5
"""On Linux, an unconfined coworker or check has this hard limit on file locks. The kernel ignores that limit, but
every process that it starts inherits it, whatever its environment and its parent."""
_PAUSE_SECONDS = 2
_REINSTALL_SECONDS = 20
"""A coworker whose installation has been gone for this long can never report, so it is ended, to be started anew."""

Plan = namedtuple("Plan", "withheld added broker_in checkouts watched")
"""The variables to take away and to add. With a sandbox: the folder in which its commands are run, its worktrees, and
the files that change when one of those must be synced."""


def mark() -> None:
    if sys.platform == "linux":
        with suppress(ValueError, OSError):  # It is lower already.
            resource.setrlimit(MARK_LIMIT, (MARK, MARK))


def main(written: str, *command: str) -> None:
    plan, kept = Plan(**json.loads(written)), os.getpid()
    env = {name: value for name, value in os.environ.items() if name not in plan.withheld}
    if "OVERSEER_SHADOWED" in env:  # It holds the caller's own values of the variables that a profile replaces.
        paths_only = {
            name: value if name == "PATH" else None for name, value in json.loads(env["OVERSEER_SHADOWED"]).items()
        }
        env["OVERSEER_SHADOWED"] = json.dumps(dict.fromkeys(plan.added) | paths_only)
    env |= {**plan.added, "OVERSEER_EYES_PID_FILE": ""}
    listener = None
    if plan.broker_in:
        env[BROKER] = f"overseer-{os.urandom(16).hex()}"
        listener = _socket.socket(_socket.AF_UNIX)
        listener.bind(f"\0{env[BROKER]}")
        listener.listen(64)
    if not os.fork():
        try:
            _keep(plan, kept, listener)
        finally:
            os._exit(0)
    if not plan.broker_in:
        mark()
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execve(command[0], _with_descriptors(command) if plan.broker_in else command, env)
    except OSError as error:
        print(f"Cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127)


def _with_descriptors(command: tuple[str, ...]) -> list[str]:
    """Open and delete each file that bubblewrap is to copy in, since it takes those by descriptor."""
    words = list(command)
    for place in (place + 1 for place in range(words.index("--")) if words[place] == "--ro-bind-data"):
        file = os.open(words[place], os.O_RDONLY)
        os.set_inheritable(file, True)
        os.unlink(words[place])
        words[place] = str(file)
    return words


def _keep(plan: Plan, kept: int, listener: _socket.socket | None) -> None:
    os.setsid()
    os.chdir("/")
    nothing, spared = os.open(os.devnull, os.O_RDWR), listener.fileno() if listener else 2
    for number in range(3):
        os.dup2(nothing, number)
    os.closerange(3, spared)
    os.closerange(spared + 1, 1024)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    waits_on = [spared, os.pidfd_open(kept)] if listener else []
    synced, due = _stamps(plan.watched), time.monotonic() + _PAUSE_SECONDS
    installed_at = time.monotonic()
    while os.getppid() == kept:
        if spared in select.select(waits_on, [], [], max(due - time.monotonic(), 0))[0] and listener:
            connection = listener._accept()[0]  # type: ignore[attr-defined]
            if not os.fork():
                _serve(connection, kept, plan.broker_in)
                return
            os.close(connection)
        if time.monotonic() >= due:
            due = time.monotonic() + _PAUSE_SECONDS
            synced = _sync_if_changed(plan, synced)
            _revive_eyes()
            installed_at = time.monotonic() if os.path.exists(sys.executable) else installed_at
            if listener and "OVERSEER_RUN" in os.environ and time.monotonic() > installed_at + _REINSTALL_SECONDS:
                os.kill(kept, signal.SIGTERM)
    if "OVERSEER_RUN" in os.environ:
        _sync_if_changed(plan, synced)


def _stamps(paths: list[str]) -> list[int]:
    return [os.lstat(path).st_mtime_ns if os.path.lexists(path) else 0 for path in paths]


def _sync_if_changed(plan: Plan, synced: list[int]) -> list[int]:
    with suppress(OSError):
        if (now := _stamps(plan.watched)) != synced:
            os.posix_spawn(sys.executable, _module("lab.sandbox.syncing", *plan.checkouts), os.environ)
            return now
    return synced


def _module(name: str, *args: str) -> list[str]:
    return [sys.executable, "-E", "-P", "-m", name, *args]


def _revive_eyes() -> None:
    """The courier's own module does it. It is loaded by its path, since its package needs site-packages."""
    if folder := os.environ.get("OVERSEER_RUN"):
        sys.path[0:0] = [] if "courier" in sys.modules else [os.path.join(os.path.dirname(__file__), "../runs")]
        with suppress(OSError):
            os.chdir(f"{folder}/../../../../..")
            __import__("courier").revive_eyes()


def _serve(connection: int, kept: int, folder: str) -> None:
    """Run one command with its caller's standard files, and neither its variables nor its folder."""
    import socket

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with socket.socket(fileno=connection) as caller:
        peer = int.from_bytes(caller.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)[:4], sys.byteorder)
        if not _descends(peer, kept):  # Any process on the machine can connect.
            return
        files = socket.recv_fds(caller, 1, 3)[1]
        args = json.loads(caller.makefile("rb").readline())
        os.chdir(folder)
        os.set_inheritable(connection, True)
        env = {
            **os.environ,
            BROKERED: str(connection),
            "PAGER": "cat",
            "GIT_PAGER": "cat",
            "EDITOR": "false",
            "VISUAL": "false",
        }
        standard = [(os.POSIX_SPAWN_DUP2, file, number) for number, file in enumerate(files)]
        child = os.posix_spawn(sys.executable, _module("overseer", *args), env, file_actions=standard)
        ended = select.poll()
        ended.register(os.pidfd_open(child), select.POLLIN)
        ended.register(connection, select.POLLRDHUP)
        if connection in dict(ended.poll()):
            os.kill(child, signal.SIGTERM)
        caller.sendall(json.dumps({"exit": os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])}).encode() + b"\n")


def _descends(pid: int, ancestor: int) -> bool:
    """An orphan in the sandbox goes to the sandbox's own first process, so it descends from that too."""
    while pid not in (0, ancestor):
        with open(f"/proc/{pid}/stat", "rb") as stat:
            pid = int(stat.read().rpartition(b")")[2].split()[1])
    return pid == ancestor


if __name__ == "__main__":
    main(*sys.argv[1:])
