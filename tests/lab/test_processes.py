import subprocess
import sys

import psutil
import pytest

from lab.system import processes


@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_a_change_of_the_clock_does_not_make_a_process_look_dead(monkeypatch, platform):
    """On both systems psutil adds the clock's move to a start time, unless it is asked for the kernel's figure."""
    monkeypatch.setattr(sys, "platform", platform)
    recorded = processes.this_process()
    native = type(psutil.Process()._proc)
    create_time = native.create_time
    monkeypatch.setattr(
        native, "create_time", lambda self, monotonic=False: create_time(self, monotonic) + (0 if monotonic else 3600)
    )
    assert recorded.alive() is True


@pytest.mark.parametrize("error", [psutil.AccessDenied(), OSError(5, "Input/output error"), SystemError()])
def test_a_process_whose_variables_cannot_be_read_does_not_keep_others_from_being_ended(world, monkeypatch, error):
    environ = psutil.Process.environ
    with subprocess.Popen(
        [sys.executable, "-c", "input()"], stdin=subprocess.PIPE, env={"MARK": f"{world.folder}/1"}
    ) as ours:

        def refuse_the_others(process):
            if process.pid != ours.pid:
                raise error
            return environ(process)

        with monkeypatch.context() as patch:
            patch.setattr(psutil.Process, "environ", refuse_the_others)
            assert processes.end_family((), "MARK", world.folder) == [ours.pid]
