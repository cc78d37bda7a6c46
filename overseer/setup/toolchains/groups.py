"""A Python project's extras and dependency groups, and which of them its tests need."""

import ast
import configparser
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from overseer.setup.toolchains.imports import imported_packages
from overseer.setup.toolchains.project import Project, lookup, table

_FOR_TESTS = re.compile(r"(unit[-_]?)?test(s|ing)?([-_](deps|utils|core|base|common))?", re.IGNORECASE)
_FOR_OTHER_JOBS = re.compile(r"(^|[-_])(docs?|lint\w*|typ(es|ing)|mypy|bench\w*|release|examples?)($|[-_])")


@dataclass(frozen=True)
class Group:
    name: str
    is_extra: bool
    requirements: tuple[str, ...]
    packages: frozenset[str]
    """With those of the project's own extras that it names."""


def package_name(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip())[0]).lower()


def installed_anyway(pyproject: Mapping[str, Any], is_uv: bool) -> set[str]:
    """The packages that the project's tool installs when it is given no option."""
    poetry = table(pyproject, "tool", "poetry")
    required = {**table(poetry, "dependencies"), **table(poetry, "dev-dependencies")}
    lines = [name for name, details in required.items() if not lookup(details, "optional")]
    lines += _strings(lookup(pyproject, "project", "dependencies"))
    if is_uv:
        groups, default = table(pyproject, "dependency-groups"), lookup(pyproject, "tool", "uv", "default-groups")
        names = groups if default == "all" else ["dev"] if default is None else _strings(default)
        lines += [line for name in names for line in _included(groups, name)]
        lines += _strings(lookup(pyproject, "tool", "uv", "dev-dependencies"))
    return _packages(pyproject, table(pyproject, "project", "optional-dependencies"), lines)


def declared_groups(project: Project, pyproject: Mapping[str, Any], has_manager: bool) -> list[Group]:
    """Without uv or Poetry, pip is given a group's lines, and so can also install those of PDM and Hatch."""
    tools, standard = table(pyproject, "tool"), table(pyproject, "dependency-groups")
    extras = {**_setuptools_extras(project), **table(tools, "poetry", "extras")}
    extras |= table(pyproject, "project", "optional-dependencies")
    groups = {name: list(table(group, "dependencies")) for name, group in table(tools, "poetry", "group").items()}
    if not has_manager:
        groups |= {name: lookup(env, "dependencies") for name, env in table(tools, "hatch", "envs").items()}
        groups |= table(tools, "pdm", "dev-dependencies")
    groups |= {name: _included(standard, name) for name in standard}
    return [
        Group(name, is_extra, tuple(_strings(lines)), frozenset(_packages(pyproject, extras, _strings(lines))))
        for is_extra, found in ((True, extras), (False, groups))
        for name, lines in found.items()
    ]


def needed_groups(
    project: Project, pyproject: Mapping[str, Any], tests: Sequence[str], groups: Sequence[Group], installed: set[str]
) -> list[Group]:
    """Choose the groups that are meant for the tests, and then the smallest that holds each package they still lack."""
    chosen, have = list[Group](), set(installed)

    def take(group: Group) -> None:
        if group.packages - have and not any(_conflict(pyproject, group, other) for other in chosen):
            chosen.append(group)
            have.update(group.packages)

    named = _named_by_tox(project, pyproject)
    subjects = {word for test in tests for word in re.split(r"[/.]|test_|_test", test)}
    for group in groups:
        if _FOR_TESTS.fullmatch(group.name) or (group.name, group.is_extra) in named:
            take(group)
    useful = [group for group in groups if not _FOR_OTHER_JOBS.search(group.name)]
    plugins = {name for group in useful for name in group.packages if name.startswith("pytest")}
    offered = {name for group in groups for name in group.packages} - have
    wanted = plugins | (imported_packages(project, tests, offered, have) if offered else set())
    for package in sorted(wanted, key=lambda name: (name != "pytest", name)):
        for group in sorted(groups, key=lambda group: (group not in useful, len(group.packages))):
            if package in group.packages - have:
                take(group)
    for group in useful:  # Code often imports an extra's packages only when called: test_cli.py needs `cli`.
        if group.is_extra and group.name.replace("-", "_") in subjects:
            take(group)
    return [group for group in groups if group in chosen]


