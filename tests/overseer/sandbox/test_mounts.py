"""What bubblewrap is given."""

from lab.sandbox import bubblewrap
from lab.sandbox.bubblewrap import Mount
from tests.support.sandbox import Coworker
from tests.support.world import write


def test_a_program_that_is_a_link_inside_another_mount_runs(world):
    link = world.folder / "venv/bin/python"
    link.parent.mkdir(parents=True)
    link.symlink_to("/bin/sh")
    mounts = [Mount("scratch", world.folder), Mount("read", link), Mount("read", link.parents[1])]
    assert world.call(*bubblewrap.command(mounts, ()), "--", link, "-c", "echo ran") == "ran"


def test_a_cache_that_is_there_already_can_be_written_and_overseers_own_is_hidden(world, root):
    for name in ("uv", "overseer"):
        write(world.home / ".cache" / name / "old", "")
    Coworker(world, root).run("touch ~/.cache/uv/new; test ! -e ~/.cache/overseer/old")
    assert (world.home / ".cache/uv/new").exists()


def test_a_token_that_is_saved_in_a_known_cache_later_stays_hidden(world, root):
    write(world.home / ".cache/huggingface/hub/model", "")
    worker = Coworker(world, root)
    worker.run("test -e ~/.cache/huggingface/hub/model")
    write(world.home / ".cache/huggingface/token", "made up")
    assert worker.run("ls ~/.cache/huggingface") == "hub"
