import time
from dataclasses import replace

from lab.work import Assignment, Work, load_work, save_work
from lab.work.notes import change_notes
from lab.work.shipment import Merge, Shipment
from tests.support.usage import append, call, past_run


def delegated(root, task, *attempts, merged=False):
    """A task's record, from (role, attempt, profile, state, usd) for each of its assignments."""
    assignments = []
    for role, attempt, profile, state, usd in attempts:
        seat = f"{role}-{task}-{attempt}"
        assignments.append(Assignment(seat, role, attempt, "r", state, reserved_at=time.time(), profile=profile))
        append(past_run(root, seat, profile), call(model=f"{profile}-model", input=10, usd=usd))
    work = Work(task, task, False, root / task, "b", "main", "c", ("worker", "reviewer"), tuple(assignments))
    save_work(root, replace(work, shipment=Shipment(merge=Merge("h", (), at=1))) if merged else work)


def costs(world, root, *args, **options):
    return {group["key"]: group["usd"] for group in world.json("cost", *args, cwd=root, **options)["groups"]}


def test_a_lab_is_summed_by_each_key(world):
    lab, api, web = world.lab("api", "web"), world.folder / "api", world.folder / "web"
    delegated(api, "a", ("worker", 1, "fast", "succeeded", 1), ("reviewer", 1, "strong", "succeeded", 2))
    delegated(web, "a", ("worker", 1, "fast", "reserved", 4))
    append(past_run(lab), call(usd=8, at=86400 * 10.9))

    assert costs(world, lab) == {"(no task)": 8, "web/a": 4, "api/a": 3}
    assert costs(world, api) == {"a": 3}
    assert costs(world, lab, "--by", "PROJECT") == {"lab": 8, "web": 4, "api": 3}
    change_notes(api, "a", plan="k3x9p")
    assert costs(world, lab, "--by", "plan") == {"(no plan)": 12, "k3x9p": 3}
    assert costs(world, lab, "--by", "role") == {"overseer": 8, "worker": 5, "reviewer": 2}
    assert costs(world, lab, "--by", "model", "--since", "1d") == {"fast-model": 5, "strong-model": 2}
    assert costs(world, lab, "--by", "day", env={"TZ": "JST-9"})["1970-01-12"] == 8
    assert "$15.00" in (table := world.run("cost", cwd=lab).stdout) and "list prices" in table
    world.run("cost", "--since", "lately", cwd=lab, code=2)

    (web / ".ace-local/overseer/usage/usage.db").write_text("damaged" * 100)
    report = world.json("cost", cwd=lab, code=1)
    assert (report["total"]["usd"], report["unread"]) == (11, ["web"])


def test_a_price_in_the_settings_covers_earlier_calls_and_a_bad_line_is_reported(world):
    root = world.repo("api")
    assert "No model calls" in world.run("cost", cwd=root).stdout and not (root / ".ace-local").exists()
    append(past_run(root), call(model="local/Own[red]", input=10**6, output=10**6, cache_read=10**6), call(input=-1))
    done = world.run("cost", cwd=root)
    assert "1 unpriced call" in done.stdout and "$0" not in done.stdout and "local/Own[red]" in done.stdout
    assert "skipped 1 malformed usage line" in done.stderr and "input: should be greater" in done.stderr

    world.settings(root, {"prices": {"own[red]": {"input": 1, "output": 4, "cache_read": 0.5}}})
    report = world.json("cost", cwd=root)
    assert (report["total"]["usd"], report["total"]["unpriced"], report["skipped"]) == (5.5, 0, 1)


def test_it_shows_whether_the_cheap_profile_is_enough(world):
    root, review = world.repo("api"), ("reviewer", 1, "strong", "succeeded", 1)
    delegated(root, "a", ("worker", 1, "fast", "succeeded", 1), review, merged=True)
    again = ("worker", 1, "fast", "failed", 1), ("worker", 2, "strong", "succeeded", 6)
    delegated(root, "b", *again, review, merged=True)
    delegated(root, "c", ("worker", 1, "fast", "reserved", 50))

    outcomes = world.json("cost", "--by", "profile", cwd=root)["outcomes"]
    assert [list(each.values()) for each in outcomes] == [
        ["reviewer", "strong", 2, 2, 1, 2, 5],
        ["worker", "fast", 2, 1, 0.5, 2, 5],
    ]
    assert "1 of 2 (50%)" in world.run("cost", "--by", "role", cwd=root).stdout


def test_an_attempt_that_was_repeated_through_no_fault_of_its_own_is_not_held_against_the_profile(world):
    root, again = world.repo("api"), (("worker", 1, "fast", "failed", 1), ("worker", 2, "fast", "succeeded", 1))
    delegated(root, "a", *again, merged=True)
    save_work(root, load_work(root, "a").with_assignment("worker-a-1", excused=True))
    [outcome] = world.json("cost", "--by", "role", cwd=root)["outcomes"]
    assert (outcome["passed_first_time"], outcome["usd_per_merged_task"]) == (1, 2)
