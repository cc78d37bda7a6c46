"""Reconciling, beside tmuxp and beside a smaller lab."""

import sys
from pathlib import Path

from benchmarks._timing import compare, timed
from tests.support.world import REPOSITORY, new_world, write

SETTINGS = {
    "harnesses": {"instant": {"command": [str(REPOSITORY / "tests/support/instant")]}},
    "profiles": {"overseer-default": {"harness": "instant"}},
}


def names(count):
    return [f"p{number}" for number in range(count)]


def cold_reconcile(eyes=True):
    with new_world() as world:
        lab = world.lab(*names(20), settings=SETTINGS | {"eyes": {"enabled": eyes}})
        return timed(lambda: world.run("start", "--reconcile", cwd=lab))


def cold_tmuxp():
    with new_world() as world:
        sessions = [{"session_name": name, "windows": [{"panes": ["sleep 3600"]}]} for name in names(20)]
        files = [write(world.folder / f"{session['session_name']}.yml", session) for session in sessions]
        seconds = timed(lambda: world.call(Path(sys.executable).with_name("tmuxp"), "load", "-d", *files))
        assert len(world.panes()) == 20
        return seconds


def quiet_reconcile(world, count):
    lab = world.lab(*names(count), settings=SETTINGS)
    world.run("start", "--reconcile", cwd=lab)
    return lambda: timed(lambda: world.run("start", "--reconcile", cwd=lab))


def main():
    compare("cold reconcile of 20 projects", cold_reconcile, "tmuxp load -d of 20 sessions", cold_tmuxp, 0.4, rounds=5)
    compare("the same with the eyes off", lambda: cold_reconcile(eyes=False), "tmuxp", cold_tmuxp, 0.4, rounds=5)
    with new_world() as large, new_world() as small:
        many, one = quiet_reconcile(large, 100), quiet_reconcile(small, 1)
        compare("reconcile of 100 projects with nothing to do", many, "of 1 project", one, 2)
