"""`init` proposes each project's commands, and `doctor` checks them."""

import json
import re
import shlex

import pytest

from lab.roots import SETTINGS_FILE, TOPOLOGY_FILE
from lab.settings import load_settings
from overseer.doctor import examine
from overseer.setup.toolchains import detect
from tests.support.agents import await_screen, in_terminal, scripted
from tests.support.prepared import sh
from tests.support.work import commit
from tests.support.world import wait_until, write

PIP = "python3 -m venv .venv && .venv/bin/python -m pip install -q"
PYTEST = "python -m pytest -q"
PROJECT = '[project]\nname = "api"\n'
TESTS = {"tests/test_a.py": "def test_a(): pass\n"}
NODE = {"package.json": json.dumps({"scripts": {"test": "vitest"}})}
SCRIPT = "#!/bin/sh\n"
RAILS = {"Gemfile": "", "config/application.rb": "", "bin/rails": SCRIPT}
KINDS = [
    (
        {"uv.lock": "", "pyproject.toml": PROJECT + '[dependency-groups]\ndev = ["pytest>=8"]'},
        ("uv sync --locked", f"uv run {PYTEST}"),
    ),
    (
        {"pyproject.toml": PROJECT + 'optional-dependencies.test = ["pytest"]\n[tool.uv]'},
        ("uv sync --extra test", f"uv run {PYTEST}"),
    ),
    ({"uv.lock": "", "pyproject.toml": PROJECT} | TESTS, ("uv sync --locked", f"uv run --with pytest {PYTEST}")),
    (
        {"pyproject.toml": '[tool.poetry.group.test.dependencies]\npytest = "^8"'},
        ("poetry install --with test", f"poetry run {PYTEST}"),
    ),
    (
        {"pyproject.toml": "\ufeff" + PROJECT + 'optional-dependencies.dev = ["pytest"]\r\n'},
        (f"{PIP} -e '.[dev]'", f".venv/bin/{PYTEST}"),
    ),
    (
        {"requirements.txt": "flask", "requirements-dev.txt": "pytest", "requirements-docs.txt": "sphinx"},
        (f"{PIP} -r requirements-dev.txt -r requirements.txt", f".venv/bin/{PYTEST}"),
    ),
    ({"setup.py": ""} | TESTS, (f"{PIP} -e . pytest", f".venv/bin/{PYTEST}")),
    (
        {"requirements.txt": "", "tests/test_a.py": "import unittest"},
        (f"{PIP} -r requirements.txt", ".venv/bin/python -m unittest discover -s tests"),
    ),
    *(
        ({"setup.py": "", "test_a.py": "import unittest"} | sign, (f"{PIP} -e . pytest", f".venv/bin/{PYTEST}"))
        for sign in (
            {"test_a.py": "import unittest\nimport pytest"},
            {"test_a.py": "import unittest\ndef test_a(): ..."},
            {"setup.cfg": "[tool:pytest]"},
            {"tox.ini": "[testenv]\ndeps = pytest"},
        )
    ),
    (NODE | {"package-lock.json": ""}, ("npm ci", "npm test")),
    (NODE, ("npm install --no-package-lock", "npm test")),
    (NODE | {"pnpm-lock.yaml": ""}, ("pnpm install --frozen-lockfile", "pnpm test")),
    (
        {"package.json": '{"scripts": {"test": "echo no test specified"}}', "Makefile": "all check: a\n"},
        ("npm install --no-package-lock", "make check"),
    ),
    ({"Cargo.toml": "[workspace]"}, ("cargo fetch", "cargo test --workspace")),
    (
        {"go.mod": "", "yarn.lock": "", "Makefile": "test:\n"} | NODE,
        ("yarn install --frozen-lockfile && go mod download", "yarn test && go test ./..."),
    ),
    ({"Makefile": "install:\r\ndeps:\r\ntest: deps\r\n"}, ("make deps", "make test")),
    ({"Makefile": ".PHONY: test\ntest := 1\n# check:\nunit-test:\n"}, ("", "")),
    ({"pyproject.toml": "[broken", "package.json": "[]"}, ("npm install --no-package-lock", "")),
    (
        {"package.json": '{"packageManager": "bun@1", "directories": {"test": "test"}}', "yarn.lock": ""},
        ("bun install --no-save", ""),
    ),
    (
        RAILS | NODE | {"package-lock.json": "", "db/schema.rb": "", "test/cart_test.rb": ""},
        ("npm ci && bundle install && bin/rails db:test:prepare", "npm test && bin/rails test"),
    ),
    (RAILS | {"spec/cart_spec.rb": ""}, ("bundle install", "bundle exec rspec")),
    (
        RAILS | {"bin/rails": "", ".rspec": "", "test/cart_test.rb": ""},
        ("bundle install", "bundle exec rspec && bundle exec rails test"),
    ),
    ({"Gemfile": "", "Rakefile": "", "test/test_a.rb": ""}, ("bundle install", "bundle exec rake test")),
    ({"Gemfile": "", "Rakefile": "task default: :spec", "spec/a_spec.rb": ""}, ("bundle install", "bundle exec rspec")),
    (
        {"Gemfile": "", "Rakefile": "task default: :spec", "spec/spec_helper.rb": "require 'minitest'"},
        ("bundle install", "bundle exec rake"),
    ),
    (NODE | {"Gemfile": "gem 'cocoapods'"}, ("npm install --no-package-lock", "npm test")),
    ({"pom.xml": ""}, ("", "mvn -B test")),
    ({"pom.xml": "", "mvnw": SCRIPT, "build.gradle": "", "gradlew": SCRIPT}, ("", "./mvnw -B test")),
    ({"pom.xml": "", "settings.gradle.kts": "", "gradlew": SCRIPT}, ("", "./gradlew --no-daemon test")),
    ({"build.gradle": "", "gradlew": ""}, ("", "sh gradlew --no-daemon test")),
    ({"build.gradle.kts": ""}, ("", "gradle --no-daemon test")),
    ({"Shop.sln": "", "src/Shop/Shop.csproj": ""}, ("dotnet restore", "dotnet test")),
    ({"My Shop.slnx": "", "Shop.csproj": ""}, ("dotnet restore 'My Shop.slnx'", "dotnet test 'My Shop.slnx'")),
    (
        {"src/Shop.sln": "", "global.json": '{"test": {"runner": "Microsoft.Testing.Platform"}}'},
        ("dotnet restore src/Shop.sln", "dotnet test --solution src/Shop.sln"),
    ),
    (
        {"a/A.csproj": "", "b/B.csproj": "xunit", "c/C.fsproj": "NUnit"},
        ("dotnet restore b/B.csproj && dotnet restore c/C.fsproj", "dotnet test b/B.csproj && dotnet test c/C.fsproj"),
    ),
    ({"Game.sln": "Game.vcxproj"}, ("", "")),
    ({"mix.exs": "", "assets/package.json": "{}"}, ("mix deps.get", "mix test")),
    (
        {
            "pyproject.toml": PROJECT
            + """
            [project.optional-dependencies]
            all = ["PyYAML", "httpx", "torch", "ujson", "click", "Pillow"]
            yaml = ["PyYAML"]
            web = ["httpx"]
            gpu = ["torch"]
            fast = ["ujson"]
            cli = ["click"]
            images = ["Pillow"]
            docs = ["sphinx", "pytest-examples"]
            [dependency-groups]
            base = ["freezegun"]
            test = ["pytest", {include-group = "base"}]
            cover = ["pytest-cov"]
            """,
            "tests/test_cli.py": "import yaml, pytest\nfrom api import web\npytest.importorskip('PIL.Image')",
            "src/api/__init__.py": "try:\n  import ujson\nexcept ImportError:\n  pass",
            "src/api/web.py": "from . import client",
            "src/api/client.py": "import httpx",
            "src/api/gpu.py": "import torch",
        },
        (f"{PIP} -e '.[yaml,web,cli,images]' pytest freezegun pytest-cov", f".venv/bin/{PYTEST}"),
    ),
    (
        {
            "pyproject.toml": PROJECT
            + """
            optional-dependencies = {db = ["psycopg2-binary"], old = ["six"], queue = ["redis"]}
            [dependency-groups]
            dev = ["pytest"]
            tests = ["hypothesis"]
            [tool.uv]
            conflicts = [[{extra = "old"}, {group = "tests"}]]
            """,
            "tox.ini": "[testenv]\nextras =\n  queue\n  py38: old",
            "tests/conftest.py": "import psycopg2, six",
        },
        ("uv sync --extra db --extra queue --group tests", f"uv run {PYTEST}"),
    ),
    (
        {"setup.py": "T = ['pytest']\nsetup(extras_require={'dev': T + ['tox'], 'x': ['lxml']})"} | TESTS,
        (f"{PIP} -e '.[dev]'", f".venv/bin/{PYTEST}"),
    ),
    (
        {"setup.py": "", "setup.cfg": "[options.extras_require]\ntesting =\n  pytest\n  mock"},
        (f"{PIP} -e '.[testing]'", f".venv/bin/{PYTEST}"),
    ),
]