def _strings(value: object) -> list[str]:
    lines = value.splitlines() if isinstance(value, str) else value if isinstance(value, list | tuple) else ()
    return [line.strip() for line in lines if isinstance(line, str) and line.strip()]


def _included(groups: Mapping[str, Any], name: str) -> list[str]:
    """The lines of a dependency group and of those that it includes."""
    names = [name]
    for current in names:
        entries = groups.get(current)
        for entry in entries if isinstance(entries, list) else ():
            names += [other for other in _strings(lookup(entry, "include-group")) if other not in names]
    return [line for current in names for line in _strings(groups.get(current))]


def _packages(pyproject: Mapping[str, Any], extras: Mapping[str, Any], lines: Collection[str]) -> set[str]:
    """The packages of some requirements. One such as `shop[yaml]`, in `shop` itself, stands for that extra's."""
    own, found = package_name(str(lookup(pyproject, "project", "name"))), list(lines)
    for line in found:
        if package_name(line) == own:
            names = re.findall(r"[\w.-]+", line.partition("[")[2].partition("]")[0])
            found += [other for name in names for other in _strings(extras.get(name)) if other not in found]
    return set(map(package_name, found)) - {own, ""}


def _setuptools_extras(project: Project) -> dict[str, Any]:
    extras: dict[str, Any] = dict(_ini_section(project, "setup.cfg", "options.extras_require"))
    tree = project.parsed("setup.py", ast.parse)
    nodes = list(ast.walk(tree)) if isinstance(tree, ast.AST) else []
    variables = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}

    def value(node: ast.expr) -> ast.expr:
        return variables.get(node.id, node) if isinstance(node, ast.Name) else node

    given = (value(node.value) for node in nodes if isinstance(node, ast.keyword) and node.arg == "extras_require")
    for found in given:
        for key, lines in zip(found.keys, found.values, strict=True) if isinstance(found, ast.Dict) else ():
            if isinstance(key, ast.Constant) and re.fullmatch(r"[\w.-]+", str(key.value)):
                children = (value(child) for child in ast.walk(lines) if isinstance(child, ast.expr))
                parts = (part for child in children for part in ast.walk(child))
                extras[str(key.value)] = [part.value for part in parts if isinstance(part, ast.Constant)]
    return extras


def _ini_section(project: Project, file: str, section: str) -> Mapping[str, str]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    with suppress(configparser.Error, KeyError):
        parser.read_string(project.text(file))
        return parser[section]
    return {}


def _named_by_tox(project: Project, pyproject: Mapping[str, Any]) -> set[tuple[str, bool]]:
    """The groups of tox's default environment, each with whether it is an extra."""

    def names(key: str) -> Iterator[str]:
        for section in (_ini_section(project, "tox.ini", "testenv"), table(pyproject, "tool", "tox", "env_run_base")):
            for line in _strings(section.get(key)):
                if ":" not in line:  # A line such as `py38: old` is for some environments only.
                    yield from re.findall(r"[\w.-]+", line)

    return {(name, key == "extras") for key in ("extras", "dependency_groups") for name in names(key)}


def _conflict(pyproject: Mapping[str, Any], *groups: Group) -> bool:
    """Whether the project tells uv that these cannot be installed together."""
    sets = lookup(pyproject, "tool", "uv", "conflicts")
    entries = [{"extra" if group.is_extra else "group": group.name} for group in groups]
    return isinstance(sets, list) and any(
        isinstance(found, list) and all(entry in found for entry in entries) for found in sets
    )
