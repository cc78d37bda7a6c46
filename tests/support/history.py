"""A project with a long past: one task that was really carried to its end, and copies of all that it left behind."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

from lab import state
from lab.cases import load_cases
from lab.roots import state_dir
from lab.state.schema import TABLES, upsert
from lab.tasks.task import file_key
from tests.support import autopilot
from tests.support.trackers import write_task
from tests.support.world import wait_until

FIRST = "zzzz"
_TEXT = "The form checks each field as it is left, and says what to mend.\n" * 15
_APART = 2 * 3600


def finish_one(world, root):
    """Take the task FIRST through both roles, the Captain's approval, the merge and the pruning."""
    write_task(root, FIRST, f"# Task {FIRST}\n\n{_TEXT}")
    world.run("run", FIRST, cwd=root)
    asked = wait_until(lambda: [case for case in load_cases(root).items if case.kind == "approval"], 120)
    world.run("hitl", "answer", asked[0].id, "yes", cwd=root)
    assert autopilot.await_end(root, FIRST) == ["done"]
    world.run("eyes", "stop", cwd=root)


def copy_finished(root, count):
    """Add the finished tasks `old0`, `old1` and so on, each two hours older than the last."""
    names = [FIRST, *(case.id for case in load_cases(root).items)]
    name = re.compile("|".join(names))
    files = [path for top in (".ace-tasks", ".ace-local") for path in (root / top).rglob("*") if path.is_file()]
    texts = {str(path): path.read_text() for path in files if name.search(str(path.relative_to(root)))}
    logs = tuple(f"{state_dir(root)}/{folder}/" for folder in ("runs", "jobs"))
    rows, copies = list(_stored_rows(root, name)), []
    for number in range(count):

        def renamed(text, number=number):
            return name.sub(lambda old: f"old{number}" if old[0] == FIRST else f"{old[0]}x{number}", text)

        def earlier(text, number=number):
            def moved(time):
                return f"{time[1]}{json.dumps(float(time[2]) - (number + 1) * _APART)}"

            return re.sub(r'((?:_|")at": )([0-9.]+)', moved, renamed(text))

        for table, row in rows:
            copy = {key: earlier(value) if isinstance(value, str) else value for key, value in row.items()}
            copy |= {
                key: row[key] - (number + 1) * _APART for key in ("pruned_at", "handed_until", "at") if row.get(key)
            }
            copies.append((table, copy | ({"key": file_key(copy["id"])} if table == "task_files" else {})))

        for path, text in texts.items():
            copy = f"{root}{renamed(path.removeprefix(str(root)))}"
            os.makedirs(os.path.dirname(copy), exist_ok=True)
            if path.startswith(logs):
                os.link(path, copy)
            else:
                Path(copy).write_text(earlier(text))
                os.utime(copy, (0, os.stat(path).st_mtime - (number + 1) * _APART))
    with state.transaction(root) as db:
        for table, row in copies:
            upsert(db, table, row)


def _stored_rows(root, name):
    """The store's rows in which `name` is found."""
    for table in TABLES:
        columns = [each[1] for each in state.query(root, f"PRAGMA table_info({table})")]
        for values in state.query(root, f"SELECT * FROM {table}"):
            row = dict(zip(columns, values, strict=True))
            if name.search(f"{row['key']} {row.get('id')} {row.get('subject')}"):
                yield table, {key: row[key] for key in row.keys() - {"seq", "key" * (table == "events")}}


def watched_inodes(pid):
    """The inode of each inotify watch that a process holds, on Linux."""
    inodes = []
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with suppress(OSError):  # It was closed meanwhile.
            inodes += [int(inode, 16) for inode in re.findall(r"inotify wd:\w+ ino:(\w+)", path.read_text())]
    return inodes


def watched_folders(pid):
    return len(watched_inodes(pid))
