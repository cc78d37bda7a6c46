"""What bubblewrap is given."""

from lab.sandbox import bubblewrap
from lab.sandbox.bubblewrap import Mount


def test_a_program_that_is_a_link_inside_another_mount_runs(world):
    link = world.folder / "venv/bin/python"
    link.parent.mkdir(parents=True)
    link.symlink_to("/bin/sh")
    mounts = [Mount("scratch", world.folder), Mount("read", link), Mount("read", link.parents[1])]
    assert world.call(*bubblewrap.command(mounts, ()), "--", link, "-c", "echo ran") == "ran"
