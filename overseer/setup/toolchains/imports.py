"""The packages that Python tests import, themselves or through the project's own modules."""

import ast
import re
from collections.abc import Collection, Iterator, Sequence

from overseer.setup.toolchains.project import Project

_MOST_FILES = 2000
_MODULES = {
    "attrs": "attr",
    "beautifulsoup4": "bs4",
    "djangorestframework": "rest-framework",
    "gitpython": "git",
    "grpcio": "grpc",
    "opencv-python": "cv2",
    "opencv-python-headless": "cv2",
    "pillow": "pil",
    "protobuf": "google-protobuf",
    "pycryptodome": "crypto",
    "pymongo": "bson",
    "pymupdf": "fitz",
    "scikit-image": "skimage",
    "scikit-learn": "sklearn",
}
"""Well-known packages whose module has another name."""


def imported_packages(
    project: Project, tests: Sequence[str], offered: Collection[str], have: Collection[str]
) -> set[str]:
    """Those of `offered` that hold a module which the tests need, and which none of `have` holds."""
    modules = {module.lower().replace("_", "-").replace(".", "-") for module in _imported(project, tests)}
    modules -= {module for package in have for module in _modules_of(package)}
    exact = modules.intersection(offered)
    return exact | {package for package in offered if (modules - exact) & _modules_of(package)}


def _modules_of(package: str) -> set[str]:
    bare = re.sub(r"^python-|^py-?|-(python|py|binary|api|sdk|client)$", "", package)
    return {package, bare, _MODULES.get(package, package)}


def _imported(project: Project, tests: Sequence[str]) -> set[str]:
    sources = [file for file in project.files if file.endswith(".py")]
    own = {re.sub(r"^(src|lib)/|(/__init__)?\.py$", "", file).replace("/", "."): file for file in sources}
    helpers = [file for file in sources if re.search(r"^tests?/|(^|/)conftest\.py$", file)]
    files = list(dict.fromkeys([*tests, *helpers]))
    in_tests, seen, modules = set(files), set(files), set[str]()
    for index, file in enumerate(files):
        tree = project.parsed(file, ast.parse) if index < _MOST_FILES else None
        if not isinstance(tree, ast.Module):
            continue
        package = re.sub(r"^(src|lib)/", "", file).split("/")[:-1]
        for node in ast.walk(tree) if file in in_tests else _run_on_import(tree.body):
            for parts in _names(node, package):
                for module in (".".join(parts[: end + 1]) for end in range(len(parts))):
                    if module not in own:
                        modules.add(module)
                    elif own[module] not in seen:
                        seen.add(own[module])
                        files.append(own[module])
    return modules


def _run_on_import(body: Sequence[ast.stmt]) -> Iterator[ast.AST]:
    """The statements without which a module does not load. A `try` counts if its handler gives up."""
    for node in body:
        if not isinstance(node, ast.Try):
            yield node
        elif all(re.search(r"\braise\b|exit\(", ast.unparse(handler)) for handler in node.handlers):
            yield from node.body


def _names(node: ast.AST, package: list[str]) -> Iterator[list[str]]:
    """The dotted names that a node imports, in parts."""
    match node:
        case ast.Import():
            yield from (alias.name.split(".") for alias in node.names)
        case ast.ImportFrom():
            base = package[: len(package) + 1 - node.level] if node.level else []
            yield from ([*base, *filter(None, (node.module or "").split(".")), alias.name] for alias in node.names)
        case ast.Call(func=ast.Attribute(attr="importorskip"), args=[ast.Constant(value=str(name)), *_]):
            yield name.split(".")
