"""Guessing a project's setup and test commands from its files. Nothing is run."""

import json
import re
import tomllib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab import git
from lab.errors import OverseerError
from lab.files import MIB, read_text

Command = tuple[str, ...]

_VENV_PYTHON = ".venv/bin/python"
_PYTHON_TEST = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests?)\.py$")
_PYTEST = re.compile(r"\bpytest")
_REQUIREMENTS = re.compile(r"(requirements([-_/](base|dev|tests?))?|(dev|tests?)[-_]requirements)\.txt")
_MAKE_TARGET = r"^(?:[^\s:#=][^:#=\n]*[ \t])?{}(?:[ \t][^:#=\n]*)?:(?!:?=)"
# Each package manager's lock files, and its commands to install with one of them and with none.
_NODE = {
    "pnpm": (("pnpm-lock.yaml",), "pnpm install --frozen-lockfile", "pnpm install --no-lockfile"),
    "yarn": (("yarn.lock",), "yarn install --frozen-lockfile", "yarn install"),
    "bun": (("bun.lock", "bun.lockb"), "bun install --frozen-lockfile", "bun install --no-save"),
    "npm": (("package-lock.json", "npm-shrinkwrap.json"), "npm ci", "npm install --no-package-lock"),
}


@dataclass(frozen=True)
class Commands:
    tools: tuple[str, ...] = ()
    setup: tuple[Command, ...] = ()
    verify: tuple[Command, ...] = ()


@dataclass(frozen=True)
class _Project:
    root: Path
    tracked: Collection[str]
    """Only these reach a worktree, so a lock file that is not among them can't be relied on."""
    files: Collection[str]

    def text(self, name: str) -> str:
        try:
            return read_text(self.root / name, MIB)
        except (OverseerError, OSError):
            return ""

    def has(self, *names: str) -> bool:
        return any((self.root / name).is_file() for name in names)

    def parsed(self, name: str, parse: Callable[[str], object]) -> object:
        try:
            return parse(self.text(name))
        except (ValueError, RecursionError):
            return {}


def detect(root: Path) -> Commands:
    """The commands of every language at the project's top. A Makefile's tests are taken if those have none."""
    tracked = set(git.git(root, "ls-files", "-z").split("\0"))
    new = git.git(root, "ls-files", "-z", "--others", "--exclude-standard", "--exclude=.*/", "--exclude=venv/")
    project = _Project(root, tracked, sorted(tracked.union(new.split("\0"))))
    found = [each for each in (_python(project), _node(project), _cargo(project), _go(project)) if each]
    if not any(each.verify for each in found):
        found += filter(None, [_make(project)])
    return Commands(
        tuple(tool for each in found for tool in each.tools),
        tuple(command for each in found for command in each.setup),
        tuple(command for each in found for command in each.verify),
    )


def _commands(tool: str, setup: str, verify: str) -> Commands:
    return Commands((tool,), (tuple(setup.split()),) * bool(setup), (tuple(verify.split()),) * bool(verify))


