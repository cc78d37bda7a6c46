"""The commands of a Python project, with uv, Poetry or pip."""

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path

from overseer.setup.toolchains.groups import declared_groups, installed_anyway, needed_groups, package_name
from overseer.setup.toolchains.project import Command, Commands, Project, table

_VENV_PYTHON = ".venv/bin/python"
_TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests?)\.py$")
_PYTEST = re.compile(r"\bpytest")
_REQUIREMENTS = re.compile(
    r"(requirements([-_/.](base|dev|tests?|testing))?|(dev|tests?|testing)[-_]requirements|tests?/requirements)\.txt"
)


def commands(project: Project) -> Commands | None:
    pyproject = table(project.parsed("pyproject.toml", tomllib.loads))
    tools = table(pyproject, "tool")
    is_poetry = project.has("poetry.lock") or ("poetry" in tools and not project.has("uv.lock"))
    is_uv = not is_poetry and (project.has("uv.lock") or "uv" in tools)
    is_package = bool(table(pyproject, "project") or table(pyproject, "build-system")) or project.has("setup.py")
    requirements = [name for name in project.files if _REQUIREMENTS.fullmatch(name)]
    if not (is_poetry or is_uv or is_package or requirements):
        return None

    tests = [name for name in project.files if _TEST_FILE.search(name)]
    listed = {package_name(line) for name in requirements for line in project.text(name).splitlines()}
    installed = installed_anyway(pyproject, is_uv) | (set() if is_poetry or is_uv else listed)
    declared = declared_groups(project, pyproject, is_poetry or is_uv)
    groups = needed_groups(project, pyproject, tests, declared, installed)
    installed = installed.union(*(group.packages for group in groups))
    has_pytest = any(name.startswith("pytest") for name in installed)
    configured = "pytest" in tools or project.has("pytest.ini", "conftest.py") or "pytest" in listed
    configured = configured or any(_PYTEST.search(project.text(name)) for name in ("setup.cfg", "tox.ini"))
    test = _test_arguments(project, tests, has_pytest or configured)
    add_pytest = "pytest" in test and not has_pytest
    extras = [group.name for group in groups if group.is_extra]
    others = [group for group in groups if not group.is_extra]

    if is_poetry:
        options = [*_each("--extras", extras), *_each("--with", [group.name for group in others])]
        setup: list[Command] = [("poetry", "install", *options)]
        setup += [("poetry", "run", "python", "-m", "pip", "install", "pytest")] * add_pytest
        return Commands(("Poetry",), tuple(setup), (("poetry", "run", "python", *test),) * bool(test))
    if is_uv:
        options = [*_each("--extra", extras), *_each("--group", [group.name for group in others])]
        sync = ("uv", "sync", *["--locked"] * ("uv.lock" in project.tracked), *options)
        run = ("uv", "run", *["--with", "pytest"] * add_pytest, "python", *test)
        return Commands(("uv",), (sync,), (run,) * bool(test))
    wanted = _each("-r", requirements)
    wanted += ["-e", f".[{','.join(extras)}]" if extras else "."] * is_package
    wanted += dict.fromkeys(line for group in others for line in group.requirements)  # Only new pips read groups.
    wanted += ["pytest"] * add_pytest
    # Through `python -m`, since the scripts in a .venv stop working when its folder is moved.
    setup = [("python3", "-m", "venv", ".venv"), (_VENV_PYTHON, "-m", "pip", "install", "-q", *wanted)]
    return Commands(("pip",), tuple(setup), ((_VENV_PYTHON, *test),) * bool(test))


def _each(option: str, values: Sequence[str]) -> list[str]:
    return [word for value in values for word in (option, value)]


def _test_arguments(project: Project, tests: Sequence[str], uses_pytest: bool) -> Command:
    """The arguments for `python` that run the tests; none if there are no tests."""
    if not (tests or uses_pytest):
        return ()
    if tests and project.has("manage.py") and not uses_pytest:
        return ("manage.py", "test")
    folders = {name.rpartition("/")[0] or "." for name in tests}
    plain = all(Path(name).name.startswith("test") and _needs_only_unittest(project.text(name)) for name in tests)
    if not uses_pytest and plain and len(folders) == 1:
        return ("-m", "unittest", "discover", "-s", *folders)
    return ("-m", "pytest", "-q")


def _needs_only_unittest(source: str) -> bool:
    """Whether unittest finds every test in a file. It passes over plain functions without a word."""
    return "import unittest" in source and not re.search(r"\bpytest|^(async )?def test", source, re.MULTILINE)
