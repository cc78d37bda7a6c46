import pytest

from lab.errors import OverseerError
from lab.forges.addresses import BadEntry, Entry, default_repo, parse_entry, site
from lab.forges.github_api import endpoints
from lab.settings.sections import Server

SERVERS = {
    "work": Server(kind="gitea", url="https://git.example.test/"),
    "sub": Server(kind="forgejo", url="https://git.example.test/forge"),
    "port": Server(kind="gitea", url="http://git.example.test:3000/api/v1"),
    "github": Server(kind="github", url="https://github.com"),
}


@pytest.mark.parametrize(
    ("written", "entry"),
    [
        ("https://github.com/team/api/pull/7", Entry("github", "team/api", 7)),
        (" HTTPS://www.GitHub.com/Team/API/pull/7/files?w=1#diff ", Entry("github", "team/api", 7)),
        ("https://git.example.test:443/team/api/pulls/7", Entry("work", "team/api", 7)),
        ("https://git.example.test/forge/team/api/pulls/7/", Entry("sub", "team/api", 7)),
        ("http://git.example.test:3000/team/.api/pulls/7", Entry("port", "team/.api", 7)),
        ({"server": "Work", "repo": "Team/API.git", "number": "#7"}, Entry("work", "team/api", 7)),
        ({"server": "work", "repo": None, "number": 7}, Entry("work", None, 7)),
    ],
)
def test_entries_as_people_write_them(written, entry):
    assert parse_entry(written, SERVERS) == entry


@pytest.mark.parametrize(
    ("written", "server", "words"),
    [
        (7, None, "not a pull request"),
        ("team/api#7", None, "not a pull request"),
        ("https://me:s3cret@github.com.example.test/a/b/pull/1", None, "'github.com.example.test'"),
        ("https://[broken/a/b/pull/1", None, "no server"),
        ("https://me:s3cret@github.com/a/b/issues/1", "github", "not to a pull request"),
        ("https://github.com/a/../pull/1", "github", "not to a pull request"),
        ({"number": 7}, None, "does not name a server"),
        ({"server": "wrok", "number": 7}, "wrok", "Did you mean 'work'?"),
        ({"server": "work", "nubmer": 7}, "work", "Did you mean 'number'?"),
        *(({"server": "work", "number": n}, "work", "number") for n in (None, 0, -1, True, 1.5, "x", 2**31)),
        *(({"server": "work", "number": 1, "repo": r}, "work", "OWNER/NAME") for r in ("a", "../a", "a/b?c", [])),
    ],
)
def test_a_bad_entry_says_why_and_whose_it_is(written, server, words):
    with pytest.raises(BadEntry) as caught:
        parse_entry(written, SERVERS)
    assert caught.value.server == server
    assert words in str(caught.value)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    ("server", "url"),
    [
        ("github", "git@github.com:Team/api.git"),
        ("github", "ssh://git@ssh.github.com:443/team/api"),
        ("work", "https://me:s3cret@git.example.test/team/api.git/"),
        ("sub", "https://git.example.test/forge/team/api"),
        ("sub", "git.example.test:team/api"),
        ("port", "ssh://git@git.example.test:2222/team/api.git"),
    ],
)
def test_the_default_repository_is_the_remote_on_that_server(world, server, url):
    root = world.repo("api")
    world.git(root, "remote", "add", "origin", "https://elsewhere.example.test/other/api")
    world.git(root, "remote", "add", "forge", url)
    assert default_repo(root, SERVERS[server]) == "team/api"


def test_among_several_remotes_only_origin_is_chosen(world):
    root = world.repo("api")
    with pytest.raises(OverseerError, match="no git remote"):
        default_repo(root, SERVERS["github"])
    for name in ("mine", "theirs"):
        world.git(root, "remote", "add", name, f"git@github.com:{name}/api")
    with pytest.raises(OverseerError, match="mine/api, theirs/api"):
        default_repo(root, SERVERS["github"])
    world.git(root, "remote", "rename", "theirs", "origin")
    assert default_repo(root, SERVERS["github"]) == "theirs/api"


@pytest.mark.parametrize(
    ("url", "rest", "graphql"),
    [
        ("https://github.com", "https://api.github.com", "https://api.github.com/graphql"),
        ("http://api.github.com/", "https://api.github.com", "https://api.github.com/graphql"),
        ("https://team.ghe.com", "https://api.team.ghe.com", "https://api.team.ghe.com/graphql"),
        ("https://example.test/api/v3/", "https://example.test/api/v3", "https://example.test/api/graphql"),
    ],
)
def test_where_githubs_apis_are(url, rest, graphql):
    assert endpoints(site(Server(kind="github", url=url))) == (rest, graphql)
