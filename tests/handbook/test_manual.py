"""The manual says what the product does. test_handbook.py checks the commands and files that each page names."""

import re
import runpy
import shlex

import pytest

from lab.plans.records import open_plans
from tests.support.autopilot import COWORKER, approval, await_end, script
from tests.support.plans import await_plan, by_key, plan_file, task
from tests.support.world import REPOSITORY, write

DOCS = REPOSITORY / "docs"
PAGES = sorted([REPOSITORY / "README.md", *DOCS.glob("**/*.md")])
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def test_the_reference_is_current():
    pages = runpy.run_path(DOCS / "generate.py")["pages"]()
    stale = [name for name, text in pages.items() if (DOCS / "reference" / name).read_text() != text]
    assert stale == [], "run `make schemas`"


def anchors(page):
    headings = re.findall(r"^#+ (.+)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def broken_links(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", FENCED.sub("", page.read_text())):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"{path}#{anchor}".rstrip("#")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_every_link_leads_to_a_file_and_a_heading(page):
    assert list(broken_links(page)) == []


def test_the_check_of_links_finds_mistakes(world):
    page = write(world.folder / "a.md", "# A `b`, c\n```\n# d\n```\n[1](#a-b-c) [2](a.md#d) [3](b.md) [4](https://x)")
    assert list(broken_links(page)) == ["a.md#d", "b.md"]


TASK, PLAN = "8r6.t.hl3", "k7rdw"
"""The ids in the tutorial."""
VARYING = (r"\b[0-9a-f]{12}\b", r"\b[A-Z][a-z]{2} \d\d:\d\d\b", r"\b\d+[sm]\b")
"""Commits, times and ages."""

APP = 'def index():\n    return 200, "Hello"\n\n\nROUTES = {\n    "/": index,\n}\n'
LIMITS = """from collections import Counter

seen = Counter()


def count(key):
    seen[key] += 1
    return seen[key]
"""
REPLY = """

def handle(path, key):
    from limits import count

    status, body = ROUTES[path]()
    return (429, "Slow down") if count(key) > 100 else (status, body)
"""


def unit_test(module, *lines):
    body = "".join(f"        {line}\n" for line in lines)
    return f"import unittest\n\nimport {module}\n\n\nclass Test(unittest.TestCase):\n    def test(self):\n{body}"


def committing(world, name, files, summary):
    """Shell for a worker that commits these files."""
    for path, text in files.items():
        write(world.folder / "changes" / name / path, text)
    return f'cp "$TEST_WORLD/changes/{name}"/* . && git add . && git commit -qm {name} && report success "{summary}"'


def new_users_project(world):
    """Make a repository and script the plan's agents. Returns the script for the first task's worker."""
    world.trusted = []
    profiles = {"overseer-default": {"harness": "coworker"}}
    world.settings(world.home, {"harnesses": {"coworker": {"command": [COWORKER]}}, "profiles": profiles})
    write(world.folder / "api/Makefile", "test:\n\tpython3 -B -m unittest\n")
    write(world.folder / "api/app.py", APP)
    write(world.folder / "api/test_app.py", unit_test("app", "assert app.index()[0] == 200"))
    world.repo("api")

    healthy = APP.replace("}", '    "/health": lambda: (200, "ok"),\n}')
    health = {"app.py": healthy, "test_health.py": unit_test("app", 'assert app.ROUTES["/health"]()[0] == 200')}
    count = {"limits.py": LIMITS, "test_limits.py": unit_test("limits", 'assert limits.count("a") == 1')}
    flood = 'replies = [app.handle("/", "b")[0] for _ in range(101)]', "assert replies[-2:] == [200, 429]"
    reply = {"app.py": healthy + REPLY, "test_reply.py": unit_test("app", *flood)}
    plan = plan_file(world, task("count", title="Count requests"), task("reply", title="Answer 429", after=["count"]))
    script(world, "goal-planner", f"overseer plan submit {plan}")
    by_key(world, "worker", "count", committing(world, "count", count, "Counts by key."))
    by_key(world, "worker", "reply", committing(world, "reply", reply, "Answers 429."))
    return committing(world, "health", health, "Added /health, with a test.")


