"""The soak's lab, and the person who keeps editing it. What that person wrote is remembered apart from the lab."""

import json
import re
import sys
from collections import defaultdict
from contextlib import suppress
from itertools import count, cycle
from pathlib import Path

from tests.support.loopback import Response
from tests.support.trackers import page
from tests.support.world import write

AGENT = [sys.executable, "-P", str(Path(__file__).with_name("agent.py"))]
GONE = "gone"
_RELEASE = ["sh", "-c", 'sleep 0.3; echo "$OVERSEER_TASK" >> "$SOAK_EVIDENCE/released"']


class Site:
    def __init__(self, world, evidence, projects):
        self.world, self.evidence = world, evidence
        self.names = [f"p{number}" for number in range(1, projects + 1)]
        self.lab = world.folder / "lab"
        self.forge_is_up = True
        self.files = {}
        """The bytes of each of the person's files."""
        self.titles = defaultdict(list)
        """For each project and row key, every title that the row was given, or GONE."""
        self.commissioned = []
        self.observed = []
        """The project, key, revision and summary of each row at the end."""
        self._numbers = count(1)

    def build(self, forge):
        world = self.world
        world.env |= {"SOAK_EVIDENCE": str(self.evidence), "FORGE_TOKEN": "made-up-token"}
        shared = {
            "harnesses": {"soak": {"command": AGENT}},
            "profiles": {"overseer-default": {"harness": "soak"}},
            "servers": {"forge": {"kind": "gitea", "url": forge, "token_env": "FORGE_TOKEN"}},
            "eyes": {"remote_interval": 5, "max_wakes_per_hour": 100_000},
            "work": {"max_attempts": 100, "max_launches_per_day": 1000, "setup": [["true"]], "verify": [["true"]]},
        }
        world.settings(world.home, shared)
        for name, method in zip(self.names, cycle(["merge", "squash"])):
            pulls = [{"server": "forge", "repo": f"team/{name}", "number": 1}]
            own = {"work": {"dispatch": "ready"}, "observe": {"remote": {"pull_requests": pulls}}}
            root = world.repo(
                name, own | {"ship": {"method": method, "steps": [{"name": "release", "command": _RELEASE}]}}
            )
            write(root / "README.md", "An edit that is not committed.\n")
            write(root / "notes.txt", "A file that git does not know.\n")
            self.titles[name, self.pull(name)].append("Edit 0")
        world.lab(*self.names)
        self.files = self.found_files()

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
        name, rest = re.fullmatch(r"/api/v1/repos/team/(\w+)/(.*)", request.path).groups()
        if rest == "pulls/1":
            title = self.titles[name, self.pull(name)][-1]
            return Response({"state": "open", "merged": False, "title": title, "head": {"sha": "a" * 40}})
        return Response({"statuses": []} if rest.endswith("status") else [], headers={"X-Total-Count": 0})

    def edit(self, random):
        """Retitle a task, a case or a pull request; now and then back to an earlier title, or delete it."""
        name, kind, number = (
            random.choice(self.names),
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
        if kind == "pr" or self._save(self.world.folder / name / place, None if title == GONE else page(fields)):
            history.append(title)

    def commission(self, random):
        name, task = random.choice(self.names), f"t{next(self._numbers)}"
        if self._save(self.task_file(name, task), page({"id": task, "status": "pending"}, f"# Task {task}")):
            self.commissioned.append((name, task))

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

    def released(self):
        """The task of each release step that ran to its end."""
        path = self.evidence / "released"
        return path.read_text().split() if path.exists() else []

    def steps(self):
        """A number that grows whenever an overseer has moved a task on."""
        path = self.evidence / "steps"
        return path.stat().st_size if path.exists() else 0

    def log(self, *events):
        """What the agents recorded, in order."""
        path = self.evidence / "agents.jsonl"
        entries = map(json.loads, path.read_text().split("\n")[:-1] if path.exists() else [])
        return [entry for entry in entries if entry["event"] in events]
