"""The soak of the links: the Captain works a host's projects from the lab, over real sshd, while links die and freeze.

`python -m tests.soak.links`. Only processes of the soak's own two worlds are ever signalled.
"""

import argparse
import json
import signal
import sys
import time
from collections import Counter
from contextlib import ExitStack, suppress
from itertools import count
from random import Random

import psutil

from lab.tasks import load_tasks
from tests.soak.captain import every
from tests.support import autopilot as auto
from tests.support.hosts import lab_with, link_state, servers
from tests.support.sshd import running_box
from tests.support.world import new_world, wait_until

RELEASE = {"name": "release", "command": ["sh", "-c", 'echo "$OVERSEER_TASK" >> "$TEST_WORLD/released"']}


class Site:
    def __init__(self, world, box, projects):
        self.world, self.box, self.remote = world, box, box.world
        options = {"approval": "captain", "ship": {"steps": [RELEASE]}, "max_launches_per_day": 100_000}
        self.roots = [auto.project(self.remote, name=f"p{number}", **options) for number in range(projects)]
        auto.project(world, name="local")
        self.lab = lab_with(world, {"box": self.roots}, ["local"], settings={"work": {"max_active": 3}})
        self.numbers, self.created, self.handed = count(), {}, set()
        self.breaches, self.seen, self.ending = [], Counter(), False

    def command(self, *args):
        done = self.world.run(*args, "--format", "json", cwd=self.lab, code=None)
        document = json.loads(done.stdout)
        self.seen["replies cut off"] += "was cut off" in done.stdout
        self.seen["replies fetched by a repeat"] += "was cut off" in done.stderr
        return done.returncode == 0, document

    def released(self):
        path = self.remote.folder / "released"
        return path.read_text().split() if path.exists() else []

    def commission(self):
        """Create a task, typing the same command again for as long as it fails, and hand it over."""
        if not self.ending and len(self.created) - len(self.released()) < 4:
            number = next(self.numbers)
            project, ok = self.roots[number % len(self.roots)].name, False
            while not ok:
                ok, document = self.command("task", "create", f"Goal {number}", "--project", project)
            self.created[f"Goal {number}"] = f"{project}/{document['id']}"
        for name in set(self.created.values()) - self.handed:
            if name.partition("/")[2] in self.released() or self.command("run", name)[0]:
                self.handed.add(name)

    def look_and_approve(self):
        status = self.command("status")[1]
        down = [need for need in status["needs"] if need["kind"] == "host_down"]
        states = {each["id"]: each["agent"]["state"] for each in status["projects"]}
        remote = {state for name, state in states.items() if name != "local"}
        self.seen["looks while the link was down" if down else "looks"] += 1
        if len(down) > 1 or states["local"] != "idle" or remote != {"unknown" if down else "idle"}:
            self.breaches.append(f"with {len(down)} needs for the host, the overseers were shown as {states}")
        for need in status["needs"]:
            if need["kind"] == "approval":
                self.command("hitl", "answer", f"{need['project']}/{need['subject']}", "yes")

    def ours(self, last_words):
        found = []
        for process in self.world.processes():
            with suppress(psutil.Error):
                found += [process] if last_words in " ".join(process.cmdline()[-3:]) else []
        return found


def strike(site, kind, random):
    """Return the processes that were frozen."""
    box = site.box
    if kind == "sshd stopped":
        box.stop()
        time.sleep(random.uniform(1, 10))
        box.start()
    elif kind.startswith("connection"):
        struck = box.cut(signal.SIGSTOP if "frozen" in kind else signal.SIGKILL)
        return struck if "frozen" in kind else []
    else:
        victims = {"ssh": lambda: site.ours("hosts serve"), "keeper": lambda: site.ours("overseer.link")}
        struck = victims.get(kind.split()[0], lambda: servers(site.remote))()
        for process in struck:
            with suppress(psutil.Error):
                process.send_signal(signal.SIGSTOP if "frozen" in kind else signal.SIGKILL)
        return struck if "frozen" in kind else []
    return []


KINDS = {
    "connection killed": 6,
    "connection frozen": 3,
    "ssh killed": 2,
    "server killed": 2,
    "server frozen": 1,
    "keeper killed": 2,
    "sshd stopped": 2,
}


def torment(site, seed, number):
    random, done = Random(seed), Counter()
    for index in range(number):
        kind = list(KINDS)[index] if index < len(KINDS) else random.choices(list(KINDS), list(KINDS.values()))[0]
        wait_until(lambda: link_state(site.lab) == "up", 180)
        time.sleep(random.uniform(1, 4))
        with suppress(AssertionError):  # Mostly while a command is under way: left to chance, that would be rare.
            wait_until(
                lambda: any(site.remote.home.glob(".local/state/overseer/labs/*/*/**/requests/*/began")), 3, 0.01
            )
        frozen = strike(site, kind, random)
        time.sleep(random.choice([3, 18]) if frozen else 0.5)  # Some thaw before the link is given up, some after.
        for process in frozen:
            with suppress(psutil.Error):
                process.resume()
        done[kind] += 1
    print("Faults:", ", ".join(f"{times} {kind}" for kind, times in done.most_common()), flush=True)


def breaches(site):
    titles = Counter(task.title for root in site.roots for task in load_tasks(root).by_id.values())
    if titles != Counter(list(site.created)):
        yield f"tasks too many: {dict(titles - Counter(list(site.created)))}, of {len(site.created)}"
    released = Counter(site.released())
    for name in site.created.values():
        project, _, task = name.partition("/")
        root = site.remote.folder / project
        commits = site.remote.git(root, "log", "--format=%h", "main", "--", f"{task}.txt").split()
        seats = auto.seats(root, task) if released[task] else []
        prompts = [len(auto.heard(site.remote, seat)) for seat in seats]
        if (len(commits), released[task], prompts) != (1, 1, [1, 1]):
            yield f"{name} has {len(commits)} commits, {released[task]} releases and {prompts} prompts for {seats}"
    yield from (text[-2000:] for text in (*site.world.bugs(), *site.remote.bugs()))


def soak(site, seed, faults):
    assert site.command("start", "--reconcile")[0]
    with every(0.3, Site.commission, site), every(1, Site.look_and_approve, site):
        torment(site, seed, faults)
        site.ending = True
        with suppress(AssertionError):
            wait_until(lambda: len(site.released()) >= len(site.created) == len(site.handed), 600, 1)
    found = [*site.breaches, *breaches(site)]
    site.world.run("stop", "--all", "--yes", cwd=site.lab)

    def left():
        return [each for each in (*site.world.processes(), *site.remote.processes()) if each.name() != "sshd"]

    with suppress(AssertionError):
        wait_until(lambda: not left(), 60, 1)
    print(f"{len(site.created)} tasks;", ", ".join(f"{times} {what}" for what, times in site.seen.items()))
    return found + [f"still running after `stop --all`: {each.cmdline()}" for each in left()]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak.links", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=60)
    parser.add_argument("--projects", type=int, default=3)
    options = parser.parse_args()
    print(f"Seed {options.seed}: {options.faults} faults of the link to {options.projects} projects", flush=True)
    began = time.monotonic()
    with ExitStack() as stack:
        world = stack.enter_context(new_world())
        site = Site(world, stack.enter_context(running_box(world)), options.projects)
        found = soak(site, options.seed, options.faults)
    print(*found, f"{len(found)} breaches in {time.monotonic() - began:.0f} s", sep="\n")
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
