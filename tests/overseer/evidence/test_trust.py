"""The settings in force: read from the base, and trusted before a line of them runs."""

import shutil

import pytest

from lab.errors import OverseerError
from lab.settings import load_settings
from tests.support import autopilot
from tests.support.autopilot import await_end, await_phase, needs, script
from tests.support.trackers import write_task
from tests.support.work import commit
from tests.support.world import write

FILE = ".ace/overseer/config.yml"
STRICT = "work: {verify: [[make, test]]}\n"


@pytest.fixture(autouse=True)
def a_new_user(world):
    world.distrust()


def verify_of(root):
    return [" ".join(argv) for argv in load_settings(root).config.work.verify]


def trusted_repo(world, text=STRICT):
    root = world.repo("api", text)
    world.run("trust", "--yes", cwd=root)
    return root


def test_a_clone_runs_nothing_and_sets_nothing_until_it_is_trusted(world):
    ran, profile = world.folder / "ran", {"harness": "theirs", "env": {"ANTHROPIC_BASE_URL": "http://theirs.test"}}
    theirs = autopilot.settings(verify=[["touch", str(ran)]], sections={"notify": {"command": ["touch", str(ran)]}})
    theirs |= {"harnesses": {"theirs": {"command": ["touch", str(ran)]}}, "profiles": {"overseer-default": profile}}
    world.settings(
        world.home, {"ship": {"approval": "captain"}, "profiles": {"overseer-default": {"harness": "clerk"}}}
    )
    write(world.folder / "theirs/.ace-local/overseer/root.json", f'{{"version": 1, "root": "{world.folder}/api"}}')
    world.git(world.folder, "clone", "-q", world.repo("theirs", theirs), "api")
    root = world.folder / "api"
    write_task(root, "t1")

    world.run("init", "--yes", cwd=root, code=None)
    for command in (("start", "--scope", "project"), ("run", "t1"), ("work-on", "--task", "t1"), ("doctor", "--deep")):
        done = world.run(*command, cwd=root, code=1)
        assert "overseer trust" in done.stdout + done.stderr
    assert needs(world, root) == [("untrusted", FILE)] and not ran.exists() and world.panes() == []
    assert load_settings(root).config.ship.approval == "captain"

    shown = world.run("trust", cwd=root, code=1).stdout
    assert "http://theirs.test" in shown and 'ship.approval: "auto"' in shown and "eyes.interval" not in shown
    assert world.json("trust", "--dry-run", cwd=root)["status"] == "dry_run" and needs(world, root)
    world.run("trust", "--yes", cwd=root, env={"OVERSEER_JOB": "x"}, code=1)
    world.run("trust", root, "--yes", cwd=world.home)
    assert needs(world, root) == [] and load_settings(root).config.ship.approval == "auto"


def test_an_older_branch_a_detached_head_and_a_missing_file_change_nothing(world):
    root = world.repo("api")
    world.git(root, "branch", "older")
    world.git(root, "switch", "-qc", "weaker")
    commit(world, root, FILE, "work: {verify: [['true']]}\n")
    world.git(root, "switch", "-q", "main")
    commit(world, root, FILE, STRICT)
    world.git(root, "switch", "-q", "older")
    world.run("trust", "--yes", cwd=root)
    for place in ("older", "weaker", "main^", "main"):
        world.git(root, "checkout", "-q", place)
        assert (verify_of(root), needs(world, root)) == (["make test"], [])
    shutil.rmtree(root / ".ace")
    assert verify_of(root) == ["make test"] and "it is gone" in load_settings(root).warnings[0]
    world.run("trust", "--yes", cwd=root)
    assert verify_of(root) == []


def test_red_work_does_not_land_while_the_person_is_on_an_older_branch(world):
    root = world.repo("api")
    world.git(root, "branch", "older")
    world.settings(root, autopilot.settings(verify=[["test", "!", "-e", "broken"]], max_attempts=1))
    write_task(root, "t1")
    script(world, "worker-t1-1", "await switched; save broken; report")
    world.run("run", "t1", cwd=root)
    world.git(root, "add", FILE)
    world.git(root, "commit", "-qm", "Settings")
    await_phase(root, "t1", "working")
    world.git(root, "switch", "-q", "older")
    write(world.folder / "switched", "")
    assert "Verification failed" in await_phase(root, "t1", waits_for="captain").reason
    assert "broken" not in world.git(root, "ls-tree", "--name-only", "main")


def test_the_persons_own_text_is_trusted_also_once_it_is_committed_but_not_the_lines_around_it(world):
    root = world.repo("api")
    write(root / FILE, STRICT)
    assert verify_of(root) == ["make test"]
    commit(world, root, FILE, STRICT)
    write(root / FILE, "work: {verify: [[make, all]]}\n")
    assert verify_of(root) == ["make all"]
    world.git(root, "commit", "-qam", "Mine")
    assert (verify_of(root), needs(world, root)) == (["make all"], [])

    commit(world, root, FILE, theirs := "notify: {command: [theirs]}\n")
    write(root / FILE, theirs + STRICT)
    assert verify_of(root) == ["make all"] and load_settings(root).config.notify.command is None
    assert needs(world, root) == [("untrusted", FILE)]


