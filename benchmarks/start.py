"""Reconciling, beside tmuxp and beside a smaller lab."""

import sys
from functools import partial
from pathlib import Path

from benchmarks._timing import compare, sizes, timed
from tests.support.world import REPOSITORY, new_world, write

SETTINGS = {
    "harnesses": {"instant": {"command": [str(REPOSITORY / "tests/support/instant")]}},
    "profiles": {"overseer-default": {"harness": "instant"}},
}


def names(count):
    return [f"p{number}" for number in range(count)]


def cold_reconcile(count, eyes=True):
    with new_world() as world:
        lab = world.lab(*names(count), settings=SETTINGS | {"eyes": {"enabled": eyes}})
        return timed(lambda: world.run("start", "--reconcile", cwd=lab))


def cold_tmuxp(count):
    with new_world() as world:
        sessions = [{"session_name": name, "windows": [{"panes": ["sleep 3600"]}]} for name in names(count)]
        files = [write(world.folder / f"{session['session_name']}.yml", session) for session in sessions]
        seconds = timed(lambda: world.call(Path(sys.executable).with_name("tmuxp"), "load", "-d", *files))
        assert len(world.panes()) == count
        return seconds


def quiet_reconcile(world, count):
    lab = world.lab(*names(count), settings=SETTINGS)
    world.run("start", "--reconcile", cwd=lab)
    return lambda: timed(lambda: world.run("start", "--reconcile", cwd=lab))


def main():
    for count in (20 * size for size in sizes()):
        ours, tmuxp, rounds = partial(cold_reconcile, count), partial(cold_tmuxp, count), 5 if count < 100 else 1
        compare(f"cold reconcile of {count} projects", ours, f"tmuxp load -d of {count} sessions", tmuxp, 0.4, rounds)
    eyes_off = partial(cold_reconcile, 20, eyes=False)
    compare("20 projects with the eyes off", eyes_off, "tmuxp", partial(cold_tmuxp, 20), 0.4, rounds=5)
    with new_world() as large, new_world() as small:
        many, one = quiet_reconcile(large, 100), quiet_reconcile(small, 1)
        compare("reconcile of 100 projects with nothing to do", many, "of 1 project", one, 2)
