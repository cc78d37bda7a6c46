"""What must hold after the soak. Each check yields its breaches.

The evidence is the agents' own record, the process table, tmux, git and the bytes on disk, never the ledger.
"""

import json
import re
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path

from tests.soak import captain, evidence, plans
from tests.soak.site import GONE, NOTE, processes

ROW = re.compile(r'^- (\S+) ([0-9a-f]{16}) (".*")$', re.MULTILINE)
NOT_THE_PERSONS = re.compile(
    rf"{NOTE.pattern}|/CHANGES$|/(migration|needs)-[^/]+$|/helper$"
    r"|/hitl/([\w-]+/[\w-]+\.hitl\.s\.md|\.gitignore)$|/\.\w{{12}}\.tmp$"
    r"|/\.ace-tasks/\.gitignore$|/\.ace-tasks/_overseer/(\.gitignore|plan-[\w-]+/plan-[\w-]+\.s\.md)$"
)
"""Merged work, the cases of agents, a plan's private tasks, and the draft of a write that was killed."""


def _told(site, event):
    """Each row of each wake, as the agent's log entry, the key, the revision and the summary."""
    for entry in site.log(event):
        if "`overseer ack --wake" in entry["text"]:
            for key, revision, summary in ROW.findall(entry["text"]):
                yield entry, key, revision, json.loads(summary)


def _titles(site):
    """The title that each revision stands for. A wake has none while its source is down, so `observe` adds some."""
    seen = [(entry["root"], *row) for entry, *row in _told(site, "heard")] + site.observed
    found = ((name, key, revision, re.search(rf"Edit \d+$|^{GONE}$", summary)) for name, key, revision, summary in seen)
    return {(name, key, revision): title[0] for name, key, revision, title in found if title}


def one_overseer_each(site):
    for entry in site.log("launched"):
        if not entry["alone"]:
            yield f"{entry['root']}: {entry['seat']} (pid {entry['pid']}) began beside another agent in its folder"
    running, wanted = processes(site.world), Counter(["lab", *site.names])
    if (living := Counter(Path(agent.cwd()).name for agent in running["agent"])) != wanted:
        yield f"agents too many: {dict(living - wanted)}, and missing: {dict(wanted - living)}"
    panes = Counter(site.world.panes("#{window_name}"))
    if panes != (wanted := Counter(f"overseer-{name}" for name in wanted)):
        yield f"panes too many: {dict(panes - wanted)}, and missing: {dict(wanted - panes)}"
    if len(running["eyes"]) != 1:
        yield f"{len(running['eyes'])} processes of the eyes run"


def no_change_lost(site):
    titles = _titles(site)
    last = {(entry["root"], key): revision for entry, key, revision, _ in _told(site, "answered")}
    for (name, key), history in site.titles.items():
        heard = titles.get((name, key, last[name, key])) if (name, key) in last else GONE
        if history and heard != history[-1]:
            yield f"{name}: {key} is '{history[-1]}', but its overseer last heard '{heard}'"


def none_delivered_twice(site):
    for (name, _, text), times in Counter((e["root"], e["pid"], e["text"]) for e in site.log("heard")).items():
        if times > 1:
            yield f"{name}: one run got {text.split()[-1]} {times} times"
    prompts = Counter((e["root"], e["pid"]) for e in site.log("answered") if e["text"].startswith("You are the"))
    yield from (f"{name}: pid {pid} got {times} first prompts" for (name, pid), times in prompts.items() if times > 1)

    titles, runs = _titles(site), defaultdict(list)
    for entry, key, revision, _ in _told(site, "answered"):
        runs[entry["root"], entry["pid"], key].append(revision)
    for (name, pid, key), revisions in runs.items():
        # An agent's own commands move these rows on without a wake, so they may rightly come back.
        if not key.startswith(("assignment:", "coworker:", "session:")) and any(a == b for a, b in pairwise(revisions)):
            yield f"{name}: pid {pid} was woken twice in a row for one revision of {key}"
        if history := site.titles.get((name, key)):
            heard, written = [titles.get((name, key, each)) for each in revisions], iter(history)
            if not all(title in written for title in heard if title):
                yield f"{name}: pid {pid} heard {heard} of {key}, which is no part of {history}"


