"""A night under the autopilot with agents that answer at once, beside the released verbs run by a script."""

import time
from statistics import median, quantiles

from benchmarks._timing import timed
from lab import runs
from lab.cases import load_cases
from lab.work import load_work
from lab.work.handovers import open_handovers
from tests.support.autopilot import await_end, heard, project, script
from tests.support.trackers import write_task
from tests.support.work import as_seat
from tests.support.world import new_world, wait_until

PROJECTS, TASKS = 10, ("t1", "t2", "t3")


def lab_of(world):
    names = [f"p{number}" for number in range(PROJECTS)]
    return [project(world, *TASKS, name=name) for name in names], world.lab(*names)


def by_autopilot():
    """Returns the night's length, and the delays of its launches."""
    with new_world() as world:
        roots, lab = lab_of(world)
        stamp_reports(world, TASKS)
        began = time.perf_counter()
        world.run("run", "--ready", cwd=lab)
        wait_until(lambda: not any(map(open_handovers, roots)), 3600, every=0.25)
        seconds = time.perf_counter() - began
        assert all(load_work(root, task).pruned for root in roots for task in TASKS)
        return seconds, [delay(root, task) for root in roots for task in TASKS]


def by_script():
    with new_world() as world:
        roots, _ = lab_of(world)
        began = time.perf_counter()
        for root in roots:
            for task in TASKS:
                for launch in ("work-on", "handoff"):
                    world.run(launch, "--task", task, cwd=root)
                    wait_until(lambda root=root: any(case.open for case in load_cases(root, []).items))
                    world.run("process-reports", cwd=root)
                world.run("merge", "--task", task, cwd=root)
                world.run("ship", "--task", task, cwd=root)
            world.run("prune", "--yes", cwd=root)
        return time.perf_counter() - began


def stamp_reports(world, tasks):
    """Have each worker note, beside its project, when it reported. The first note stands if it is ended at once."""
    for task in tasks:
        note = 'touch "${OVERSEER_RUN%/.ace-local/*}.$task"'
        script(world, f"worker-{task}-1", f'save "$task.txt"; {note}; report; {note}')


def delay(root, task):
    """From the filing of the worker's report to the start of the reviewer's run. `verify` lies between them."""
    return runs.latest(root, f"reviewer-{task}-1").started_at - root.with_name(f"{root.name}.{task}").stat().st_mtime


def one_at_a_time(count=20):
    """Returns the delays, the times of `status` taken between the tasks, and the overseer's wakes."""
    with new_world() as world:
        root = project(world, sections={"start": {"scope": "project"}})
        tasks = [f"t{number}" for number in range(count)]
        for task in tasks:
            write_task(root, task)
        stamp_reports(world, tasks)
        script(world, "overseer.next", 'overseer ack --wake "$id"')
        world.run("start", cwd=root)
        wait_until(lambda: len(heard(world, "overseer")) == 2)
        bare, statuses = world.repo("bare"), []
        for number, task in enumerate(tasks, start=3):
            world.run("run", task, cwd=root, env=as_seat(root, "overseer"))
            await_end(root, task)
            wait_until(lambda number=number: len(heard(world, "overseer")) >= number)
            wait_until(lambda: not world.json("observe", "--pending", cwd=root)["rows"])
            statuses.append(timed(lambda: world.run("status", cwd=bare)))
        return [delay(root, task) for task in tasks], statuses, len(heard(world, "overseer")) - 2


def main():
    (ours, crowded), theirs = by_autopilot(), by_script()
    print(
        f"  {PROJECTS * len(TASKS)} tasks in {PROJECTS} projects: {ours:.1f} s; the verbs by a script: {theirs:.1f} s"
    )
    print(f"    ratio {ours / theirs:.2f} (aim: 1 or less)")
    delays, statuses, wakes = one_at_a_time()
    print(f"  wakes of the overseer for each clean task: {wakes / len(delays):.2f} (aim: 1 or less)")
    slow, status = quantiles(delays, n=20, method="inclusive")[-1], median(statuses)
    print(f"  report to next launch, 95th percentile: {slow * 1000:.0f} ms; a bare status: {status * 1000:.0f} ms")
    print(f"    ratio {slow / status:.2f} (aim: 5 or less)")
    queued = quantiles(crowded, n=20, method="inclusive")[-1]
    print(f"  the same while all {len(crowded)} tasks compete for this machine's cores: {queued * 1000:.0f} ms")
    print(f"    ratio {queued / status:.2f} (aim: 3 or less)")
