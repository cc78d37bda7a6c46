"""A private HOME, tmux server and folder of repositories, in which tests act as a user."""

import atexit
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import libtmux
import psutil
import yaml

from lab.system.forks import ForkServer

REPOSITORY = Path(__file__).parents[2]
OVERSEER = str(Path(sys.executable).with_name("overseer"))
BUG = "a bug in Overseer stopped"
SECRET_RULES = Path.home() / ".cache/overseer-test-secret-rules"
"""Compiling the scanner's rules takes five seconds, so all tests share them."""
READ_AT_START_UP = ("LANG", "LC_", "PYTHON", "TZ")
"""A command that is given one of these variables cannot be forked."""
PRELOADED = ForkServer([sys.executable, "-P", str(Path(__file__).with_name("preloaded.py"))], {"LANG": "C.UTF-8"})
atexit.register(PRELOADED.close)


def wait_until(condition, timeout=30, every=0.05):
    """The first true value of `condition`. The timeout only ends a test that has already failed."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s: {condition}"
        time.sleep(every)
    return value


def write(path, content):
    """Write text, bytes, or anything else as YAML, making the folders."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, str | bytes):
        content = yaml.safe_dump(content, allow_unicode=True, sort_keys=False)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


class World:
    def __init__(self, folder):
        self.folder = folder
        self.forks = False
        """Whether `run` forks its commands from a preloaded process, instead of starting `OVERSEER`."""
        self.home = folder / "home"
        self.bin = folder / "bin"
        self.home.mkdir()
        self.bin.mkdir()
        self._real_tmux = shutil.which("tmux")  # Some tests put a faulty one in `bin`.
        for program in ("tmux", "git"):
            (self.bin / program).symlink_to(shutil.which(program))
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{self.bin}:/usr/bin:/bin",
            "TMUX_TMPDIR": str(folder),
            "SHELL": "/bin/sh",
            "TERM": "xterm-256color",
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
            "KF_RULE_CACHE_DIR": str(SECRET_RULES),
            "TEST_WORLD": str(folder),  # Inherited by all that a test starts, which is how `end` finds it.
        }
        identity = "[user]\nname = Test\nemail = test@example.test\n[init]\ndefaultBranch = main\n"
        write(self.home / ".gitconfig", identity)
        self.sandbox = {"write": [str(folder)]}
        """The user's settings for the sandbox. Scripted agents and checks talk to their test through this folder."""
        self.trusted = [str(folder)]
        """The user's `trust.paths`."""
        self.settings(self.home, {})

    def spawn(self, *args, cwd, env=None, **options):
        """`overseer ARGS`, left running."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [OVERSEER, *map(str, args)]
        return subprocess.Popen(command, cwd=cwd, env=self.env | (env or {}), text=True, **pipes | options)

    def run(self, *args, cwd, env=None, code=0, input=""):
        """`overseer ARGS`, which must exit with `code` (None for any) and show no traceback."""
        forks = self.forks and not any(name.startswith(READ_AT_START_UP) for name in env or ())
        status, stdout, stderr = (self.fork if forks else self._exec)(*args, cwd=cwd, env=env, input=input)
        assert "Traceback" not in stderr and BUG not in stdout, stdout + stderr + "".join(self.bugs())
        assert code in (None, status), f"exit {status}\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(args, status, stdout, stderr)

    def _exec(self, *args, cwd, env, input):
        with self.spawn(*args, cwd=cwd, env=env, stdin=subprocess.PIPE) as process:
            stdout, stderr = process.communicate(input)
        return process.returncode, stdout, stderr

    def fork(self, *args, cwd, env=None, input=""):
        """The exit status, output and errors of `overseer ARGS`. It reads its pipes to their end, as a shell does."""
        (out, out_end), (err, err_end) = os.pipe(), os.pipe()
        with tempfile.TemporaryFile("w+") as stdin, open(out) as stdout, open(err) as stderr:
            stdin.write(input)
            stdin.seek(0)
            with open(out_end, "w"), open(err_end, "w"):
                files = stdin.fileno(), out_end, err_end
                child = PRELOADED.start(list(map(str, args)), cwd, self.env | (env or {}), files)
            with ThreadPoolExecutor(1) as pool:
                errors = pool.submit(stderr.read)
                try:
                    output = stdout.read()
                    return child.wait(), output, errors.result()
                except BaseException:  # The test has run out of time.
                    os.kill(child.pid, 9)
                    self.end()
                    raise

    def bugs(self):
        """The tracebacks that commands have saved."""
        return [path.read_text() for path in sorted(self.home.glob("**/overseer/**/bug-*.log"))]

    def json(self, *args, **options):
        return json.loads(self.run(*args, "--format", "json", **options).stdout)

    def call(self, *argv, cwd=None, env=None, check=True):
        argv, env = list(map(str, argv)), self.env | (env or {})
        done = subprocess.run(argv, cwd=cwd or self.folder, env=env, capture_output=True, text=True)
        assert not (check and done.returncode), f"{argv}: {done.stdout}{done.stderr}"
        return done.stdout.rstrip("\n")

    def git(self, repository, *args, **options):
        return self.call("git", *args, cwd=repository, **options)

    def tmux(self, *args, **options):
        return self.call("tmux", "-u", *args, **options)

    def witness(self, folder=None):
        """The world's tmux server as libtmux sees it, sharing no code with the product's client."""
        socket = (folder or self.folder) / f"tmux-{os.getuid()}" / "default"
        return libtmux.Server(socket_path=socket, tmux_bin=self._real_tmux)

    def panes(self, fields="#{session_name} #{window_name}", folder=None):
        """A line for each pane, in which `#{name}` is an attribute of libtmux's pane and `#{@name}` an option."""

        def describe(pane):
            def value(match):
                name = match[1]
                if name[0] == "@":
                    return "\n".join(pane.cmd("show-options", "-pqv", name).stdout)
                return getattr(pane, name) or ""

            return re.sub(r"#\{(.+?)\}", value, fields)

        try:
            return [describe(pane) for pane in self.witness(folder).panes]
        except libtmux.exc.LibTmuxException as error:
            if re.search("server exited|no current target", str(error)):  # Its last pane has just closed.
                return []
            raise

    def clients(self):
        """libtmux's view of the attached clients."""
        return list(self.witness().clients)

    def screen(self, pane):
        lines = libtmux.Pane(self.witness(), pane_id=pane).cmd("capture-pane", "-p", "-J")
        assert not lines.returncode, lines.stderr
        return "\n".join(lines.stdout)

    def repo(self, name, settings=None):
        """A git repository with one commit."""
        root = self.folder / name
        write(root / "README.md", "A project.\n")
        if settings is not None:
            self.settings(root, settings)
        self.git(root, "init", "-q")
        self.git(root, "add", ".")
        self.git(root, "commit", "-qm", "Begin")
        return root

    def lab(self, *ids, settings=None, name="lab"):
        """A lab that lists one repository for each id, at `world.folder / id`; missing ones are made."""
        for project in ids:
            if not (self.folder / project).exists():
                self.repo(project)
        root = self.folder / name
        projects = [{"id": project, "path": f"../{project}"} for project in ids]
        write(root / ".ace/lab/config.yml", {"schema_version": 1, "topology": {"projects": projects}})
        if settings is not None:
            self.settings(root, settings)
        return root

    def settings(self, root, content):
        """Write a root's settings; the user's, if `root` is `world.home`."""
        if root == self.home and isinstance(content, dict) and self.sandbox:
            content = content | {"sandbox": self.sandbox | content.get("sandbox", {})}
        if root == self.home and isinstance(content, dict) and self.trusted:
            content = content | {"trust": {"paths": self.trusted}}
        return write(root / ".ace/overseer/config.yml", content)

    def confine(self, **sandbox):
        """Replace the user's settings for the sandbox, and keep the rest of that file."""
        self.sandbox = sandbox
        known = yaml.safe_load((self.home / ".ace/overseer/config.yml").read_text())
        self.settings(self.home, {name: value for name, value in known.items() if name != "sandbox"})

    def distrust(self):
        """Have committed settings await `overseer trust`, as they do for a new user."""
        self.trusted = []
        known = yaml.safe_load((self.home / ".ace/overseer/config.yml").read_text())
        self.settings(self.home, {name: value for name, value in known.items() if name != "trust"})

    def files_at_home(self):
        """With each empty folder."""
        paths = (path for path in self.home.rglob("*") if not (path.is_dir() and any(path.iterdir())))
        return sorted(str(path.relative_to(self.home)) for path in paths)

    def processes(self):
        """The live processes that this world started."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError, SystemError):  # macOS refuses with any of these.
                if process.pid != os.getpid() and process.environ().get("TEST_WORLD") == str(self.folder):
                    found.append(process)
        return found

    def end(self):
        def killed_all():
            processes = self.processes()
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            return not processes

        wait_until(killed_all)


@contextmanager
def new_world():
    # Not pytest's tmp_path: a socket's path may be only about 100 bytes long.
    with tempfile.TemporaryDirectory(prefix="ov-", dir="/tmp") as folder:
        world = World(Path(folder).resolve())
        try:
            yield world
        finally:
            world.end()
