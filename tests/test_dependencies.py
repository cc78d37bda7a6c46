"""Users install with no constraints, so the bounds in pyproject.toml are all that keeps a breaking release out."""

import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.support.world import REPOSITORY

PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
PINS = dict(line.split("==") for line in (REPOSITORY / "constraints.txt").read_text().split())
BREAK_IN_MINOR_VERSIONS = {"agent-client-protocol", "click", "jinja2", "prompt-toolkit"}


@pytest.mark.parametrize("line", [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["notify"]])
def test_a_library_is_allowed_as_tested_and_not_at_its_next_breaking_release(line):
    needed = Requirement(line)
    (tested,) = (Version(pin) for name, pin in PINS.items() if canonicalize_name(name) == needed.name)
    by_minor = tested.major == 0 or needed.name in BREAK_IN_MINOR_VERSIONS
    breaking = f"{tested.major}.{tested.minor + 1}" if by_minor else f"{tested.major + 1}"
    assert tested in needed.specifier and breaking not in needed.specifier
