import os
import signal
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

from tests.support.world import new_world

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")
# A shell's background job ignores SIGINT, and so would every command that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def world(request):
    """Code called in the test's own process sees the same environment as the commands that it runs."""
    with new_world() as world, mock.patch.dict(os.environ, world.env, clear=True):
        world.forks = not request.node.get_closest_marker("fresh_process") and request.path.parent.name != "real"
        yield world
