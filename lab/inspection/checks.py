"""`check_changed`: a change to what decides whether `verify` passes."""

import json
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from lab.formats.patterns import matching
from lab.inspection.commands import Part, Reach
from lab.repository.diffs import Changed
from lab.settings.sections import Config
from lab.system import git
from lab.system.files import MIB
from lab.work.flags import Flag

_RUNNER_FILES = (
    *("pytest.ini", ".pytest.ini", "pytest.toml", "sitecustomize.py", "*.pth", ".rspec", "phpunit.xml*", ".npmrc"),
    *("jest.config.*", "vitest.config.*", "vitest.workspace.*", ".mocharc*", "karma.conf.*", "playwright.config.*"),
    *("ava.config.*", "**/.config/nextest.toml", "**/.cargo/config.toml"),
)
_OF_A_PROGRAM = {
    "tox": ("tox.ini", "tox.toml"),
    "nox": ("noxfile.py",),
    "rake": ("Rakefile",),
    "task": ("Taskfile.y*ml",),
    "ruff": ("ruff.toml", ".ruff.toml"),
    "mypy": ("mypy.ini", ".mypy.ini"),
    "flake8": (".flake8",),
    "eslint": ("eslint.config.*", ".eslintrc*", ".eslintignore"),
    "golangci-lint": (".golangci.*",),
    "rubocop": (".rubocop*.yml",),
}
_STEERS_PYTEST = re.compile(
    r"collect_ignore|exitstatus|\b_?exit\(|def pytest_(ignore_collect|collection|pycollect|pyfunc_call|cmdline_main"
    r"|runtest_(makereport|protocol|call)|runtestloop)"
)
_PACKAGE_KEYS = ("jest", "mocha", "ava", "vitest", "tap", "c8", "nyc")


def reach_of(root: Path, commit: str, commands: Iterable[Sequence[str]]) -> Reach:
    """Find what the commands run, in the files of `commit`."""
    reach = Reach(cache(lambda path: _text(root, f"{commit}:{path}")), str(root))
    for argv in commands:
        reach.follow(argv)
    return reach


def differs(root: Path, change: Changed, parts: Iterable[Part]) -> bool:
    parts = list(parts)
    if str in parts or not parts:
        return bool(parts)
    before, after = (_text(root, entry.blob) if entry else "" for entry in change)
    return any(part(before) != part(after) for part in parts)


def changed(root: Path, config: Config, start: str, changes: Mapping[str, Changed]) -> Iterator[Flag]:
    if not (config.work.verify and changes):
        return
    reach = reach_of(root, start, (*config.work.setup, *config.work.verify))
    whole = (*_RUNNER_FILES, *(name for program in sorted(reach.programs) for name in _OF_A_PROGRAM.get(program, ())))
    programs = sorted({"pytest", *reach.programs} - {"uv", "poetry", "pip"})
    in_part: dict[str, Callable[[str], object]] = {
        "pyproject.toml": partial(_tool_tables, programs),
        "setup.cfg": partial(_ini_sections, programs),
        "tox.ini": partial(_ini_sections, programs),
        "package.json": _runner_keys,
        "conftest.py": _pytest_steering,
    }
    for path, change in changes.items():
        name = path.rpartition("/")[2]
        if differs(root, change, reach.files.get(path, ())):
            yield Flag("check_changed", path, f"it changes what `setup` or `verify` runs, in {path}")
        elif matching(path, whole) or (name in in_part and differs(root, change, [in_part[name]])):
            yield Flag("check_changed", path, f"it changes the settings of a check, in {path}")


def _text(root: Path, name: str) -> str:
    size = git.run(root, "cat-file", "-s", name)
    if size.returncode or int(size.stdout) > MIB:
        return "" if size.returncode else name
    return git.run(root, "cat-file", "blob", name).stdout.removeprefix("\ufeff")


def _tool_tables(programs: Sequence[str], text: str) -> object:
    with suppress(ValueError, AttributeError, RecursionError):
        return [tomllib.loads(text).get("tool", {}).get(name) for name in programs]
    return text


def _ini_sections(programs: Sequence[str], text: str) -> list[str]:
    sections = re.split(r"(?m)^(?=\[)", text)
    return [
        each.strip() for each in sections if each.removeprefix("[").removeprefix("tool:").startswith(tuple(programs))
    ]


def _runner_keys(text: str) -> object:
    with suppress(ValueError, AttributeError, RecursionError):
        return list(map(json.loads(text or "{}").get, _PACKAGE_KEYS))
    return text


def _pytest_steering(text: str) -> list[str]:
    """The statements and functions of a `conftest.py` that can leave tests out, or change how they end."""
    return [each.strip() for each in re.split(r"(?m)^(?=[\w@])", text) if _STEERS_PYTEST.search(each)]