def repo(world, files, name="api", settings=None):
    root = world.repo(name, settings)
    for path, text in files.items():
        write(root / path, text).chmod(0o755 if text == SCRIPT else 0o644)
    world.git(root, "add", "."), world.git(root, "commit", "-qm", "Add files", "--allow-empty")
    return root


@pytest.mark.parametrize(("files", "expected"), KINDS)
def test_the_commands_of_each_kind_of_project(world, files, expected):
    found = detect(repo(world, files))
    assert tuple(" && ".join(map(shlex.join, commands)) for commands in (found.setup, found.verify)) == expected


def test_init_writes_each_projects_commands_and_pins_a_base_that_has_no_remote(world):
    code, make = world.folder / "code", {"Makefile": "test:\n"}
    api, own = repo(world, NODE, "code/api"), repo(world, make, "code/own", {"work": {"max_active": 1}})
    world.git(code, "clone", "-q", repo(world, make, "upstream"), "web")
    before = (own / SETTINGS_FILE).read_bytes()
    planned = world.json("init", "--harness", "clerk", "--dry-run", cwd=code)
    assert [each["file"]["status"] for each in planned["projects"]] == ["dry_run", "kept", "dry_run"]
    assert not (api / ".ace").exists()

    said = world.run("init", "--harness", "clerk", cwd=code).stdout
    assert (
        "verify  npm test" in said and f"{own / SETTINGS_FILE}: `work: {{base: main, verify: [[make, test]]}}`" in said
    )
    assert [(work.base, work.verify) for work in (load_settings(root).config.work for root in (api, code / "web"))] == [
        ("main", (("npm", "test"),)),
        (None, (("make", "test"),)),
    ]
    assert (own / SETTINGS_FILE).read_bytes() == before