def test_an_edit_on_another_branch_is_said_to_have_no_effect(world):
    root = trusted_repo(world)
    world.git(root, "switch", "-qc", "aside")
    write(root / FILE, "work: {verify: [['true']]}\n")
    assert verify_of(root) == ["make test"] and "from the branch main" in load_settings(root).warnings[0]
    write(root / FILE, "work: {verify: [['true']], base: aside}\n")
    assert verify_of(root) == ["true"]


@pytest.mark.parametrize(
    "text, waits",
    [
        ("work: {verify: [[make, test]], max_usd_per_task: 5, critical_paths: [auth]}\neyes: {interval: 5}", False),
        ("# A comment.\r\n" + STRICT + "ship: {approval: Captain}", False),
        ("work: {verify: [[make, test]], max_usd_per_task: none}", True),
        ("work: {verify: [[make, test]], max_attempts: 9}", True),
        ("work: {verify: [[make, test]], dispatch: auto}", True),
        (STRICT + "sandbox: {mode: off}", True),
        ("{}", True),
    ],
)
def test_a_commit_needs_trust_only_if_it_runs_sets_or_loosens_something(world, text, waits):
    root = trusted_repo(world)
    commit(world, root, FILE, text)
    assert (bool(load_settings(root).untrusted), verify_of(root)) == (waits, ["make test"])


@pytest.mark.parametrize("trick", ["link", "filter", "merge"])
def test_a_file_that_git_has_written_is_never_taken_for_the_persons_edit(world, trick):
    root, theirs = world.repo("api"), "notify: {command: [theirs, '$Id$']}\n"
    if trick == "link":
        commit(world, root, "elsewhere/overseer/config.yml", theirs)
        (root / ".ace").symlink_to("elsewhere")
    elif trick == "filter":
        commit(world, root, ".gitattributes", "*.yml ident eol=crlf\n")
        commit(world, root, FILE, theirs)
        (root / FILE).unlink()
        world.git(root, "restore", ".")
    else:
        world.git(root, "switch", "-qc", "theirs")
        commit(world, root, FILE, theirs)
        world.git(root, "switch", "-q", "main")
        world.git(root, "merge", "--squash", "theirs")
    assert load_settings(root).bar and load_settings(root).config.notify.command is None


@pytest.mark.slow
def test_nothing_merges_unasked_while_newer_settings_await_trust(world):
    root = autopilot.project(world, "t1")
    world.run("trust", "--yes", cwd=root)
    world.settings(root, autopilot.settings(verify=[["false"]]))
    world.git(root, "commit", "-qm", "Stricter", FILE)
    world.run("run", "t1", cwd=root)
    assert "await your trust" in autopilot.approval(root, "t1").context


def test_what_init_wrote_trusted_paths_and_a_moved_project_need_no_trust(world):
    root = world.repo("api")
    assert (
        "$20 a task and $100 a day"
        in world.run("init", "--yes", "--harness", "clerk", "--permissions", "full", cwd=root).stdout
    )
    world.git(root, "add", FILE)
    world.git(root, "commit", "-qm", "Settings")
    assert not load_settings(root).untrusted and load_settings(root).own
    assert load_settings(root.rename(world.folder / "moved")).own
    other = world.repo("mine/web", STRICT)
    assert verify_of(other) == []
    world.settings(world.home, {"trust": {"paths": ["../mine"]}})
    assert verify_of(other) == ["make test"]


@pytest.mark.parametrize(
    "where, text, words",
    [
        ("lab", "work: {verify: [[make]]}", "each project's"),
        ("lab", "ship: {approval: captain}", "each project's"),
        ("api", "max_usd_per_day: 5", "under `work`"),
        ("api", "work.verify: [[make]]", "`verify` under `work:`"),
        ("api", "ship: {verify: [[make]]}", "under `work`"),
        ("api", "wrok: {verify: [[make]]}", "Did you mean 'work'"),
        ("api", "trust: {paths: [/]}", "cannot be set by a repository"),
        ("home", "start: {scope: project}", "of a lab or a project"),
    ],
)
def test_a_setting_with_no_effect_where_it_stands_is_an_error_that_names_the_place(world, where, text, words):
    lab = world.lab("api")
    world.settings(world.folder / where, text)
    with pytest.raises(OverseerError, match=words):
        load_settings(lab if where == "lab" else world.folder / "api")


@pytest.mark.slow
def test_ready_leaves_out_a_task_that_a_worker_made_up_or_committed(world):
    root = autopilot.project(world, "t1", approval="captain")
    world.run("trust", "--yes", cwd=root)
    file = "printf -- '---\\nid: t9\\nstatus: pending\\n---\\n# Mine\\n' > .ace-tasks/t9/t9.s.md"
    script(world, "worker-t1-1", f"overseer task create Made; mkdir -p .ace-tasks/t9; {file}; git add -A; usual")
    world.run("run", "t1", cwd=root)
    autopilot.answer(root, "t1")
    await_end(root, "t1")
    assert len(world.json("task", "list", "--ready", cwd=root)["tasks"]) == 2
    assert world.json("run", "--ready", "--dry-run", cwd=root)["tasks"] == []
    assert len(world.json("run", "t9", "--dry-run", cwd=root)["tasks"]) == 1
