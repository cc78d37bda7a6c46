"""The merge queue: runs of `verify`, git calls, and a night's time and CPU beside the released version."""

import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from tempfile import gettempdir

from benchmarks._timing import compare, own_world, sizes, timed
from tests.support import autopilot as auto
from tests.support.plans import plan_file, task
from tests.support.world import OVERSEER, REPOSITORY, wait_until, write

RELEASED = "b354b44"
TASKS = 12


@cache
def released():
    """The `overseer` of an install of the released commit."""
    folder = Path(gettempdir(), f"overseer-{RELEASED}")
    if not (folder / "bin/overseer").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        pip = [folder / "bin/pip", "install", "-q", "-c", REPOSITORY / "constraints.txt"]
        subprocess.run([*pip, f"git+file://{REPOSITORY}@{RELEASED}"], check=True, stderr=subprocess.DEVNULL)
    return str(folder / "bin/overseer")


def names(count):
    return [f"t{number:03}" for number in range(count)]


def count_git_calls(world):
    """Return a function that takes the calls made since, as their arguments."""
    log, real = write(world.folder / "git.log", ""), (world.bin / "git").resolve()
    (world.bin / "git").unlink()
    write(world.bin / "git", f'#!/bin/sh\nprintf "%s\\0" "$*" >>{log}\nexec {real} "$@"\n').chmod(0o755)

    def take():
        calls = log.read_text().split("\0")[:-1]
        log.write_text("")
        return calls

    return take


def busy_seconds():
    """The CPU time that the whole machine has spent, since detached processes are nobody's children."""
    import psutil

    times = psutil.cpu_times()
    return times.user + times.nice + times.system


def awaiting_approval(world, count, **options):
    tasks = names(count)
    root = auto.project(world, *tasks, approval="captain", max_launches_per_day=10_000, **options)
    world.run("run", *tasks, cwd=root)
    cases = [auto.approval(root, each) for each in tasks]
    return root, tasks, cases


def runs_to_land(count, red=None):
    with own_world() as world:
        runs = world.folder / "runs"
        check = f"echo >>{runs}; ! test -e {names(count)[red or 0]}.txt -a -e trap"
        root, tasks, cases = awaiting_approval(world, count, verify=[["sh", "-c", check]], max_attempts=1)
        world.run("stop", "--all", "--yes", cwd=root)
        if red is not None:
            world.git(root, "add", write(root / "trap", ""))
            world.git(root, "commit", "-qm", "Set a trap")
            auto.script(world, f"worker-{tasks[red]}-2", "await never")
        for case in cases:
            world.run("hitl", "answer", case.id, "yes", cwd=root)
        write(runs, "")
        world.run("advance", cwd=root)
        auto.await_end(root, *(each for number, each in enumerate(tasks) if number != red))
        return len(runs.read_text())


def night(program, count):
    """The seconds, and the CPU seconds, until main has all the tasks."""
    with own_world() as world:
        if program != OVERSEER:
            write(world.home / ".ace/overseer/config.yml", "{}")
        tasks = names(count)
        root = auto.project(world, *tasks, verify=[["sleep", "1"]], max_launches_per_day=10_000)
        world.settings(root, auto.settings([["sleep", "1"]], max_launches_per_day=10_000) | {"eyes": {}})
        world.git(root, "commit", "-qam", "Use the default eyes")
        began, busy = time.perf_counter(), busy_seconds()
        world.call(program, "run", *tasks, cwd=root)
        wait_until(lambda: all((root / f"{each}.txt").exists() for each in tasks), 3600)
        return time.perf_counter() - began, busy_seconds() - busy


def calls_of_a_clean_task():
    with own_world() as world:
        root, take = auto.project(world, "t1", "t2", eyes={"interval": 15, "settle": 0.3}), count_git_calls(world)
        world.run("run", "t1", cwd=root)
        auto.await_end(root, "t1")
        time.sleep(2)  # The eyes have yet to see the end of the first.
        take()
        world.run("run", "t2", cwd=root)
        auto.await_end(root, "t2")
        return [call for call in take() if not call.startswith(("add ", "commit "))]  # Those are the worker's.


def calls_of_status(count):
    with own_world() as world:
        root, _, _ = awaiting_approval(world, count)
        world.run("eyes", "stop", cwd=root)
        take = count_git_calls(world)
        world.run("status", cwd=root, code=None)
        return take()


def submitting(files):
    with own_world() as world:
        root = auto.project(world, max_active=0, eyes={"enabled": False})
        for number in range(files):
            write(root / f"part{number % 8}/folder{number % 250}/file{number}.py", "")
        world.git(root, "add", ".")
        world.git(root, "commit", "-qm", "Many files")

        def submit(pattern):
            plan = plan_file(world, *(task(f"k{number}", files=[pattern.format(number)]) for number in range(8)))
            return lambda: timed(lambda: world.run("plan", "submit", plan, "--dry-run", cwd=root))

        globs, plain = submit("part{}/**/*.py"), submit("part{0}/folder{0}/file{0}.py")
        compare(f"`plan submit` with 8 globs in {files} files", globs, "plain names", plain, 2, rounds=3)


def main():
    calls = calls_of_a_clean_task()
    print(f"  git calls for one clean task: {len(calls)} (aim: 80)")
    one = len(calls_of_status(1))
    for size in sizes():
        count = TASKS * size
        many = len(calls_of_status(20 * size))
        print(f"  git calls in `status` with {20 * size} tasks waiting: {many}; with 1: {one} (aim: within 2 times)")
        worst = max(runs_to_land(count, red) for red in ((0, count // 2, count - 1) if size == 1 else (count // 3,)))
        print(f"  runs of verify to land {count} approved tasks: {runs_to_land(count)}; with one red: {worst}")
        ours, theirs = night(OVERSEER, count), night(released(), count)
        for what, mine, other in zip(("time", "CPU time"), ours, theirs, strict=True):
            print(f"  {count} tasks from `run` to main, {what}: {mine:.1f} s; {RELEASED}: {other:.1f} s")
            print(f"    ratio {mine / other:.2f} (aim: 0.4 or less)")
        submitting(50_000 * size)
