import pytest

from lab.errors import OverseerError
from lab.roots import TOPOLOGY_FILE
from lab.topology import load_topology
from overseer.setup import listing
from tests.support.agents import scripted, state
from tests.support.world import write

TEXT = "# Mine\r\ntopology:\r\n  projects:\r\n    - {id: api, path: ../api}  # first\r\nagents: {}\r\n"


def test_adding_and_removing_keep_the_file_its_link_and_its_mode(world):
    lab, web = world.lab("api"), world.repo("web")
    real = write(world.home / "lab.yml", TEXT)
    real.chmod(0o640)
    (lab / TOPOLOGY_FILE).unlink()
    (lab / TOPOLOGY_FILE).symlink_to(real)
    world.git(web, "worktree", "add", "-q", "../web-fix")

    assert world.json("projects", "add", "../web", "--dry-run", cwd=lab)["status"] == "dry_run"
    assert real.read_bytes() == TEXT.encode()
    report = world.json("projects", "add", "../web-fix", "../web", "../api", cwd=lab)
    assert [(each["id"], each["changed"]) for each in report["projects"]] == [("web", True), ("api", False)]
    assert real.read_bytes().decode() == TEXT.replace("agents", "    - {id: web, path: ../web}\r\nagents")
    world.run("projects", "remove", "web", cwd=lab)
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (TEXT.encode(), 0o640)


def test_additions_at_once_all_arrive_under_free_ids(world):
    lab = world.lab("api")
    roots = [world.repo(name) for name in ("old/api", "overseer", "a.b", "x/a_b")]
    for process in [world.spawn("projects", "add", root, cwd=lab) for root in roots]:
        assert (process.communicate()[1], process.returncode) == ("", 0)
    projects = {project.root: project.id for project in load_topology(lab)}
    assert projects.keys() == {world.folder / "api", *roots} and projects[roots[0]] == "old-api"


@pytest.mark.parametrize(
    "paths, name, words",
    [
        (["web", "nowhere"], None, "there is no folder"),
        (["web", "home"], None, "not the top of a git repository"),
        (["web"], "api", "duplicate id"),
        (["web"], "overseer", "the lab's own agent"),
        (["web"], "", "nothing was added"),
        (["api"], "other", "already listed as 'api'"),
    ],
)
def test_a_refused_addition_changes_nothing(world, paths, name, words):
    lab = world.lab("api")
    world.repo("web")
    before = (lab / TOPOLOGY_FILE).read_bytes()
    with pytest.raises(OverseerError, match=words):
        listing.add(lab, [world.folder / path for path in paths], name, dry_run=False)
    assert (lab / TOPOLOGY_FILE).read_bytes() == before


def test_a_removed_project_keeps_its_agent_and_an_unknown_id_removes_nothing(world):
    lab = world.lab("api", settings=scripted())
    world.run("start", "--reconcile", cwd=lab)
    assert "Did you mean 'api'?" in world.run("projects", "remove", "api", "apy", cwd=lab, code=1).stderr
    assert "overseer stop api" in world.run("projects", "remove", "api", cwd=lab).stdout
    assert load_topology(lab) == () and state(world.folder / "api").agent != "dead"