def _table(data: Any, *keys: str) -> Mapping[str, Any]:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def _python(project: _Project) -> Commands | None:
    pyproject = project.parsed("pyproject.toml", tomllib.loads)
    requirements = [name for name in project.files if _REQUIREMENTS.fullmatch(name)]
    is_package = bool(_table(pyproject, "project") or _table(pyproject, "build-system")) or project.has("setup.py")
    tools = _table(pyproject, "tool")
    extra = _with_pytest(_table(pyproject, "project", "optional-dependencies"))
    group = _with_pytest(_table(pyproject, "dependency-groups"))
    dependencies = [_table(pyproject, "project").get("dependencies"), tools.get("uv"), tools.get("poetry")]
    declared = bool(extra or group or _PYTEST.search(str(dependencies)))
    required = any(_PYTEST.search(project.text(name)) for name in requirements)
    configured = "pytest" in tools or project.has("pytest.ini", "conftest.py")
    configured = configured or any(_PYTEST.search(project.text(name)) for name in ("setup.cfg", "tox.ini"))
    test = _python_test(project, declared or required or configured)
    add_pytest = "pytest" in test and not declared

    if project.has("poetry.lock") or ("poetry" in tools and not project.has("uv.lock")):
        group = group or _with_pytest(_table(tools, "poetry", "group"))
        options = ("--extras", extra) if extra else ("--with", group) if group else ()
        setup: list[Command] = [("poetry", "install", *options)]
        setup += [("poetry", "run", "python", "-m", "pip", "install", "pytest")] * add_pytest
        return Commands(("Poetry",), tuple(setup), (("poetry", "run", "python", *test),) * bool(test))
    if project.has("uv.lock") or "uv" in tools:
        options = ("--group", group) if group else ("--extra", extra) if extra else ()
        options = () if group == "dev" else options
        sync = ("uv", "sync", *["--locked"] * ("uv.lock" in project.tracked), *options)
        run = ("uv", "run", *["--with", "pytest"] * add_pytest, "python", *test)
        return Commands(("uv",), (sync,), (run,) * bool(test))
    if not (is_package or requirements):
        return None
    wanted = [word for name in requirements for word in ("-r", name)]
    wanted += ["-e", f".[{extra}]" if extra else "."] * is_package
    if group and not extra:  # Only the newest pip reads groups.
        wanted += [each for each in _table(pyproject, "dependency-groups")[group] if isinstance(each, str)]
    wanted += ["pytest"] * (add_pytest and not required)
    # Through `python -m`, since the scripts in a .venv stop working when its folder is moved.
    setup = [("python3", "-m", "venv", ".venv"), (_VENV_PYTHON, "-m", "pip", "install", "-q", *wanted)]
    return Commands(("pip",), tuple(setup), ((_VENV_PYTHON, *test),) * bool(test))


def _with_pytest(groups: Mapping[str, Any]) -> str | None:
    """The name of a group of dependencies that has pytest."""
    names = sorted(groups, key=lambda name: name not in ("dev", "test", "tests"))
    return next((name for name in names if _PYTEST.search(str(groups[name]))), None)


def _python_test(project: _Project, uses_pytest: bool) -> Command:
    """The arguments for `python` that run the tests; none if there are no tests."""
    tests = [name for name in project.files if _PYTHON_TEST.search(name)]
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


def _node(project: _Project) -> Commands | None:
    if not project.has("package.json"):
        return None
    package = project.parsed("package.json", json.loads)
    named = str(_table(package).get("packageManager")).partition("@")[0]
    tool = named if named in _NODE else next((tool for tool in _NODE if project.has(*_NODE[tool][0])), "npm")
    locks, locked, unlocked = _NODE[tool]
    test = str(_table(package, "scripts").get("test") or "")
    has_tests = test and "no test specified" not in test
    setup = locked if any(lock in project.tracked for lock in locks) else unlocked
    return _commands(tool, setup, ("bun run test" if tool == "bun" else f"{tool} test") if has_tests else "")


def _cargo(project: _Project) -> Commands | None:
    if not project.has("Cargo.toml"):
        return None
    is_workspace = "workspace" in _table(project.parsed("Cargo.toml", tomllib.loads))
    return _commands("Cargo", "cargo fetch", "cargo test --workspace" if is_workspace else "cargo test")


def _go(project: _Project) -> Commands | None:
    return _commands("Go", "go mod download", "go test ./...") if project.has("go.mod") else None


def _make(project: _Project) -> Commands | None:
    text = next(filter(None, map(project.text, ("GNUmakefile", "makefile", "Makefile"))), "")

    def first(*targets: str) -> str:
        defined = (name for name in targets if re.search(_MAKE_TARGET.format(name), text, re.MULTILINE))
        return next((f"make {name}" for name in defined), "")

    # Not `install`, which usually writes outside the project.
    return _commands("make", first("setup", "deps"), first("test", "check")) if first("test", "check") else None
