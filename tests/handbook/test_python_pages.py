"""The names and examples of docs/python.md and docs/extending.md, taken from the pages themselves."""

import re
import sys
from importlib import import_module
from types import SimpleNamespace

from observe.sources import SOURCES
from tests.support.trackers import rows
from tests.support.world import REPOSITORY, write


def page(name):
    return (REPOSITORY / "docs" / name).read_text()


def example(name):
    return re.search(r"```python\n(.*?)```", page(name), re.DOTALL)[1]


def test_every_offered_name_exists():
    table = re.findall(r"^\| `([\w.]+)` \| (.+?) \|", page("python.md"), re.MULTILINE)
    offered = [(module, name) for module, names in table for name in re.findall(r"`(\w+)`", names)]

    assert ("overseer.questions", "ask") in offered
    assert [(module, name) for module, name in offered if not hasattr(import_module(module), name)] == []


def test_the_example_program_runs(world):
    root = world.repo("api")

    assert world.call(sys.executable, "-c", example("python.md"), cwd=root) == "question Which port?"
    assert "Add a health check" in world.run("task", "list", cwd=root).stdout


def test_the_example_source_gives_rows(world, monkeypatch):
    root, module = world.repo("api"), SimpleNamespace()
    exec(example("extending.md"), vars(module))
    monkeypatch.setitem(SOURCES, "alerts", module.sources)
    write(root / "alerts/disk-full", "")

    assert rows(root)["alert:disk-full"].summary == "disk-full"


def test_every_file_that_the_guide_to_extending_names_exists():
    paths = re.findall(r"`((?:lab|observe|overseer|tests)/[a-z_/.]*)`", page("extending.md"))

    assert paths and [path for path in paths if not (REPOSITORY / path).exists()] == []
