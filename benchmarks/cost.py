"""What an overseer reads for one clean task, and `cost` over many calls beside `status`."""

import time

from benchmarks._timing import compare, timed
from lab import runs
from lab.work import Assignment, Work, save_work
from tests.support import autopilot
from tests.support.agents import await_agent
from tests.support.trackers import write_task
from tests.support.usage import append, call, past_run
from tests.support.world import OVERSEER, new_world, wait_until

READ = '>>"$TEST_WORLD/read" 2>&1'
FIRST_TURN = f"overseer observe --brief {READ}"
ROLES = ("worker", "reviewer")


def main():
    for open_tasks in (0, 13, 173):
        reading(open_tasks)
    summing()


def reading(open_tasks):
    """A scripted overseer runs just the commands that its guide names."""
    with new_world() as world:
        root = autopilot.project(world, approval="captain")
        for number in range(173):
            status = "pending" if number < open_tasks else "done"
            write_task(root, f"t{number}", f"# Check field {number} of the form as it is left", status=status)
        world.git(root, "add", ".")
        world.git(root, "commit", "-qm", "Plan")
        autopilot.script(world, "overseer", FIRST_TURN)
        autopilot.script(world, "overseer.next", f'overseer ack --wake "$id" {READ}')
        world.run("start", "--scope", "project", cwd=root)
        await_agent(root, "idle")

        def as_overseer(*args):
            return world.run(*args, cwd=root, env={"OVERSEER_RUN": str(runs.latest(root).folder)}).stdout

        printed = as_overseer("task", "create", "Answer 429", "--text", "Past the limit, answer 429.", "--file", "a.py")
        task = next(each["id"] for each in world.json("task", "list", cwd=root)["tasks"] if "429" in each["title"])
        printed += as_overseer("run", task)
        autopilot.answer(root, task)
        assert autopilot.await_end(root, task) == ["done"]
        wait_until(lambda: "has ended" in autopilot.heard(world, "overseer")[-1])
        await_agent(root, "idle")
        first, *wakes = autopilot.heard(world, "overseer")
        parts = {
            "guide": as_overseer("guide", "--mine"),
            "first prompt": first,
            "wakes": "".join(wakes),
            "output": printed + (world.folder / "read").read_text(),
        }
        sizes = {name: len(text.encode()) for name, text in parts.items()}
        listed = ", ".join(f"{name} {size:,}" for name, size in sizes.items())
        print(f"  one clean task, with {open_tasks} of 173 others open: {listed}; {len(wakes)} wakes")
        print(f"    {sum(sizes.values()):,} bytes (aim: 6,000 or less)")


def summing():
    with new_world() as world:
        root, now = autopilot.project(world), time.time()
        for number in range(100):
            task, seats = f"t{number}", [Assignment(f"{role}-t{number}-1", role, 1, "r", "succeeded") for role in ROLES]
            write_task(root, task, status="done")
            save_work(root, Work(task, task, False, root / task, "b", "main", "c", ROLES, tuple(seats), pruned=True))
            for seat in seats:
                began = now - (100 - number) * 7200
                counts = {"model": "claude-sonnet-4-5", "input": 900, "output": 300, "cache_read": 40_000}
                append(past_run(root, seat.id), *(call(at=began + 5 * each, **counts) for each in range(500)))

        def seconds(*args):
            return timed(lambda: world.call(OVERSEER, *args, cwd=root))

        print(f"  pricing and copying 100,000 calls that the eyes never saw, once: {seconds('cost') * 1000:.0f} ms")
        assert world.json("cost", cwd=root)["total"]["calls"] == 100_000
        compare("cost over 100,000 calls", lambda: seconds("cost"), "status", lambda: seconds("status"), 2)
