"""`doctor` audits what agents are told."""

import json

import pytest

from overseer.doctor import examine
from tests.support.agents import scripted
from tests.support.world import write

GUIDES = ".ace-handbook/workflow-instructions"
SOUND = """\
# Working here

Code is in `src/shop/`, as [the map](docs/map.md#top) and docs/map.md say. `shop/cart.py:12` and `cart.py` hold it.
Run `make test`, `npm run lint` or `./scripts/check.sh --all`. Run `pytest tests/test_cart.py::test_sum -q` alone.
Rebase on `origin/main`; send `application/json` from `/api/cart`. We use `Node.js` and `github.com/acme/lib/x.go`.
A build writes `dist/app.js`. Name a test after its module, e.g. `tests/test_order.py`, or `tests/test_<name>.py`.
Create `NOTES.md` if you need to. Call `cart.total()`, read `src/**/*.py`, and see [the site](https://example.test/a.md).
Finish with `overseer report --result success --summary "Done"`, and follow wfi://roles/worker. @docs/map.md

```bash
# Set up
export DEBUG=1
cd src && FAST=1 make -j4 test | tail
git commit \\
  --message done
cat <<END
anything at all
END
```

```console
$ overseer hitl ask "Which?" --default=this
asked something
```

```python
import missing/thing.py
```
"""


@pytest.fixture
def root(world):
    root = world.repo("api", scripted(start={"scope": "project"}))
    files = {
        "Makefile": "FLAGS := -x\ntest lint: deps\n\ttrue\n",
        "package.json": json.dumps({"scripts": {"lint": "true"}}),
        "pyproject.toml": 'dependencies = ["pytest"]',
        ".gitignore": "dist/\n",
    }
    for name in (*files, "src/shop/cart.py", "docs/map.md", "scripts/check.sh", "tests/test_cart.py"):
        write(root / name, files.get(name, ""))
    world.git(root, "add", ".")
    return root


def audit(root):
    return [each.message for each in examine(root) if each.check == "instructions"]


def test_a_page_whose_names_all_exist_or_are_not_names_has_no_warning(root):
    write(root / "AGENTS.md", SOUND)
    (root / "CLAUDE.md").symlink_to("AGENTS.md")
    assert audit(root) == ["1 file, and all that they name exists"]


def test_each_kind_of_missing_thing_is_named_with_its_line_however_the_file_was_saved(root):
    lines = {
        "The cart is in `src/basket.py:3`.": "`src/basket.py`, which does not exist",
        "Never edit `src/generated`.": "`src/generated`, which does not exist",
        "See [the guide](docs/old%20guide.md).": "`docs/old guide.md`, which does not exist",
        "Read docs/style.md first.": "`docs/style.md`, which does not exist",
        "@RULES.md": "`RULES.md`, which does not exist",
        "Use `make check` and `make check`.": "`make check`, but no Makefile has that target",
        "Then `npm run build`.": "`npm run build`, but no package.json has that script",
        "Run `frobnicate all`.": "the program `frobnicate`, which is not installed",
        "Then `overseer hitl tell X`.": "`overseer hitl tell`, which is not a command",
        "Then `overseer report --done`.": "`overseer report --done`, which has no such option",
    }
    (root / "CLAUDE.md").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    assert audit(root) == [f"CLAUDE.md:{number} names {fault}." for number, fault in enumerate(lines.values(), 1)]


def test_nested_pages_notes_and_guides_are_audited_from_the_lab_and_a_flood_is_counted(world):
    lab = world.lab("api", settings=scripted())
    root = world.folder / "api"
    write(root / "web/AGENTS.md", "`here.ts` and `gone.ts`\n\n```sh\n./run.sh\n```\n")
    write(root / "web/here.ts", "")
    world.git(root, "add", ".")
    write(root / ".ace/overseer/notes/planner.md", "\n".join(f"- `lib/m{n}.py`: a module" for n in range(13)))
    write(root / GUIDES / "roles/worker.wf.md", "Follow wfi://team/style.")
    users = write(world.home / GUIDES / "mine.wf.md", "`any/file.py`, `overseer strat`")

    found = [each for each in world.json("doctor", cwd=lab)["findings"] if each["check"] == "instructions"]
    assert {each["status"] for each in found} == {"warning"}
    assert [each["message"] for each in found if "lib/m" not in each["message"]] == [
        f"{users}:1 names `overseer strat`, which is not a command.",
        "web/AGENTS.md:1 names `gone.ts`, which does not exist.",
        "web/AGENTS.md:4 names `./run.sh`, which does not exist.",
        ".ace/overseer/notes/planner.md names 3 more that do not exist.",
        f"{GUIDES}/roles/worker.wf.md:1 names the guide wfi://team/style, which does not exist.",
    ]
