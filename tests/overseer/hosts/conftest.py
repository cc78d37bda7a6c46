import pytest

from tests.support.hosts import command_host


@pytest.fixture
def box(world):
    """The world of the host `box`."""
    with command_host(world) as remote:
        yield remote
