"""Runs and their usage signals, without an agent."""

import json
import time
import uuid
from dataclasses import replace

from lab import runs
from lab.agents.run_folders import new_folder
from lab.system.processes import this_process


def past_run(root, seat=runs.OVERSEER, profile="fast"):
    """A run whose agent has exited."""
    with runs.hold_seat(root, seat):
        folder = new_folder(root, seat)
    gone = replace(this_process(), pid=2**22)
    run = runs.Run(folder, "scripted", profile, "", "", time.time(), gone, None, None, None, False, None)
    runs.save(run)
    return run


def append(run, *lines):
    """Add lines to a run's signals: text as it is, anything else as JSON."""
    with (run.folder / "signals.jsonl").open("a") as file:
        file.write("".join(line if isinstance(line, str) else json.dumps(line) + "\n" for line in lines))


def call(**fields):
    return {"event": "usage", "id": uuid.uuid4().hex, **fields}
