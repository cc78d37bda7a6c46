import os

import anyio
import pytest

from lab.forges.model import ForgeError
from lab.forges.tokens import find_token
from lab.settings.sections import Server
from tests.support.world import write


@pytest.fixture(autouse=True)
def no_real_gh(world):
    os.environ["PATH"] = str(world.bin)


def secret(url, kind="github", **fields):
    token = anyio.run(find_token, Server(kind=kind, url=url, **fields))
    return token and token.secret


def install_gh(world):
    write(world.bin / "gh", '#!/bin/sh\necho "${GH_TOKEN:-${GITHUB_TOKEN:-login-$4}}"\n').chmod(0o755)


def test_github_looks_where_gh_does(world):
    with pytest.raises(ForgeError, match="GH_TOKEN, or run 'gh auth login"):
        secret("https://github.com")
    install_gh(world)
    assert secret("https://github.com") == "login-github.com"
    os.environ.update(GITHUB_TOKEN="second\r\n", GH_TOKEN="")
    assert secret("https://github.com") == "second"
    os.environ["GH_TOKEN"] = "first"
    assert secret("https://github.com") == "first"


@pytest.mark.parametrize(
    "host", ["git.example.test:8443", "github.com.example.test", "team.ghe.com.example.test", "notghe.com"]
)
def test_no_other_host_gets_the_token_for_github_com(world, host):
    os.environ.update(GH_TOKEN="public", GITHUB_TOKEN="public")
    install_gh(world)
    assert secret(f"https://{host}") == f"login-{host}"
    assert secret(f"https://{host}", "gitea") is None
    os.environ["GITHUB_ENTERPRISE_TOKEN"] = "enterprise"
    assert secret(f"https://{host}") == "enterprise"


def test_a_host_that_github_runs_gets_gh_token_and_never_an_enterprise_servers(world):
    os.environ["GH_ENTERPRISE_TOKEN"] = "enterprise"
    write(world.bin / "gh", '#!/bin/sh\necho "${GH_ENTERPRISE_TOKEN:-login-$4}"\n').chmod(0o755)
    assert secret("https://team.ghe.com") == "login-team.ghe.com"
    os.environ["GH_TOKEN"] = "public"
    assert secret("https://team.ghe.com") == "public"
    assert secret("http://team.ghe.com") != "public"


@pytest.mark.parametrize(
    ("name", "value"), [("WORK", ""), ("WORK", "s3cret\nmore"), ("WORK", "s3creté"), ("ghp_s3cret", "")]
)
def test_a_named_variable_never_falls_back_and_is_never_quoted(name, value):
    os.environ.update({"GH_TOKEN": "public", name: value})
    with pytest.raises(ForgeError) as caught:
        secret("https://github.com", token_env=name)
    assert caught.value.kind == "auth"
    assert "s3cret" not in str(caught.value)
