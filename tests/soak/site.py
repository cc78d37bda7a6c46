"""The soak's lab, and the person who keeps editing it. What that person wrote is remembered apart from the lab."""

import json
import os
import re
import sys
import threading
from collections import Counter, defaultdict
from contextlib import suppress
from functools import cache
from itertools import count, cycle, pairwise
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.soak import careless
from tests.support.keys import made_up_key
from tests.support.loopback import Response
from tests.support.trackers import page
from tests.support.world import write

AGENT = [sys.executable, "-P", str(Path(__file__).with_name("agent.py"))]
GONE = "gone"
SPARE = "spare"
"""The project that meets the accidents after which a person must give up its open tasks."""
DRIVERS = ("run", "verbs", "auto")
"""What moves a project's tasks: `overseer run`, its overseer's commands, or `work.dispatch: auto`."""
KINDS = ("numbered", "listed", "careless", "numbered", "declared")
"""Two `numbered` tasks are green alone and red together. Two `listed` ones conflict, as `declared` ones would if they
did not name the file. A `careless` task's first commit is red."""
_PROCESSES = {
    AGENT[-1]: "agent",
    "overseer.daemon": "eyes",
}
_PROCESSES |= dict.fromkeys(("overseer", "overseer.daemon.work", "lab.jobs.runner"), "command")
_DISPATCH = {"run": "asked", "verbs": "ready", "auto": "auto"}
_RELEASE = ["sh", "-c", 'sleep 0.3; echo "${OVERSEER_PROJECT##*/} $OVERSEER_TASK" >> "$SOAK_EVIDENCE/released"']
VERIFY = Path(__file__).with_name("verify")
_FILES = {"CHANGES": "Changes\n", ".gitignore": ".env\nlib/\n", "check.sh": f"exec {VERIFY}\n"}
_FILES |= {f"tests/test_{name}.py": f"def test_{name}():\n    pass\n" for name in ("one", "two")}
NOTE = re.compile(r"([^/]+)\.worker-[^/]+\.txt$")
"""The file that each worker commits, named after its task."""


class Move(NamedTuple):
    """One move of a project's base."""

    position: int
    """How many positions it had had before."""
    before: str
    commit: str
    tasks: set[str]


@cache
def _files(world, root, commit):
    return frozenset(world.git(root, "ls-tree", "-r", "--name-only", commit).splitlines())


@cache
def _merges(world, root, before, after):
    """The commit before a move, and the one that each task in it has ended in. The first may be a fast-forward."""
    listing = ("log", "--first-parent", "--format=%H %P%x09%(trailers:key=Overseer-Task,valueonly,separator=%x20)")
    commits = [after]
    for line in world.git(root, *listing, f"{before}..{after}").split("\n"):
        ids, _, task = line.partition("\t")
        if not task or world.git(root, "log", "-1", "--format=%s", ids.split()[0]).startswith("Merge main into"):
            break
        if (parent := ids.split()[1]) == before or not _is_ancestor(world, root, before, parent):
            break
        if _is_planned(world, root, ids.split()[0], parent) and not task.startswith("plan-"):
            break
        commits.append(parent)
    return [before, *reversed(commits)]


def _is_ancestor(world, root, older, newer):
    return not world.git(root, "rev-list", "-1", older, "--not", newer)


def _is_planned(world, root, commit, parent):
    """Whether the commit brings a task that a plan has made."""
    return any("." in task for task in _tasks(_files(world, root, commit) - _files(world, root, parent)))


def _tasks(files):
    return {note[1] for note in map(NOTE.match, files) if note}


def _branch_without_settings(world, root):
    world.git(root, "switch", "-qc", "older")
    world.git(root, "rm", "-qr", ".ace")
    world.git(root, "commit", "-qm", "From before Overseer")
    world.git(root, "switch", "-q", "main")


def processes(world):
    """The world's live processes, by kind."""
    found = defaultdict(list)
    for process in world.processes():
        with suppress(psutil.Error):
            words = process.cmdline()
            kinds = (kind for word, kind in _PROCESSES.items() if word in words[1:5])
            found["tmux" if process.name().startswith("tmux: server") else next(kinds, "other")].append(process)
    return found


