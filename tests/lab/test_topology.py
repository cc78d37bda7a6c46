import pytest

from lab.errors import OverseerError
from lab.roots import find_root
from lab.topology import load_topology
from tests.support.world import write


def projects(world, text):
    write(world.folder / "lab/.ace/lab/config.yml", text)
    return load_topology(world.folder / "lab")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", ":1: the file has no 'topology'"),
        ("schema_version: 2\ntopology: {}", ":1: schema_version is not valid"),
        (
            "topology:\n  project:\n  - {id: a, path: a}",
            ":2: unknown key 'project' in topology. Did you mean 'projects'",
        ),
        ("topology:\n  projects: api", ":2: topology.projects has the wrong type"),
        ("topology:\n  projects:\n  - {path: a}", ":3: topology.projects.0 has no 'id'"),
        ("topology:\n  projects:\n  - {id: a.b, path: a}\n  - {id: a_b, path: b}", ":4: duplicate id: 'a_b'"),
        ("topology:\n  projects:\n  - {id: overseer, path: a}", "the lab's own agent"),
    ],
)
def test_a_bad_topology_is_refused_whole(world, text, words):
    with pytest.raises(OverseerError, match=words):
        projects(world, text)


def test_a_bad_entry_is_its_own_problem(world):
    api = world.repo("home/api")
    (api / "src").mkdir()
    entries = [{"id": "010", "path": "~/api", "owner": "ace"}, {"id": "again", "path": "../home/api"}]
    entries += [{"id": "inner", "path": "~/api/src"}, {"id": "api"}]
    good, *bad = projects(world, {"topology": {"projects": entries, "agents": []}, "authorization": {}})
    assert (good.id, good.root, good.problem) == ("010", api, None)
    for project, words in zip(bad, ("already listed as '010'", "not the top of a git", "has no 'path'"), strict=True):
        assert words in project.problem


def test_the_root_is_the_nearest_lab_or_main_checkout(world):
    lab, api = world.lab(), world.repo("lab/api")
    world.git(api, "worktree", "add", "-q", "../linked")
    world.git(api, "-c", "protocol.file.allow=always", "submodule", "add", "-q", world.repo("library"), "library")
    for folder, root in {"notes": lab, "api/src": api, "linked/src": api, "api/library/src": api / "library"}.items():
        (lab / folder).mkdir()
        assert find_root(lab / folder) == root
    assert find_root(world.home) == world.home
    world.git(api / "library", "worktree", "add", "-q", lab / "of-the-submodule")
    assert find_root(lab / "of-the-submodule") == api / "library"
