"""The store: its transactions, its events, its backup, and restoring it."""

import shutil
from dataclasses import replace

import pytest

from lab import repair, state
from lab.errors import OverseerError
from lab.lifecycle.assignments import last_step
from lab.roots import state_dir
from lab.state.backup import backup_file
from lab.state.schema import store_file
from lab.work import load_work, save_work
from lab.work.handovers import Handover, load_handover, save_handover
from lab.work.shipment import Merge, Shipment, StepRun
from tests.support.store import make_store_newer
from tests.support.views import work

WORK = work("worker:reserved")
DAMAGE = {
    "empty": lambda data: b"",
    "zeros": lambda data: bytes(len(data)),
    "cut short": lambda data: data[:5000],
    "one value": lambda data: data.replace(b'"assignments": [', b'"assignments": \0'),
}


@pytest.fixture
def root(world):
    return world.repo("api")


def test_a_reader_makes_no_store(root):
    assert load_work(root, "t1") is None and not (root / ".ace-local").exists()


def test_a_transition_and_its_events_are_saved_whole_or_not_at_all(root):
    def hand_over():
        save_handover(root, Handover("t1", False, "routine", 1, 1))
        save_work(root, WORK.with_assignment("worker-t1-1", reserved_at=2))

    with pytest.raises(KeyError), state.transaction(root):
        hand_over()
        raise KeyError
    assert (load_handover(root, "t1"), load_work(root, "t1"), state.events(root, "t1")) == (None, None, [])

    hand_over(), hand_over()
    assert [event.text for event in state.events(root, "t1")] == [
        "handed to the autopilot by its routine",
        "worker-t1-1 began",
    ]


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_store_is_restored_from_its_backup_and_named(root, damage):
    save_work(root, replace(WORK, title="An earlier title"))
    save_work(root, WORK)
    store_file(root).write_bytes(damage(store_file(root).read_bytes()))
    assert repair.damaged_records(root) == [store_file(root)]

    assert load_work(root, "t1") == WORK
    (kept,) = repair.set_aside_records(root)
    assert "backup has taken its place" in repair.consequence(kept) and not repair.damaged_records(root)


def test_a_record_that_has_lost_its_shape_is_restored_too(root):
    save_work(root, WORK)
    store_file(root).write_bytes(store_file(root).read_bytes().replace(b'"worktree"', b'"worktrde"'))
    assert load_work(root, "t1") == WORK and repair.set_aside_records(root)


def test_a_damaged_backup_is_made_anew_at_the_next_write(root):
    save_work(root, WORK)
    backup_file(root).write_bytes(b"Not a database, although it is long enough for one." * 9)
    save_handover(root, Handover("t1", False, "captain", 1, 1))
    store_file(root).unlink()
    assert load_work(root, "t1") == WORK and load_handover(root, "t1")


def test_when_both_are_damaged_both_are_kept_and_work_can_begin_again(root):
    save_work(root, WORK)
    for path in (store_file(root), backup_file(root)):
        path.write_bytes(b"")
    assert load_work(root, "t1") is None
    assert ["no longer knows" in repair.consequence(each) for each in repair.set_aside_records(root)] == [True, True]
    assert save_work(root, WORK) == load_work(root, "t1")


def test_a_ship_step_in_flight_is_unknown_after_a_restore(root):
    shipment = Shipment(merge=Merge("a", (), commit="a", at=1), runs=(StepRun("release", ("true",), "a", 2),))
    save_work(root, replace(WORK, shipment=shipment))
    assert last_step(root, load_work(root, "t1")).state == "never_started"
    shutil.rmtree(root / ".ace-local")
    assert last_step(root, load_work(root, "t1")).state == "unknown"


def test_a_copy_of_a_project_does_not_restore_the_originals_store(world, root):
    save_work(root, WORK)
    copy = shutil.copytree(root, world.folder / "copy")
    shutil.rmtree(state_dir(copy))
    assert load_work(copy, "t1") is None
    save_work(copy, replace(WORK, task="t2"))
    assert (load_work(copy, "t1"), load_work(root, "t2")) == (None, None)


def test_a_newer_store_is_refused_untouched(root):
    save_work(root, WORK)
    make_store_newer(root)
    before = store_file(root).read_bytes()
    for use in (lambda: load_work(root, "t1"), lambda: save_work(root, WORK)):
        with pytest.raises(OverseerError, match="newer version"):
            use()
    assert list(repair.repair(root)) == [] and store_file(root).read_bytes() == before
