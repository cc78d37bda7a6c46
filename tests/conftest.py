import os
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

from tests.support.world import new_world

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def world():
    """Code called in the test's own process sees the same environment as the commands that it runs."""
    with new_world() as world, mock.patch.dict(os.environ, world.env, clear=True):
        yield world
