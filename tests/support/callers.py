"""Calling as an agent, without launching one."""

import os
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

from lab import runs
from lab.agents.run_folders import new_folder
from lab.system.processes import this_process


def seat_env(root, seat=runs.OVERSEER, alive=True):
    """The variable of a new run in `seat`, whose process is the test's own unless it is dead."""
    process = this_process() if alive else replace(this_process(), started=-1)
    with runs.hold_seat(root, seat):
        folder = new_folder(root, seat)
        runs.save(runs.Run(folder, "scripted", "default", "", "", 0, process, None, None, None, False, None))
    return {"OVERSEER_RUN": str(folder)}


@contextmanager
def as_seat(root, seat=runs.OVERSEER, alive=True):
    with mock.patch.dict(os.environ, seat_env(root, seat, alive)):
        yield
