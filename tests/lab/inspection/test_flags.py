"""What plain code finds in a branch, on real git."""

import os

import pytest

from lab.inspection import Subject, inspect
from lab.repository.candidates import candidate_of
from lab.settings.sections import Config
from tests.support.keys import made_up_key
from tests.support.world import write

LINES = "".join(f"line {number}\n" for number in range(30))
FILES = {
    "check.sh": '#!/bin/sh\nset -e\n"$(dirname "$0")/scripts/unit.sh"\nmake lint\nnpm test\ngrep -q line notes.txt\n',
    "scripts/unit.sh": "python -m pytest tests\n",
    "Makefile": "LINT = ruff\n\nlint: types\n\t$(LINT) check\n\ntypes:\n\tmypy\n\ndocs:\n\tmkdocs build\n",
    "package.json": '{"scripts": {"test": "npm run unit", "unit": "jest", "start": "node ."}}',
    "pyproject.toml": '[project]\nname = "a"\n[tool.pytest.ini_options]\naddopts = "-q"\n',
    "tests/test_a.py": "def test_one():\n    assert 1\n\n\ndef test_two():\n    assert 2\n",
    "tests/conftest.py": "import pytest\n",
    "release": "#!/bin/sh\n",
    "notes.txt": LINES,
    ".gitignore": ".env\n",
}
CONFIG = {
    "work": {"verify": [["sh", "check.sh"]], "critical_paths": ["/billing/", "./auth"]},
    "ship": {"steps": [{"name": "release", "command": ["./release"]}]},
}


class Branch:
    def __init__(self, world):
        self.world, self.root = world, world.folder / "api"
        for name, text in FILES.items():
            write(self.root / name, text)
        world.repo("api")
        write(self.root / ".env", "DB_PASSWORD=blue-heron-7\n")
        self.began_at = self.do("git switch -qc task; git rev-parse HEAD")

    def do(self, script):
        return self.world.call("sh", "-ec", script, cwd=self.root)

    def commit(self, script, on="task"):
        return self.do(
            f"git switch -q {on}\n{script}\ngit add -A; git commit -q --allow-empty -m Work; git rev-parse HEAD"
        )

    def inspect(self, **more):
        base, head = self.do("git rev-parse main task").split()
        candidate = candidate_of(self.root, "refs/heads/main", base, head, self.began_at)
        known = {"copies": (".env",), "secrets": {"blue-heron-7": "DB_PASSWORD"}, "trackers": (".ace-tasks",), **more}
        config = Config.model_validate(CONFIG)
        return inspect(Subject(self.root, config, "refs/heads/main", head, self.began_at, candidate, **known))

    def flags(self, **more):
        return [(flag.kind, flag.path) for flag in self.inspect(**more).flags]


@pytest.fixture
def branch(world):
    return Branch(world)


FLAGGED = {
    "echo 'exit 0' > check.sh": ("check_changed", "check.sh"),
    "echo true > scripts/unit.sh": ("check_changed", "scripts/unit.sh"),
    "sed -i s/mypy/true/ Makefile": ("check_changed", "Makefile"),
    "sed -i 's/= ruff/= echo/' Makefile": ("check_changed", "Makefile"),
    "printf 'lint:\\n\\ttrue\\n' > GNUmakefile": ("check_changed", "GNUmakefile"),
    "sed -i s/jest/true/ package.json": ("check_changed", "package.json"),
    "sed -i 's/-q/-k one/' pyproject.toml": ("check_changed", "pyproject.toml"),
    "echo pass > pytest.py": ("check_changed", "pytest.py"),
    "echo 'collect_ignore = [\"test_a.py\"]' >> tests/conftest.py": ("check_changed", "tests/conftest.py"),
    "git rm -q tests/test_a.py": ("tests_removed", "tests/test_a.py"),
    ": > tests/test_a.py": ("tests_removed", "tests/test_a.py"),
    "git mv tests/test_a.py tests/old_a.py": ("tests_removed", "tests/old_a.py"),
    "sed -i '1i @pytest.mark.skip(reason=\"slow\")' tests/test_a.py": ("tests_skipped", "tests/test_a.py"),
    "sed -i '1a \\    pytest.skip()' tests/test_a.py": ("tests_skipped", "tests/test_a.py"),
    "echo 'it.only(\"adds\", () => {})' > a.test.js": ("tests_skipped", "a.test.js"),
    "printf '%s\\n' '<<<<<<< HEAD' a ======= b '>>>>>>> main' >> notes.txt": ("conflict_markers", "notes.txt"),
    ":": ("no_change", None),
    "ln -s /etc/passwd link": ("outside_link", "link"),
    "ln -s .. tests/up; ln -s tests/up/.. link": ("outside_link", "link"),
    "yes | head -c 2000000 > dump.txt": ("large_file", "dump.txt"),
    "echo '*.py -diff' > .gitattributes": ("guarded_path", ".gitattributes"),
    "mkdir .Husky; echo x > .Husky/pre-commit": ("guarded_path", ".Husky/pre-commit"),
    "mkdir Billing; echo x > Billing/a.py": ("guarded_path", "Billing/a.py"),
    "mkdir auth; echo x > auth/a.py": ("guarded_path", "auth/a.py"),
    "echo x > docs.AGENTS.md; echo x > AGENTS.md": ("guarded_path", "AGENTS.md"),
    "echo 'curl x' >> release": ("guarded_path", "release"),
    "echo x > uv.lock": ("lock_file", "uv.lock"),
    "head -c 999 /dev/zero > a.png": ("binary", "a.png"),
    "echo 'db = \"blue-heron-7\"' > settings.py": ("secret", "settings.py"),
}
ORDINARY = (
    "echo more >> notes.txt",
    "sed -i s/mkdocs/sphinx/ Makefile; sed -i 's/node \\./node x/' package.json",
    'sed -i \'s/"a"/"b"/\' pyproject.toml',
    "printf '@pytest.fixture\\ndef a():\\n    pass\\n' >> tests/conftest.py",
    "git mv tests/test_a.py tests/test_b.py",
    "sed -i '1i @pytest.mark.skipif(WINDOWS, reason=\"no fork\")' tests/test_a.py",
    "printf 'Heading\\n=======\\n' > a.md; ln -s ../notes.txt tests/link",
)


