"""The names and examples of docs/extending.md, taken from the page itself."""

import re
import sys
from importlib import import_module
from types import SimpleNamespace

from observe.sources import SOURCES
from tests.support.trackers import rows
from tests.support.world import REPOSITORY, write

PAGE = (REPOSITORY / "docs/extending.md").read_text()


def section(title):
    return PAGE.split(f"\n## {title}\n")[1].partition("\n## ")[0]


def example(title):
    return re.search(r"```python\n(.*?)```", section(title), re.DOTALL)[1]


def test_every_offered_name_exists():
    table = re.findall(r"^\| `([\w.]+)` \| (.+?) \|", section("Python names"), re.MULTILINE)
    offered = [(module, name) for module, names in table for name in re.findall(r"`(\w+)`", names)]

    assert ("overseer.questions", "ask") in offered
    assert [(module, name) for module, name in offered if not hasattr(import_module(module), name)] == []


def test_the_example_program_runs(world):
    root = world.repo("api")

    assert world.call(sys.executable, "-c", example("Python names"), cwd=root) == "question Which port?"
    assert "Add a health check" in world.run("task", "list", cwd=root).stdout


def test_the_example_source_gives_rows(world, monkeypatch):
    root, module = world.repo("api"), SimpleNamespace()
    exec(example("Rows and wakes"), vars(module))
    monkeypatch.setitem(SOURCES, "alerts", module.sources)
    write(root / "alerts/disk-full", "")

    assert rows(root)["alert:disk-full"].summary == "disk-full"


def test_every_file_that_the_guide_to_extending_names_exists():
    paths = re.findall(r"`((?:lab|observe|overseer|tests)/[a-z_/.]*)`", PAGE)

    assert paths and [path for path in paths if not (REPOSITORY / path).exists()] == []
