"""A browser login of the real `glab`, which the stand-in for GitLab lets expire and renews."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import autopilot
from tests.support.gitlab import running_gitlab
from tests.support.loopback import make_certificate

PAST, FUTURE = "01 Jan 20 00:00 UTC", "01 Jan 60 00:00 UTC"


class Login:
    """alice's login, and a project that watches a merge request with it."""

    def __init__(self, world, gitlab):
        self.world, self.gitlab, self.root = world, gitlab, world.repo("api")
        self.host, tokens = gitlab.url.removeprefix("https://"), gitlab.log_in("alice")
        self.glab("config", "set", "--global", "check_update", "false")
        self.set(is_oauth2="true", client_id="overseer-test", oauth2_expiry_date=FUTURE)
        self.set(token=tokens["access_token"], oauth2_refresh_token=tokens["refresh_token"])
        world.settings(world.home, {"servers": {"work": {"kind": "gitlab", "url": gitlab.url}}})
        watched = {"observe": {"remote": {"pull_requests": [gitlab.open_request().url]}}}
        world.settings(self.root, autopilot.settings(sections=watched))

    def glab(self, *args):
        env = self.world.env | {"GLAB_CHECK_UPDATE": "false", "GLAB_SEND_TELEMETRY": "false"}
        subprocess.run(["glab", *args], env=env, cwd=self.world.home, capture_output=True, check=True)

    def set(self, **values):
        for key, value in values.items():
            self.glab("config", "set", "--host", self.host, key, value)

    def expire(self):
        self.gitlab.expired.add(self.gitlab.tokens["alice"])
        self.set(oauth2_expiry_date=PAST)

    def is_read(self):
        rows = self.world.json("observe", cwd=self.root, code=None)["rows"]
        return "pr:work/team/tools/api#1" in [row["key"] for row in rows]

    @property
    def renewals(self):
        return sum(each.path == "/oauth/token" for each in self.gitlab.requests)


@pytest.fixture
def login(world, tools):
    (world.bin / "glab").symlink_to(tools / "glab/bin/glab")
    certificate = make_certificate(world.folder)  # glab renews only over HTTPS.
    world.env["SSL_CERT_FILE"] = str(certificate)
    with running_gitlab(certificate) as gitlab:
        yield Login(world, gitlab)


def test_an_expired_login_is_renewed_once_for_all_processes(login):
    assert login.is_read() and login.renewals == 0
    login.expire()
    login.gitlab.interfere = lambda request: time.sleep(1) if request.path == "/oauth/token" else None
    with ThreadPoolExecutor() as pool:
        assert all(pool.map(lambda _: login.is_read(), range(3)))
    assert login.renewals == 1 and all(each.user for each in login.gitlab.requests if "/api/" in each.path)


def test_a_login_that_expires_during_a_command_is_renewed_after_the_401(login):
    def expire_once(request):
        if request.path.endswith("/discussions") and not login.renewals:
            login.expire()

    login.gitlab.interfere = expire_once
    rows = login.world.json("observe", cwd=login.root)["rows"]
    assert "pr-activity:work/team/tools/api#1" in [row["key"] for row in rows] and login.renewals == 1


def test_doctor_recommends_a_personal_token_and_says_why_a_renewal_failed(login):
    def doctor():
        return " ".join(login.world.run("doctor", cwd=login.root, code=None).stdout.split())

    assert "give `glab auth login` a personal access token" in doctor()
    login.expire()
    login.gitlab.refresh_tokens.clear()
    said = doctor()
    assert "could not renew" in said and "invalid_grant" in said and f"glab auth login --hostname {login.host}" in said
    assert login.gitlab.tokens["alice"] not in said
    login.set(is_oauth2="false", token=login.gitlab.tokens["bob"])
    said = doctor()
    assert "personal access token" not in said and "its pull requests can be read" in said