class Site:
    def __init__(self, world, evidence, projects):
        self.world, self.evidence = world, evidence
        self.edited = [f"p{number}" for number in range(1, projects + 1)]
        self.names = [*self.edited, SPARE]
        self.drivers = dict(zip(self.edited, cycle(DRIVERS))) | {SPARE: "run"}
        self.lab = world.folder / "lab"
        self.forge_is_up = True
        self.files = {}
        """The bytes of each of the person's files."""
        self.titles = defaultdict(list)
        """For each project and row key, every title that the row was given, or GONE."""
        self.commissioned, self.handed = [], set()
        self.plans = []
        self.observed = []
        """The project, key, revision and summary of each row at the end."""
        self.mishandled = []
        """What went wrong during an accident."""
        self.needs_met = Counter()
        self.hands, self.commands = threading.RLock(), set()
        """The lock under which the person starts a command, and those that run."""
        self.python = None
        self.keys, self.requests = [made_up_key(), os.urandom(12).hex()], []
        """The key that a careless agent commits and the one in `.env`; and all that the forge was sent."""
        self.own_moves, self.shown = set(), {}
        """The commits to which the person has moved a base, and the changed lines of each task that they approved."""
        self.passed = set()
        self._numbers, self._pairs = count(1), count()

    def build(self, forge):
        world = self.world
        by_verbs = " ".join(name for name, driver in self.drivers.items() if driver == "verbs")
        world.env |= {"SOAK_EVIDENCE": str(self.evidence), "SOAK_BY_VERBS": by_verbs, "FORGE_TOKEN": "made-up-token"}
        write(self.evidence / "key", self.keys[0])
        shared = {
            "harnesses": {"soak": {"command": AGENT}},
            "profiles": {"overseer-default": {"harness": "soak"}},
            "servers": {"forge": {"kind": "gitea", "url": forge, "token_env": "FORGE_TOKEN"}},
            "eyes": {"remote_interval": 5, "max_wakes_per_hour": 100_000},
            "work": {"max_attempts": 100, "max_launches_per_day": 100_000, "base": "main"},
            "sandbox": {"write": [str(self.evidence)]},
        }
        world.settings(world.home, shared)
        for name, method in zip(self.names, cycle(["merge", "squash"])):
            driver = self.drivers[name]
            ship = {"method": method, "approval": "auto" if driver == "auto" else "captain"}
            work = {"setup": [["true"]], "verify": [["sh", "check.sh"]], "copy": [".env"]}
            own = {"work": {"dispatch": _DISPATCH[driver], **work}, "ship": ship}
            ship["steps"] = [{"name": "release", "command": _RELEASE}]
            if name in self.edited:
                pull = {"server": "forge", "repo": f"team/{name}", "number": 1}
                own["observe"] = {"remote": {"pull_requests": [pull]}}
                self.titles[name, self.pull(name)].append("Edit 0")
            for file, text in _FILES.items():
                write(world.folder / name / file, text)
            root = world.repo(name, own)
            _branch_without_settings(world, root)
            write(root / ".env", f"API_TOKEN={self.keys[1]}\n")
            write(root / "README.md", "An edit that is not committed.\n")
            write(root / "notes.txt", "A file that git does not know.\n")
        world.lab(*self.names)
        self.files = self.found_files()
        self.install()

    def install(self):
        """Give the person's commands a Python at a new path, with the same packages, and remove the last one."""
        old, prefix = self.python, self.world.folder / f"install-{next(self._numbers)}"
        (prefix / "bin").mkdir(parents=True)
        for name in ("bin/python", "lib", "pyvenv.cfg"):
            (prefix / name).symlink_to(Path(sys.prefix, name))
        self.python = prefix / "bin/python"
        if old:
            old.unlink()

    def found_files(self):
        """All that is in the checkouts, the lab and the person's settings, but for git's folder and Overseer's."""
        tops = [*(self.world.folder / name for name in self.names), self.lab, self.world.home / ".ace"]
        paths = [self.world.home / ".gitconfig", *(path for top in tops for path in top.rglob("*") if path.is_file())]
        return {
            path: path.read_bytes() for path in paths if not re.search(r"/\.git/|/\.ace-local/overseer/", str(path))
        }

    def pull(self, name):
        return f"pr:forge/team/{name}#1"

    def answer(self, request):
        """As Gitea would. A forge that is down hangs up, and so keeps its port from any other program."""
        if not self.forge_is_up:
            return None
        self.requests.append(repr(request).encode())
        name, rest = re.fullmatch(r"/api/v1/repos/team/(\w+)/(.*)", request.path).groups()
        if rest == "pulls/1":
            title = self.titles[name, self.pull(name)][-1]
            return Response({"state": "open", "merged": False, "title": title, "head": {"sha": "a" * 40}})
        return Response({"statuses": []} if rest.endswith("status") else [], headers={"X-Total-Count": 0})

    def edit(self, random, text=""):
        """Retitle a task, a case or a pull request; now and then back to an earlier title, or delete it."""
        name, kind, number = (
            random.choice(self.edited),
            random.choice(["task", "task", "hitl", "pr"]),
            random.randrange(3),
        )
        key = self.pull(name) if kind == "pr" else f"{kind}:e{number}"
        history = self.titles[name, key]
        title = random.choices([f"Edit {next(self._numbers)}", *history[-2:-1], GONE][: 2 if kind == "pr" else 3])[0]
        if title == (history or [GONE])[-1] or (title == GONE and kind == "pr"):
            return
        fields = {"id": f"e{number}", "title": title, "status": "draft" if kind == "task" else "pending"}
        place = f".ace-tasks/e{number}/e{number}.s.md" if kind == "task" else f".ace-local/hitl/e{number}.hitl.s.md"
        content = None if title == GONE else page(fields, text)
        if kind == "pr" or self._save(self.world.folder / name / place, content):
            history.append(title)

    def commission(self, random, name):
        """Add two tasks of one kind to one project, so that they meet. The first pairs have each kind in turn."""
        pair = next(self._pairs)
        kind = KINDS[pair] if pair < len(KINDS) else random.choice((*KINDS, *careless.KINDS))
        for _ in range(2):
            task = f"t{next(self._numbers)}"
            fields = {"id": task, "status": "pending"} | ({"files": ["CHANGES"]} if kind == "declared" else {})
            if self._save(self.task_file(name, task), page(fields, f"# Task {task}\n\nKind: {kind}")):
                self.commissioned.append((name, task))

    def open_tasks(self, *names):
        """The tasks of these projects that are neither released nor given up."""
        over = set(self.released())
        return [task for name, task in self.commissioned if name in names and task not in over]

    def is_moved_by_verbs(self, name, task):
        """A plan's tasks are the autopilot's in any project."""
        return self.drivers.get(name) == "verbs" and (name, task) in self.commissioned

    def task_file(self, name, task):
        return self.world.folder / name / ".ace-tasks" / task / f"{task}.s.md"

    def _save(self, path, text):
        """As an editor does: whole, or on a full disk not at all."""
        with suppress(OSError):
            if text is None:
                path.unlink()
                del self.files[path]
            else:
                draft = write(self.world.folder / "draft", text)
                path.parent.mkdir(parents=True, exist_ok=True)
                draft.replace(path)
                self.files[path] = text.encode()
            return True
        return False

    def releases(self):
        """The project and task of each release step that ran to its end."""
        path = self.evidence / "released"
        return [tuple(line.split()) for line in path.read_text().splitlines()] if path.exists() else []

    def released(self):
        return [task for _, task in self.releases()]

    def positions(self, name):
        """Each commit that the project's base has been at, oldest first.

        On a full disk git leaves half a line for a move that failed. `git reflog` then hides the next move too.
        """
        lines = (self.world.folder / name / ".git/logs/refs/heads/main").read_text().split("\n")[:-1]
        return [re.findall(r"[0-9a-f]{40} ([0-9a-f]{40}) ", line)[-1] for line in lines]

    def files_in(self, name, commit):
        return _files(self.world, self.world.folder / name, commit)

    def tasks_in(self, name, commit):
        return _tasks(self.files_in(name, commit))

    def moves(self, name):
        """A batch counts as one move for each of its tasks."""
        return [
            Move(position, older, newer, _tasks(self.files_in(name, newer) - self.files_in(name, older)))
            for position, (before, after) in enumerate(pairwise(self.positions(name)), 1)
            if after not in self.own_moves and (before, after) not in self.own_moves
            for older, newer in pairwise(_merges(self.world, self.world.folder / name, before, after))
        ]

    def steps(self):
        """A number that grows whenever an agent has moved a task on."""
        path = self.evidence / "steps"
        return path.stat().st_size if path.exists() else 0

    def log(self, *events):
        """What the agents recorded, in order."""
        path = self.evidence / "agents.jsonl"
        entries = [json.loads(line) for line in (path.read_text().split("\n")[:-1] if path.exists() else [])]
        return [entry for entry in entries if entry["event"] in events]
