"""Importing what version 0.1 stored, which was a JSON file for each record."""

import json
import math
import os
import signal
import sqlite3
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from lab.errors import OverseerError
from lab.roots import state_dir
from lab.state.schema import upsert
from lab.state.transitions import Event, events_of
from lab.system.files import DamagedRecord, names_in, read_record

Record = dict[str, Any]

RETIRED = "before-0.2"
"""The folder to which the imported files are moved. Nothing reads it."""

KEPT_FILE = "file/"
"""Begins the key of a fact that is the text of one of our files, such as a case. The rest is its path in the root."""
UNCOPIED_TASKS = "uncopied"
"""The fact that names each task store whose tasks have yet to be copied, which the first to read them does."""

_PART_COLUMNS = {"order": "part_order", "report": "part_report", "made": "part_tasks"}
_FACT_FOLDERS = {"lessons": "lesson", "applied": "applied"}
_FACT_FILES = {
    "autopilot/schedule.json": "schedule",
    "intake/imports.json": "imports",
    "hooks.json": "hooks",
}
_OLD = (
    *("work", "notes", "identities", "copied", "scans", "pruning", "origins", "task-notes", "leases"),
    *("autopilot/halted.json", "autopilot/plans/open", "autopilot/plans/ended", "autopilot/plans/parts"),
    *("autopilot/tasks", "errands"),
    *_FACT_FOLDERS,
    *_FACT_FILES,
)
_TOPS = frozenset(name.partition("/")[0] for name in _OLD)
_SPOILED = "The worktree changed while it was being verified, so the commit itself is not proven."
_JOBS = {"setup": "setup", "verify": "verify", "step": "the ship step"}


def has_old_records(root: Path) -> bool:
    """Whether version 0.1 was the last to write this root's state."""
    state = state_dir(root)
    with suppress(OverseerError, OSError):  # Today's `root.json` is of a newer version than this reads.
        if read_record(state / "root.json"):
            return True
    with suppress(OSError):  # A migration may have been cut off after it had claimed the state.
        return not _TOPS.isdisjoint(os.listdir(state)) and any(os.path.lexists(state / name) for name in _OLD)
    return False


@contextmanager
def old_processes_ended(root: Path) -> Iterator[None]:
    """End the background processes of version 0.1, which would write its files again. Then start today's eyes."""
    from lab.system.environment import caller_environment
    from lab.system.installation import python_module

    state = state_dir(root)
    eyes = _end(state / "eyes/server.json")
    for name in ("advance.json", "hosts/holder.json"):
        _end(state / name)
    try:
        yield
    finally:
        if eyes and not eyes["foreground"]:  # Otherwise a service manager starts them again.
            argv, quiet = (
                ["/bin/sh", "-c", '"$@" &', "sh", *python_module("overseer", "eyes", "start")],
                subprocess.DEVNULL,
            )
            options: Record = {"stdin": quiet, "stdout": quiet, "stderr": quiet, "start_new_session": True}
            subprocess.run(argv, cwd=eyes["home"], env=caller_environment(), **options)


def _end(path: Path) -> Record | None:
    """End the process that a record of version 0.1 names. Return the record if it was running."""
    from lab.system.processes import Process

    try:
        record = read_record(path)
    except OverseerError:  # It is today's, or was cut short by a power cut, which no process outlived.
        return None
    process = Process(**record.get("process", record)) if record else None
    if not process or process.alive() is False:
        return None
    if process.alive() is None:
        raise OverseerError("Overseer has been upgraded", "Run `overseer status` once outside this sandbox")
    with suppress(ProcessLookupError):
        os.kill(process.pid, signal.SIGKILL)  # Each of them is safe to kill.
    while process.alive():
        time.sleep(0.01)
    return record


def import_records(root: Path, db: sqlite3.Connection, migrating: bool) -> None:
    """Write every old record of the root. One that is damaged is set aside, and one that is newer stops it all."""
    state = state_dir(root)
    for key, work in _records(state, "work"):
        _import_work(state, db, key, work)
    for key, notes in _records(state, "notes"):
        if not (state / "work" / f"{key}.json").exists():
            _save(db, "tasks", key, "notes", _without_assignments(notes), time.time())
    for key, handover in _records(state, "autopilot/tasks"):
        until = handover["ended_at"] if handover["state"] == "ended" and handover["by"] != "overseer" else math.inf
        _save(db, "tasks", key, "handover", handover, 0, mode=handover["state"], handed_until=until)
    for key, errand in _records(state, "errands"):
        _save(db, "tasks", key, "errand", errand, 0)
    for key, scan in _records(state, "scans"):
        _save(db, "tasks", key, "fates", scan, 0)
    for key, removal in _records(state, "pruning"):
        _save(db, "tasks", key, "removal", removal | {"deleting": (state / f"pruning/{key}.deleting").exists()}, 0)
    for key, origin in _records(state, "origins"):
        _save(db, "task_files", key, "origin", origin, 0)
    for key, added in _records(state, "task-notes"):
        _save(db, "task_files", key, "added_notes", added["notes"], 0)
    _import_plans(state, db)
    for key, document in _facts(state):
        _save(db, "facts", key, "document", document, 0)
    if migrating:
        for name in ("ace", "backlog", "private"):
            _save(db, "facts", f"{UNCOPIED_TASKS}/{name}", "document", name, 0)
    for case in state.parent.glob("hitl/*/*.hitl.s.md"):
        with suppress(OSError, UnicodeError):
            name = str(case.relative_to(root))
            _save(db, "facts", KEPT_FILE + name, "document", [name, case.read_bytes().decode()], 0)