def test_on_a_terminal_the_commands_can_be_declined(world):
    root = repo(world, NODE)
    terminal = in_terminal(world, "init", "--harness", "clerk", "--permissions", "own", "--trust-worktrees", cwd=root)
    await_screen(terminal, "Run these commands")
    terminal("send-keys", "n", "Enter")
    await_screen(terminal, "exit 0")
    work = load_settings(root).config.work
    assert (work.base, work.setup, work.verify) == ("main", (), ())


def faults(root, check, deep=False):
    found = (each for each in examine(root, deep) if each.check == check and each.status != "ok")
    return [f"{each.status}: {each.message} {each.remedy}" for each in found]


@pytest.mark.parametrize(
    ("work", "words"),
    [
        ({}, "no work.verify.*suggest `work: {verify: \\[\\[make, test]]}`"),
        ({"verify": [["ptest", "-q"]]}, "runs `ptest`, which is not on the PATH.* It is at .venv/bin/ptest"),
        ({"verify": [[".venv/bin/ptest"]]}, "which a new worktree does not have"),
        ({"setup": [["no-such-tool"]], "verify": [["true"]]}, "work.setup runs `no-such-tool`.* Install it"),
        ({"verify": [["./Makefile"]]}, "without permission to execute"),
        ({"verify": [[".venv/bin/ptest"]], "copy": [".venv"]}, None),
        ({"verify": [[".venv/bin/ptest"]], "setup": [["true"]]}, None),
    ],
)
def test_doctor_warns_of_commands_that_cannot_start(world, work, words):
    root = repo(world, {"Makefile": "test:\n"}, settings=scripted(work=work))
    write(root / ".venv/bin/ptest", "#!/bin/sh\n").chmod(0o755)
    found = faults(root, "work")
    assert [bool(re.search(words, each)) for each in found] == [True] if words else found == []


