"""A private OpenSSH server on loopback, whose logins land in a second world."""

import getpass
import os
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.world import OVERSEER, REPOSITORY, new_world, wait_until, write

# As root, sshd wants an account of its own and an empty folder. They exist only in its mount namespace.
_AS_ROOT = """
set -e
mount --bind "$0/passwd" /etc/passwd
mount -t tmpfs -o mode=755 tmpfs /run
mkdir -m 755 /run/sshd /run/upper /run/upper/empty /run/work
[ -d /var/empty ] || mount -t overlay -o lowerdir=/var,upperdir=/run/upper,workdir=/run/work overlay /var
exec "$@"
"""
PROGRAMS = REPOSITORY / ".tools/openssh/bin"


class Box:
    """`world` is the remote machine, with its own HOME and tmux server. `entry` goes under `hosts`."""

    def __init__(self, world, lab_world, overseer):
        self.world, self.folder = world, world.folder / "ssh"
        self.config, self.known_hosts = self.folder / "config", self.folder / "known_hosts"
        self.log, self._process = self.folder / "log", None
        self.folder.mkdir()
        (lab_world.bin / "ssh").unlink(missing_ok=True)
        (lab_world.bin / "ssh").symlink_to((PROGRAMS / "ssh").resolve())
        for key in ("host", "client", "stranger"):
            world.call(PROGRAMS / "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / key)
        shutil.copy(self.folder / "client.pub", self.folder / "authorized")
        write(self.known_hosts, f"box {(self.folder / 'host.pub').read_text()}")
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        client = {
            "HostName": "127.0.0.1",
            "Port": self.port,
            "User": getpass.getuser() if os.getuid() else "root",
            "HostKeyAlias": "box",
            "IdentityFile": self.folder / "client",
            "IdentitiesOnly": "yes",
            "UserKnownHostsFile": self.known_hosts,
            "GlobalKnownHostsFile": "/dev/null",
        }
        write(self.config, "Host box\n" + "".join(f"  {key} {value}\n" for key, value in client.items()))
        self.entry = {"ssh": "box", "args": ["-F", str(self.config)], "overseer": str(overseer)}

    def start(self):
        settings = {
            "ListenAddress": f"127.0.0.1:{self.port}",
            "HostKey": self.folder / "host",
            "AuthorizedKeysFile": self.folder / "authorized",
            "AuthenticationMethods": "publickey",
            "PidFile": "none",
            "StrictModes": "no",
            "PermitUserRC": "no",
            "PerSourcePenalties": "no",
            "AcceptEnv": "LAB_*",
            "SetEnv": " ".join(f'"{name}={value}"' for name, value in self.world.env.items()),
        }
        config = write(self.folder / "sshd_config", "".join(f"{key} {value}\n" for key, value in settings.items()))
        command = [(PROGRAMS / "sshd").resolve(), "-D", "-f", config, "-E", self.log]
        if not os.getuid():
            others = [e for e in Path("/etc/passwd").read_text().splitlines() if not e.startswith(("root:", "sshd:"))]
            accounts = [f"root:x:0:0::{self.world.home}:/bin/bash", "sshd:x:65533:65534::/run/sshd:/bin/false"]
            write(self.folder / "passwd", "\n".join([*accounts, *others, ""]))
            command = ["unshare", "--mount", "sh", "-c", _AS_ROOT, self.folder, *command]
        started = self._said("Server listening")
        self._process = subprocess.Popen(command, env=self.world.env, stdin=subprocess.DEVNULL)
        wait_until(lambda: self._said("Server listening") > started or self._process.poll() is not None)
        assert self._process.poll() is None, self.log.exists() and self.log.read_text()

    def _said(self, words):
        return self.log.read_text().count(words) if self.log.exists() else 0

    @property
    def logins(self):
        return self._said("Accepted publickey")

    def connections(self):
        """sshd's processes for the open connections."""
        found = []
        for process in psutil.Process(self._process.pid).children(recursive=True) if self._process else ():
            with suppress(psutil.Error):
                found += [process] if process.name().startswith("sshd") else []
        return found

    def cut(self, number=signal.SIGKILL):
        """Kill, or with SIGSTOP freeze, each open connection. Return their processes."""
        struck = self.connections()
        for process in struck:
            with suppress(psutil.Error):
                process.send_signal(number)
        return struck

    def freeze_listener(self):
        """New connections then hang, while the open ones go on."""
        self._process.send_signal(signal.SIGSTOP)

    def stop(self):
        """End the server and its connections. What runs in the remote world goes on."""
        if self._process:
            self.freeze_listener()  # So that no new connection comes in between.
            self.cut()
            self._process.kill()
            self._process.wait()
            self._process = None


@contextmanager
def running_box(lab_world, overseer=OVERSEER):
    """A host named `box` in the user's settings of `lab_world`."""
    with new_world() as world:
        box = Box(world, lab_world, overseer)
        lab_world.trusted.append(str(world.folder))  # For what a test reads of the host in its own process.
        lab_world.settings(lab_world.home, {"hosts": {"box": box.entry}})
        box.start()
        try:
            yield box
        finally:
            box.stop()


@contextmanager
def ssh_agent(world):
    """An agent with no keys, which the world's commands find."""
    world.env["SSH_AUTH_SOCK"] = path = str(world.folder / "agent")
    command = [PROGRAMS / "ssh-agent", "-D", "-a", path]
    with subprocess.Popen(command, env=world.env, stdout=subprocess.DEVNULL) as agent:
        try:
            wait_until(lambda: os.path.exists(path))
            yield
        finally:
            agent.kill()