def retire_records(root: Path) -> None:
    state = state_dir(root)
    for name in _OLD:
        with suppress(FileNotFoundError):
            if os.path.lexists(state / name):
                (state / RETIRED).mkdir(exist_ok=True)
                (state / name).rename(state / RETIRED / name.replace("/", "-"))


def _import_work(state: Path, db: sqlite3.Connection, key: str, work: Record) -> None:
    saved_at = (state / "work" / f"{key}.json").stat().st_mtime
    notes = _read(state, f"notes/{key}.json") or {}
    for each in work["assignments"]:
        each["excused"] = each["id"] in notes.get("excused", ())
        each["asked"] = notes.get("asked", {}).get(each["id"], "")
        each["complaints"] = [name for name, sent in notes.get("complaints", {}).items() if sent == each["id"]]
        each["failed_by"] = _failed_by(each)
    work["identity"] = _read(state, f"identities/{key}.json")
    work["copied"] = (_read(state, f"copied/{key}.json") or {}).get("names", [])
    begun = [each for each in work["assignments"] if each["state"] != "planned"]
    if (obstacle := work["shipment"].pop("obstacle")) and begun:
        failure = {"step": "shipping", "subject": begun[-1]["id"], "cause": obstacle, "count": 1, "at": saved_at}
        notes["failure"] = failure | {"settings": ""}
    seats = " ".join(each["id"] for each in work["assignments"])
    beside = {"pruned_at": saved_at if work["pruned"] else None, "seats": seats}
    _save(db, "tasks", key, "work", work, saved_at, **beside)
    _save(db, "tasks", key, "notes", _without_assignments(notes), saved_at)
    for name in names_in(state / "jobs" / key):
        _, kind, *rest = name.split("-")
        with suppress(OverseerError):
            if kind in _JOBS and (result := read_record(state / "jobs" / key / name / "result.json")):
                about = "-".join(rest[:-2]) if kind == "step" else f"on {rest[0][:8]}" if rest else ""
                said = filter(None, (_JOBS[kind], about, "failed" if result["failure"] else "passed"))
                upsert(db, "events", {"subject": key, **Event(result["ended_at"], "job", " ".join(said))._asdict()})


def _failed_by(assignment: Record) -> str:
    failure = assignment["failure"]
    if not failure:
        return ""
    if failure.startswith("The plan's branch conflicts"):
        return "conflict"
    if failure == assignment["summary"]:
        return "report"
    return "malformed" if assignment["state"] == "reported" else "edit" if failure == _SPOILED else "other"


def _without_assignments(notes: Record) -> Record:
    return {name: value for name, value in notes.items() if name not in ("excused", "asked", "complaints")}


def _import_plans(state: Path, db: sqlite3.Connection) -> None:
    for folder in ("autopilot/plans/ended", "autopilot/plans/open"):
        for key, plan in _records(state, folder):
            saved_at = (state / folder / f"{key}.json").stat().st_mtime
            _save(db, "plans", key, "plan", plan, saved_at, ended_at=plan["ended_at"])
    for key in names_in(state / "autopilot/plans/parts"):
        for name, record in _records(state, f"autopilot/plans/parts/{key}"):
            _save(db, "plans", key, _PART_COLUMNS[name], record["tasks"] if name == "made" else record, 0)


def _facts(state: Path) -> Iterator[tuple[str, object]]:
    for folder, kind in _FACT_FOLDERS.items():
        yield from ((f"{kind}/{key}", record) for key, record in _records(state, folder))
    for name, kind in _FACT_FILES.items():
        if record := _read(state, name):
            yield f"{kind}/", record
    for task in names_in(state / "leases/ended"):
        ended_at = (state / "leases/ended" / task).stat().st_mtime
        for key, lease in _records(state, f"leases/ended/{task}"):
            yield f"lease/{key}", lease | {"ended_at": ended_at}
    yield from ((f"lease/{key}", lease) for key, lease in _records(state, "leases/open"))
    # These two hold even if their record is damaged.
    if (state / "work/.paused.json").exists():
        yield "pause/", str((_read(state, "work/.paused.json") or {}).get("reason", ""))
    if (state / "autopilot/halted.json").exists():
        yield "halt/", (_read(state, "autopilot/halted.json") or {}).get("at", time.time())


def _records(state: Path, folder: str) -> Iterator[tuple[str, Record]]:
    for name in names_in(state / folder):
        if name.endswith(".json") and (record := _read(state, f"{folder}/{name}")) is not None:
            yield name.removesuffix(".json"), record


def _read(state: Path, name: str) -> Record | None:
    try:
        return read_record(state / name)
    except DamagedRecord:
        (state / "damaged").mkdir(exist_ok=True)
        (state / "damaged" / name.replace("/", "-")).write_bytes((state / name).read_bytes())
        return None


def _save(
    db: sqlite3.Connection, table: str, key: str, column: str, document: Any, at: float, **beside: object
) -> None:
    upsert(db, table, {"key": key, column: json.dumps(document), **beside})
    for event in events_of(column, {}, document, at):
        upsert(db, "events", {"subject": f"plan-{key}" if table == "plans" else key, **event._asdict()})