def test_doctor_warns_of_what_the_topology_sets_in_vain(world):
    lab = world.lab("api", settings=scripted(work={"max_active": 2}))
    write(lab / TOPOLOGY_FILE, "topology:\n  projects:\n  - id: api\n    path: ../api\n    machine: box\n")
    (machine,) = faults(lab, "settings")
    assert "lab/config.yml:5: 'machine' is ignored" in machine


def test_doctor_leaves_alone_what_has_an_effect_in_the_labs_file(world):
    work = {"max_usd_per_task": 5, "max_usd_per_day": 50, "max_attempts": 2, "max_silence": 60, "keep_logs_days": 7}
    work |= {"max_launches_per_day": 9, "worktrees": "../trees", "command_timeout": 60}
    lab = world.lab("api", settings=scripted(work=work, intake={"server": "forge", "label": "ready"}))
    assert faults(lab, "settings") == []

    world.git(lab, "init", "-q")  # Now it can have tasks of its own, but still no scout.
    world.settings(lab, scripted(work={"verify": [["true"]]}, ship={"method": "squash"}, scout={"file_as": "draft"}))
    assert "no project takes scout.file_as" in world.run("config", "show", cwd=lab, code=1).stderr


def test_deep_runs_the_commands_in_a_worktree_and_leaves_nothing(world):
    hook = sh('echo "exec $PWD/gone" > $(git rev-parse --git-common-dir)/hooks/pre-commit; sleep 600 & cp .env stray')
    work = {"copy": [".env"], "setup": [hook], "verify": [sh("test -s stray -a $OVERSEER_PORT && echo >> README.md")]}
    root = repo(world, {}, settings=scripted(work=work))
    write(root / ".env", "A=1")
    changed, left = faults(root, "deep", deep=True)
    assert "change tracked files" in changed and "does not ignore: stray." in left
    assert not (world.folder / "api.worktrees").exists() and not (root / ".git/hooks/pre-commit").exists()
    assert (len(world.git(root, "worktree", "list").splitlines()), world.git(root, "branch")) == (1, "* main")
    wait_until(lambda: not world.processes())


def test_deep_reports_a_failure_and_clears_up_after_a_killed_trial(world):
    root = repo(world, {}, settings=scripted(work={"setup": [sh("touch ../../begun; sleep 600")]}))
    with world.spawn("doctor", "--deep", cwd=root) as killed:
        wait_until((world.folder / "begun").exists)
        killed.kill()
    world.settings(root, scripted(work={"verify": [sh("echo 2 tests $(echo failed); exit 1")]}))
    commit(world, root)
    (found,) = (
        each for each in world.json("doctor", "--deep", cwd=root, code=1)["findings"] if each["check"] == "deep"
    )
    assert found["message"].startswith("work.verify failed on main") and found["message"].endswith("2 tests failed")
    assert not (world.folder / "api.worktrees").exists()
    wait_until(lambda: not world.processes())
