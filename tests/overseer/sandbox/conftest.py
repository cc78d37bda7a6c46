import pytest

from tests.support import sandbox


@pytest.fixture(autouse=True)
def defaults(world):
    """The user has set nothing for the sandbox."""
    world.confine()


@pytest.fixture
def root(world):
    return world.repo("api", sandbox.settings())


@pytest.fixture
def worker(world, root):
    return sandbox.Coworker(world, root)
