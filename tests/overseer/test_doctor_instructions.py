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
Name files like `snake_case.ts`, and branches `feature/` or `docs/topic`. Commit with wfi://git/commit.
Sessions go to `state/sessions.json`; see `docs/report.md` afterwards. `cache.db` is kept. Run `frobnicate --all`.
`src/shop/till.py` was removed. Do not reintroduce `till.py`. Add `tests/test_till.py` beside the others.
We use `golang.org/x/text` and `yarn run tsc`. Each year has `src/shop/YEAR.py`. `make sure`, for example, is no target.
Use `cart.py` instead of `src/shop/till.py`. Modules have short names (e.g., `till.py`).
Done: `src/shop/till.py` → `cart.py`. Convert `src/shop/till.py` first. Create your helpers in `till.py`.
There is no `make a` / `make b` target. Generators fill `src/generated/`.
Its folder is `dist/`. [A bad link](a%00.md)
<!-- `src/shop/till.py`
[later](docs/later.md) -->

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
        ".gitignore": "dist/\r\n\r\n*.log\r\n",
        "scripts/check.sh": "check --database cache.db",
    }
    gone = (
        "src/shop/till.py",
        "src/generated/a.py",
        "src/feature/a.py",
        "src/cache.db",
        "vendor/golang.org/x/text/a.go",
    )
    for name in (*gone, "src/basket.py", "docs/style.md", "dist/app.js"):
        write(root / name, "")
    commit_all(world, root)
    world.git(root, "rm", "-q", *gone, "src/basket.py", "docs/style.md", "dist/app.js")
    for name in (*files, "src/shop/cart.py", "docs/map.md", "scripts/check.sh", "tests/test_cart.py"):
        write(root / name, files.get(name, ""))
    commit_all(world, root)
    return root


def commit_all(world, root):
    world.git(root, "add", ".")
    world.git(root, "commit", "-qm", "Change files")


def audit(root):
    return [each.message for each in examine(root) if each.check == "instructions"]


def test_a_page_whose_names_all_exist_or_are_not_names_has_no_warning(world, root):
    write(root / "AGENTS.md", SOUND)
    (root / "CLAUDE.md").symlink_to("AGENTS.md")
    commit_all(world, root)
    assert audit(root) == ["1 file, with nothing found out of date"]


def test_each_kind_of_missing_thing_is_named_with_its_line_however_the_file_was_saved(root):
    lines = {
        "The cart is in `src/basket.py:3`.": "`src/basket.py`, which does not exist",
        "Never edit `src/generated`.": "`src/generated`, which does not exist",
        "See [the guide](docs/old%20guide.md).": "`docs/old guide.md`, which does not exist",
        "Read docs/style.md first.": "`docs/style.md`, which does not exist",
        "@RULES.md": "`RULES.md`, which does not exist",
        "Use `make check` and `make check`.": "`make check`, but no Makefile has that target",
        "Then `npm run build`.": "`npm run build`, but no package.json has that script",
        "Follow wfi://roles/wroker.": "the guide wfi://roles/wroker, which does not exist",
        "Then `overseer hitl tell X`.": "`overseer hitl tell`, which is not a command",
        "Then `overseer report --done`.": "`overseer report --done`, which has no such option",
    }
    (root / "CLAUDE.md").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    assert audit(root) == [f"CLAUDE.md:{number} names {fault}." for number, fault in enumerate(lines.values(), 1)]


def test_nested_pages_notes_and_guides_are_audited_from_the_lab_and_a_flood_is_counted(world):
    lab = world.lab("api", settings=scripted())
    root = world.folder / "api"
    write(root / "web/AGENTS.md", "`here.ts` and `gone.ts`, beside your `lib/`\n\n```sh\n./run.sh\n```\n")
    write(root / "web/here.ts", "")
    write(root / "templates/AGENTS.md", "[Yours](docs/yours.md), and [more](docs/more.md)")
    write(root / "docs/gemini.md", "[Not a page for agents](gone.md)")
    gone = ["web/gone.ts", "web/run.sh", f"{GUIDES}/team/style.wf.md", *(f"lib/m{n}.py" for n in range(13))]
    for name in gone:
        write(root / name, "")
    commit_all(world, root)
    world.git(root, "rm", "-q", *gone)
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


@pytest.mark.parametrize("stage", ["moved", "staged", "committed", "shallow"])
def test_a_renamed_file_is_found_at_each_stage(world, root, stage):
    renames = {
        "src/shop/cart.py": "src/shop/trolley.py",
        "docs/map.md": "src/map.md",
        "scripts/check.sh": "scripts/ci.sh",
    }
    write(root / "AGENTS.md", "The cart is in `src/shop/cart.py`.\nRead docs/map.md.\n```\nsh scripts/check.sh\n```\n")
    commit_all(world, root)
    for old, new in renames.items():
        (root / old).rename(root / new)
    if stage != "moved":
        world.git(root, "add", ".")
    if stage in ("committed", "shallow"):
        commit_all(world, root)
    if stage == "shallow":
        world.git(world.folder, "clone", "-q", "--depth=1", root.as_uri(), "copy")
        root = world.folder / "copy"
        world.settings(root, scripted(start={"scope": "project"}))
    expected = zip((1, 2, 4), renames, strict=True)
    assert audit(root) == [f"AGENTS.md:{line} names `{old}`, which does not exist." for line, old in expected]


def test_a_path_that_moved_down_is_out_of_date_only_on_a_page_from_before_the_move(world, root):
    write(root / "AGENTS.md", "`docs/map.md` and `Makefile`")
    commit_all(world, root)
    world.git(root, "mv", "docs", "src/docs")
    world.git(root, "mv", "Makefile", "rules.mk")
    write(root / "CLAUDE.md", "Under `src/`, `docs/map.md`")
    commit_all(world, root)
    assert audit(root) == [f"AGENTS.md:1 names `{name}`, which does not exist." for name in ("docs/map.md", "Makefile")]


def test_what_a_sparse_checkout_or_a_submodule_leaves_out_is_not_missing(world, root):
    write(
        root / "AGENTS.md", "[Map](docs/map.md), `shop/cart.py`, [theirs](ext/lib/README.md), [next door](../web/a.md)"
    )
    commit_all(world, root)
    world.git(root, "sparse-checkout", "set", ".ace")
    world.git(root, "update-index", "--add", "--cacheinfo", f"160000,{world.git(root, 'rev-parse', 'HEAD')},ext/lib")
    assert not (root / "docs").exists()
    assert audit(root) == ["1 file, with nothing found out of date"]


def test_a_sentence_about_the_past_counts_only_if_its_file_went_after_it_was_written(world, root):
    write(root / "AGENTS.md", "The legacy cart is in `src/shop/cart.py`.")
    commit_all(world, root)
    world.git(root, "mv", "src/shop/cart.py", "src/shop/trolley.py")
    assert audit(root) == ["AGENTS.md:1 names `src/shop/cart.py`, which does not exist."]
    write(root / "AGENTS.md", "`src/shop/cart.py` was renamed.")
    assert audit(root) == ["1 file, with nothing found out of date"]