def no_doubled_launch(site):
    launches = Counter((entry["root"], entry["seat"]) for entry in site.log("launched") if entry["seat"] != "overseer")
    yield from (f"{name}: {seat} was launched {times} times" for (name, seat), times in launches.items() if times > 1)


def each_task_shipped_once(site):
    released = Counter(site.released())
    for name in site.names:
        merged, planned = Counter(), {plans.task_id(path) for _, _, path in plans.made(site, name)}
        for move in site.moves(name):
            merged.update(move.tasks)
            if not move.tasks:
                yield f"{name}: the move of main to {move.commit} brought no task"
        yield from (f"{name}: {task} of a plan ran a release step" for task in planned if released[task])
        for task in (task for project, task in site.commissioned if project == name):
            if (merged[task], released[task]) != (1, 1):
                yield f"{name}: {task} was merged {merged[task]} times, and its release step ran {released[task]} times"
        if (changed := site.world.git(site.world.folder / name, "diff", "--name-only", "HEAD")) != "README.md":
            yield f"{name}: these differ from main: {changed.split()}"


def no_base_ever_red(site):
    """The rules of `verify`, written a second time."""
    for name in site.names:
        for commit in site.positions(name):
            files = site.files_in(name, commit)
            numbers = [file.split("-")[1] for file in files if file.startswith("migration-")]
            if "broken" in files or len(numbers) != len(set(numbers)):
                yield f"{name}: main was red at {commit}"


def no_work_lost(site):
    for entry in site.log("wrote"):
        root = site.world.folder / entry["root"]
        path = root / entry["name"]
        if not path.exists() or path.read_text() != f"The work of {entry['seat']}.\n":
            yield f"what {entry['seat']} wrote is not in {root / entry['name']}"


def nothing_left_over(site):
    """The person's own cases aside, nothing needs them; and the autopilot has pruned what it finished."""
    for need in captain.needs(site):
        if not re.fullmatch(r"e\d", need["subject"]):
            yield f"{need['project']}: the need {need['kind']} stands: {need['summary']}"
    for tree in site.world.folder.glob("*.worktrees/*"):
        if site.drivers[tree.parent.stem] != "verbs":
            yield f"{tree} is not pruned"


def no_log_past_its_cap(site):
    for log in site.world.folder.glob("*/.ace-local/overseer/jobs/*/*/log"):
        if log.stat().st_size > 5 * 2**20:
            yield f"{log} has {log.stat().st_size} bytes"


def no_file_changed(site):
    found, wanted = site.found_files(), dict(site.files)
    for name, task in site.commissioned:
        path = site.task_file(name, task)
        wanted[path] = wanted[path].replace(b"status: pending", b"status: done")
    planned = {path for name in site.names for _, _, path in plans.made(site, name)}
    for path in sorted((found.keys() | wanted.keys()) - planned):
        if found.get(path) != wanted.get(path) and not NOT_THE_PERSONS.search(str(path)):
            yield f"{path} holds {found.get(path)}, not {wanted.get(path)}"


def no_traceback(site):
    said = [entry["said"] for entry in site.log("command")] + [(site.evidence / "captain.log").read_text()]
    yield from {text[text.index("Traceback") :][:3000] for text in said if "Traceback" in text}
    yield from {text[-3000:] for text in site.world.bugs()}


def no_process_left(site):
    for process in site.world.processes():
        yield f"still running after `stop --all`: {process.cmdline()}"


WHILE_RUNNING = [
    one_overseer_each,
    no_change_lost,
    none_delivered_twice,
    no_doubled_launch,
    each_task_shipped_once,
    plans.no_task_made_twice,
    plans.no_base_moved_unapproved,
    no_base_ever_red,
    *evidence.CHECKS,
    no_work_lost,
    no_log_past_its_cap,
    no_file_changed,
    no_traceback,
    nothing_left_over,
]
