"""The pinned, real ntfy server on loopback, and a phone's part: reading notices and tapping their buttons."""

import json
import re
import socket
import subprocess
from contextlib import contextmanager, suppress

import httpx2

from tests.support.world import wait_until, write


class Ntfy:
    """With `protected`, the token `lab` may use both topics, and `button` may only write replies."""

    def __init__(self, program, folder, protected):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.topic = "lab" if protected else "lab-with-a-name-that-nobody-can-guess"
        # A phone has an address of its own. ntfy mixes up the users of overlapping requests from one address.
        phone = {"X-Forwarded-For": "127.0.0.2"}
        self.client = httpx2.Client(base_url=self.url, headers=phone, timeout=60, trust_env=False)
        self._program, self._folder, self._process, self.tokens = program, folder, None, {}
        settings = {
            "listen-http": f"127.0.0.1:{self.port}",
            "base-url": self.url,
            "cache-file": str(folder / "cache.db"),
            "visitor-request-limit-exempt-hosts": "127.0.0.1,127.0.0.2",
            "behind-proxy": True,
        }
        if protected:
            settings |= {"auth-file": str(folder / "auth.db"), "auth-default-access": "deny-all"}
        self._env = {"HOME": str(folder), "NTFY_CONFIG_FILE": str(write(folder / "server.yml", settings))}

    def add_user(self, name, topics, access):
        self._run("user", "add", name)
        self._run("access", name, topics, access)
        self.tokens[name] = re.search(r"tk_\w+", self._run("token", "add", name))[0]

    def _run(self, *args):
        env = self._env | {"NTFY_PASSWORD": "only-for-tests"}
        done = subprocess.run([self._program, *args], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    def start(self):
        log = self._folder / "log"
        with log.open("a") as file:
            self._process = subprocess.Popen([self._program, "serve"], env=self._env, stdout=file, stderr=file)

        def listening():
            assert self._process.poll() is None, log.read_text()
            with suppress(httpx2.TransportError):
                return self.client.get("/v1/health").is_success

        wait_until(listening, 60)

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def events(self, event="message", topic=None):
        headers = {"Authorization": f"Bearer {self.tokens['lab']}"} if self.tokens else {}
        reply = self.client.get(f"/{topic or self.topic}/json?poll=1&since=all", headers=headers).raise_for_status()
        return [each for each in map(json.loads, reply.text.splitlines()) if each["event"] == event]

    def await_notice(self, number):
        """The notice with this number, counted from 1."""
        return wait_until(lambda: self.events()[number - 1 :], 60, every=0.2)[0]

    def tap(self, notice, label, body=None):
        """Send the request that the app sends for this button."""
        action = next(each for each in notice["actions"] if each["label"] == label)
        request = {"headers": action.get("headers"), "content": body or action["body"]}
        self.client.request(action["method"], action["url"], **request).raise_for_status()


@contextmanager
def running_ntfy(tools, folder, protected=True):
    server = Ntfy(tools / "conda/bin/ntfy", folder, protected)
    try:
        server.start()
        if protected:
            server.add_user("lab", "lab*", "rw")
            server.add_user("button", "lab-replies", "write-only")
        yield server
    finally:
        server.stop()
        server.client.close()
