import pytest

from lab.system import git
from tests.support.agents import scripted
from tests.support.world import write


def test_a_git_that_times_out_leaves_no_process(world):
    root = world.repo("api")
    write(root / ".git/hooks/pre-commit", "#!/bin/sh\n(sleep 600 &)\nsleep 600\n").chmod(0o755)
    with pytest.raises(git.GitTimeout):
        git.run(root, "commit", "-a", "--allow-empty", "-m", "Never", timeout=1)
    assert world.processes() == []
    assert not (root / ".git/index.lock").exists()


def test_doctor_refuses_a_git_that_cannot_merge(world):
    lab = world.lab("api", settings=scripted())
    real = (world.bin / "git").resolve()
    (world.bin / "git").unlink()
    script = f'#!/bin/sh\ncase "$*" in *--version) echo git version 2.34.1;; *) exec {real} "$@";; esac\n'
    write(world.bin / "git", script).chmod(0o755)
    (finding,) = [each for each in world.json("doctor", cwd=lab, code=1)["findings"] if each["status"] == "error"]
    assert finding["message"] == "git 2.34.1 is too old to merge: Overseer needs 2.38 or later."
