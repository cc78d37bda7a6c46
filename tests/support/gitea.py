"""The pinned, real Gitea on loopback. The fixture `gitea` (tests/real/conftest.py) shares one per test process."""

import os
import pwd
import re
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import httpx2

from tests.support.world import wait_until, write

USERS = ("alice", "bob", "carol")
_SETTINGS = """
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[oauth2]
ENABLED = false
[log]
LEVEL = Warn
"""


class Gitea:
    """`tokens` has one for each of USERS. alice owns each repository, bob may write to it and carol may read it."""

    def __init__(self, program, folder):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self.client = httpx2.Client(base_url=self.url, timeout=120, trust_env=False)
        self._folder, self._process, self._names = folder, None, count(1)
        # A copy, since the checkout may lie where only its owner can go, such as /root.
        self._command = [shutil.copy(program, folder), "-w", folder, "-c", folder / "app.ini"]
        write(folder / "app.ini", _SETTINGS.format(port=port))
        path = f"{Path(shutil.which('git')).resolve().parent}:/usr/bin:/bin"
        self._options = {"cwd": folder, "env": {"HOME": str(folder), "PATH": path, "USER": "gitea"}}
        if os.getuid() == 0:  # Gitea refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            self._options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for owned in (folder, folder / "app.ini"):
                os.chown(owned, nobody.pw_uid, nobody.pw_gid)
        self._run("migrate")
        self.tokens = {user: self._add_user(user) for user in USERS}

    def _run(self, *args):
        done = subprocess.run([*self._command, *args], capture_output=True, text=True, **self._options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def _add_user(self, name):
        account = ["--username", name, "--email", f"{name}@example.test", "--password", "only-for-tests"]
        said = self._run("admin", "user", "create", *account, "--must-change-password=false", "--access-token")
        return re.search(r"\b[0-9a-f]{40}\b", said)[0]

    def scoped_token(self, user, scopes):
        options = ["--username", user, "--token-name", f"t{next(self._names)}", "--scopes", scopes, "--raw"]
        return self._run("admin", "user", "generate-access-token", *options).split()[-1]

    def start(self):
        if self._process:
            return
        log = self._folder / "web.log"
        with log.open("a") as file:
            self._process = subprocess.Popen([*self._command, "web"], stdout=file, stderr=file, **self._options)

        def listening():
            assert self._process.poll() is None, log.read_text()
            with suppress(httpx2.TransportError):
                return self.client.get("/api/healthz").is_success

        wait_until(listening, timeout=180)

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def api(self, method, path, body=None, user="alice"):
        headers = {"Authorization": f"token {self.tokens[user]}"}
        reply = self.client.request(method, f"/api/v1/{path}", json=body, headers=headers)
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    def repo(self, world, root=None):
        """A new private repository, as the `origin` of `root` or of a new checkout, with `main` pushed."""
        name = f"repo{next(self._names)}"
        self.api("POST", "user/repos", {"name": name, "private": True, "default_branch": "main"})
        for user, permission in (("bob", "write"), ("carol", "read")):
            self.api("PUT", f"repos/alice/{name}/collaborators/{user}", {"permission": permission})
        return Repo(self, world, f"alice/{name}", root or world.repo(name))


class Repo:
    def __init__(self, gitea, world, name, root):
        self.gitea, self.world, self.name, self.root = gitea, world, name, root
        self.git("remote", "add", "origin", f"{gitea.url}/{name}.git")
        self.git("config", f"http.{gitea.url}/.extraHeader", f"Authorization: token {gitea.tokens['alice']}")
        self.git("push", "-q", "origin", "main")
        wait_until(lambda: not self.api("GET", "")["empty"])

    def git(self, *args):
        return self.world.git(self.root, *args)

    def api(self, method, path, body=None, user="alice"):
        return self.gitea.api(method, f"repos/{self.name}/{path}".rstrip("/"), body, user)

    def push(self, branch, file=None, text=None):
        """Push one more commit to `branch`, which starts from `main`. Returns its id."""
        known = self.git("branch", "--list", branch)
        self.git("switch", "-q", *([branch] if known else ["-c", branch, "main"]))
        path = write(self.root / (file or f"{branch}.txt"), text or f"{os.urandom(4).hex()}\n")
        self.git("add", path)
        self.git("commit", "-qm", "Change a file")
        self.git("push", "-q", "origin", branch)
        return self.git("rev-parse", "HEAD")

    def open_pull(self, branch="feature", title="Add a feature"):
        """Push a commit and open a pull request for it. Returns its number."""
        self.push(branch)
        return self.api("POST", "pulls", {"head": branch, "base": "main", "title": title})["number"]

    def wait_mergeable(self, number):
        """Gitea tests a merge in the background after each push, and refuses to merge meanwhile."""

        def settled():
            pull = self.api("GET", f"pulls/{number}")
            tested = self.git("ls-remote", "origin", f"refs/pull/{number}/head").startswith(pull["head"]["sha"])
            return tested and self.api("GET", f"pulls/{number}")["mergeable"]

        wait_until(settled, timeout=120, every=0.2)


@contextmanager
def running_gitea(tools):
    with tempfile.TemporaryDirectory(prefix="ov-gitea-", dir="/tmp") as folder:
        gitea = Gitea(tools / "conda/bin/gitea", Path(folder))
        try:
            gitea.start()
            yield gitea
        finally:
            gitea.stop()
            gitea.client.close()
