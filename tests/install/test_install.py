"""The package as users get it, with no constraints. These tests need a package index."""

import os
import subprocess
import sys

import pytest

from tests.support.world import REPOSITORY, write

WITH_THE_INDEX = dict(os.environ)


def sh(*argv):
    subprocess.run(list(map(str, argv)), env=WITH_THE_INDEX, check=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo_beside_other_packages_of_our_names(world, source):
    venv = world.folder / "venv"
    sh(sys.executable, "-m", "venv", venv)
    package = f"git+{REPOSITORY.as_uri()}"
    if source == "wheel":
        sh(sys.executable, "-m", "build", "--wheel", "--outdir", world.folder / "dist", REPOSITORY)
        (package,) = (world.folder / "dist").iterdir()
    sh(venv / "bin/pip", "install", "-q", package)

    theirs = world.folder / "theirs"
    for name in ("lab", "observe", "handbook"):
        write(theirs / name / "__init__.py", "raise SystemExit('the wrong package')")
    shown = world.call(venv / "bin/overseer", "demo", cwd=theirs, env={"PYTHONPATH": str(theirs)})
    assert "Approved the merge of the plan" in shown and "files are gone" in shown
    assert list(venv.glob("lib/*/site-packages/lab/harnesses/pi.mjs"))
    assert not list(venv.glob("lib/*/site-packages/config"))
