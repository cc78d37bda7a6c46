import os

import pytest

from tests.support.gitea import running_gitea
from tests.support.github import running_github
from tests.support.gitlab import running_gitlab
from tests.support.real import real_agent
from tests.support.stages import STAGES, staged
from tests.support.world import REPOSITORY

CI = bool(os.environ.get("CI"))


@pytest.fixture(scope="session")
def tools():
    """The folder of pinned programs: `conda/bin/{node,gitea,ntfy}` and `node_modules`."""
    folder = REPOSITORY / ".tools"
    if not (folder / "installed").exists():
        (pytest.fail if CI else pytest.skip)("the real programs are not installed: run `make test-real`")
    return folder.resolve()


@pytest.fixture
def installed(monkeypatch):
    """Run `overseer` from the wheel. `make wheel` installs it, since that needs a package index."""
    program = (REPOSITORY / ".wheel/bin/overseer").resolve()
    if not program.exists():
        (pytest.fail if CI else pytest.skip)("the wheel is not installed: run `make wheel`")
    monkeypatch.setattr("tests.support.world.OVERSEER", str(program))
    return program


@pytest.fixture
def pi(world, tools):
    """Real Pi on the world's PATH. The value is its scripted model."""
    with real_agent("pi", world, tools) as model:
        yield model


@pytest.fixture(scope="session")
def shared_gitea(tools):
    with running_gitea(tools) as gitea:
        yield gitea


@pytest.fixture
def gitea(shared_gitea):
    """A running Gitea, which the test may stop. Make repositories with `gitea.repo(world)`."""
    shared_gitea.start()
    return shared_gitea


@pytest.fixture
def github(tools):
    with running_github(tools) as github:
        yield github


@pytest.fixture
def gitlab():
    with running_gitlab() as gitlab:
        yield gitlab


@pytest.fixture(params=STAGES)
def stage(request, world):
    with staged(world, request.param, request.getfixturevalue(request.param)) as stage:
        yield stage
