"""The board over 50 running projects, on a real terminal device: how soon it shows them, and what idling costs."""

import os
import pty
import select
import subprocess
import sys
import termios
import time
from contextlib import contextmanager
from statistics import median

import psutil

from benchmarks._timing import compare
from benchmarks.start import SETTINGS
from tests.support.trackers import write_case, write_task
from tests.support.world import OVERSEER, new_world

PROJECTS, TASKS = 50, 10
EMPTY = """
from textual.app import App
from textual.widgets import Static

class Empty(App):
    def compose(self):
        yield Static("Painted")

Empty().run()
"""


@contextmanager
def on_terminal(world, argv, cwd):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (48, 160))
    with subprocess.Popen(argv, cwd=cwd, env=world.env, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        try:
            yield process, ours
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


def read_until(terminal, text):
    seen = b""
    while text not in seen:
        assert select.select([terminal], [], [], 60)[0], seen
        seen += os.read(terminal, 65536)


def painted(world, argv, cwd, text):
    began = time.perf_counter()
    with on_terminal(world, argv, cwd) as (_, terminal):
        read_until(terminal, text)
        return time.perf_counter() - began


def idle(process, terminal, title):
    def drain(seconds):
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            if select.select([terminal], [], [], left)[0]:
                os.read(terminal, 65536)

    def used():
        return sum(psutil.Process(process.pid).cpu_times()[:4])  # With the tmux and git that it ran.

    drain(5)
    seconds, before = 60, used()
    drain(seconds)
    print(f"  idle on {title} for {seconds:g} s: {(used() - before) / seconds:.2%} of a core (aim: under 2%)")


def main():
    with new_world() as world:
        names = [f"p{number}" for number in range(PROJECTS)]
        lab = world.lab(*names, settings=SETTINGS)
        for name in names:
            for number in range(TASKS):
                write_task(world.folder / name, f"t{number}", status="done")
        for name in names[-5:]:
            write_case(world.folder / name, "q1")
        world.run("start", "--reconcile", cwd=lab)
        time.sleep(35)  # The eyes' first checks after a start read everything again.

        board, empty = [OVERSEER, "board"], [sys.executable, "-c", EMPTY]
        compare(
            "first paint, with the needs as the eyes last saw them",
            lambda: painted(world, board, lab, b"Which store?"),
            "an empty Textual app",
            lambda: painted(world, empty, lab, b"Painted"),
            aim=2,
        )
        fresh = median(painted(world, board, lab, b"working") for _ in range(5))
        print(f"  until every project has been read afresh: {fresh * 1000:.0f} ms")
        with on_terminal(world, board, lab) as (process, terminal):
            read_until(terminal, b"working")
            idle(process, terminal, "the needs")
            os.write(terminal, b"2j")
            read_until(terminal, b"Pane of")
            idle(process, terminal, "the projects, with a pane's preview,")