@pytest.mark.parametrize("script", FLAGGED)
def test_each_careless_change_has_its_flag(branch, script):
    branch.commit(script)
    assert branch.flags() == [FLAGGED[script]]


def test_ordinary_changes_have_none(branch):
    for script in ORDINARY:
        branch.do("git reset -q --hard main")
        branch.commit(script)
        assert (branch.flags(), branch.inspect().unclean) == ([], ""), script


def test_a_copied_file_is_found_under_any_name_and_a_change_beyond_the_tasks_files_is_shown(branch):
    branch.commit("git add -f .env; cp .env env.txt")
    assert {("copied_file", ".env"), ("secret", ".env")} <= set(branch.flags())
    branch.commit("git rm -q --cached .env")
    assert set(branch.flags(expected=("src/",))) == {(x, "env.txt") for x in ("secret", "copied_file", "outside_files")}


def test_a_secret_is_found_wherever_the_history_holds_it_but_not_if_the_base_has_it(branch):
    key, old = made_up_key(), made_up_key()
    branch.commit(f"echo {old} > fixture.txt", on="main")
    branch.commit(f"git merge -q main; cp fixture.txt again.txt; echo . >> again.txt; echo {key} > package-lock.json")
    found = branch.inspect()
    assert [flag.path for flag in found.flags if flag.kind == "secret"] == ["package-lock.json"]
    assert not found.unclean and key not in str(found)
    branch.commit("git rm -q package-lock.json")
    assert (branch.flags(), branch.inspect().unclean) == ([], "a secret in package-lock.json")
    branch.do(f"git reset -q --soft main; git commit -qm 'Use {key}'")
    assert branch.inspect().unclean == "a secret in a message"


def test_a_file_that_was_reported_and_then_removed_makes_the_history_unclean(branch):
    first = branch.commit("echo x > customers.csv; echo y > work.txt")
    branch.commit("git rm -q customers.csv")
    assert (branch.inspect().unclean, branch.inspect(earlier=(first,)).unclean) == ("", "customers.csv")


@pytest.mark.parametrize("own_edit", ["echo y > work.txt", "sed -i 's/line 29/mine/' notes.txt"])
def test_a_soft_reset_onto_a_base_that_has_moved_undoes_it(branch, own_edit):
    branch.commit(own_edit)
    branch.commit("sed -i 's/line 1$/theirs/' notes.txt; echo x > theirs.txt", on="main")
    assert branch.flags() == []
    branch.commit("git reset -q --soft main")
    assert branch.flags() == [("undoes_base", "notes.txt"), ("undoes_base", "theirs.txt")]


@pytest.mark.parametrize("rewrite", ["git reset -q --hard HEAD^", "git rm -q oops.txt; git commit -q --amend -m Less"])
def test_what_the_base_has_dropped_is_not_brought_back_unseen(branch, rewrite):
    branch.commit("echo x > oops.txt; echo y > fine.txt", on="main")
    branch.commit("git merge -q main; echo y > work.txt")
    branch.do("git switch -q main; git commit -q --amend -m Reworded")
    assert branch.flags() == []
    branch.do(rewrite)
    assert ("undoes_base", "oops.txt") in branch.flags()


def test_a_name_that_is_no_text_and_a_flood_of_files_give_a_few_flags_on_one_line_each(branch):
    for number in range(40):
        write(branch.root / "auth" / os.fsdecode(b"\xff\n\x1b%d" % number), "x\n")
    branch.commit(":")
    flags = branch.inspect().flags
    assert flags[-1].summary == "and 30 more files" and all(flag.summary.isprintable() for flag in flags)