def blocks(language, text):
    return [body for kind, body in FENCED.findall(text) if kind == language]


def is_shown_as(printed, shown):
    """Whether a page shows this output. In the page, a line of `...` stands for any lines."""

    def lines(text):
        return [" ".join(re.sub("|".join(VARYING), "*", line).split()) for line in text.splitlines()]

    pattern = "".join(r"(.*\n)*" if line == "..." else re.escape(line) + "\n" for line in lines(shown))
    return bool(re.fullmatch(pattern, "".join(line + "\n" for line in lines(printed))))


def test_output_may_differ_only_in_commits_times_and_what_the_page_leaves_out():
    shown = "At 9408159af2b3, 2m ago\n...\n2 passed\n"
    assert is_shown_as("At 56bc24894110,  0s ago\none\ntwo\n2 passed\n", shown)
    assert not is_shown_as("At 56bc24894110, 0s ago\n3 passed\n", shown)
    assert not is_shown_as("At 56bc24894110, 0s ago\n2 passed\nA warning\n", shown)


class Reader:
    """Types the tutorial's commands in their order, and compares what they print with the page."""

    def __init__(self, world, root, page):
        self.world, self.root = world, root
        steps = re.split(r"^\$ ", "".join(blocks("console", page)), flags=re.MULTILINE)[1:]
        self.steps = [step.split("\n", 1) for step in steps]
        self.real = {"/home/me/code": str(world.folder), "(claude)": "(coworker)"}
        """What stands here for each name in the page."""
        self.outputs = []

    def as_here(self, text):
        for shown, real in self.real.items():
            text = text.replace(shown, real)
        return text

    def type_through(self, beginning):
        """Run the next commands, up to the first that begins so. Returns what that one printed."""
        while True:
            command, shown = self.steps.pop(0)
            done = self.world.run(*shlex.split(self.as_here(command))[1:], cwd=self.root)
            self.outputs.append((command, done.stdout + done.stderr, shown))
            if command.startswith(f"overseer {beginning}"):
                return done.stdout

    def differences(self):
        wrong = (each for each in self.outputs if not is_shown_as(each[1], self.as_here(each[2])))
        return "".join(f"$ {command}\n{printed}" for command, printed, _ in wrong)


@pytest.mark.slow
def test_the_tutorial_runs_as_it_is_shown(world):
    first_worker, root = new_users_project(world), world.folder / "api"
    page = (DOCS / "get-started.md").read_text()
    reader = Reader(world, root, page)

    def commits_on_main():
        return world.git(root, "log", "--reverse", "--no-merges", "--format=%s", "main").split()

    name = reader.real[TASK] = reader.type_through("task create").split()[1]
    script(world, f"worker-{name}-1", first_worker)
    reader.type_through("run")
    approval(root, name)
    assert commits_on_main() == ["Begin"]
    reader.type_through("approve")
    await_end(root, name)
    assert commits_on_main() == ["Begin", "health"]

    reader.type_through("plan new")
    plan = reader.real[PLAN] = open_plans(root)[0].id
    script(world, f"reviewer-plan-{plan}-1", "report success 'It meets the goal.'")
    await_plan(root, plan, "proposed")
    reader.type_through("approve")
    await_plan(root, plan, "awaiting_approval")
    assert commits_on_main() == ["Begin", "health"]
    reader.type_through("approve")
    await_plan(root, plan, "done")
    assert commits_on_main() == ["Begin", "health", "count", "reply"]
    world.call("make", "test", cwd=root)
    assert reader.steps == []
    if differences := reader.differences():
        pytest.fail(f"get-started.md shows something else for:\n{differences}", pytrace=False)

    for line in "".join(blocks("sh", page.partition("## Uninstall")[2])).splitlines():
        if line.startswith("overseer "):
            world.run(*shlex.split(line, comments=True)[1:], cwd=root)
        elif not line.startswith("pipx "):
            world.call("sh", "-c", line, cwd=root)
    assert world.git(root, "status", "--porcelain", "--ignored") == ""
    assert world.git(root, "for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert len(world.git(root, "worktree", "list").splitlines()) == 1
    assert [path for path in world.files_at_home() if "overseer" in path] == []
