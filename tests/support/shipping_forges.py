"""A project that ships to a forge through real git, and what people and CI do on each kind of forge."""

import shutil

from tests.support import autopilot
from tests.support.hosted import Bare
from tests.support.trackers import write_task
from tests.support.world import write

# Stands in for ssh and for a host alias in its settings: `forge-alias:PATH` leads to a bare repository.
_SSH = """#!/bin/sh
case " $* " in *" -G "*) echo "hostname 127.0.0.1" && exit ;; esac
for command; do :; done
cd {folder} && exec sh -c "git ${{command#git-}}"
"""


class Site:
    """alice ships, and is an admin. bob may write and carol may only read."""

    number = 1

    def configure(self, *tasks, user="alice", ship=None, **options):
        world, server = self.world, {"kind": self.kind, "url": self.server.url, "token_env": "FORGE_TOKEN"}
        world.settings(world.home, {"servers": {"work": server}})
        world.env["FORGE_TOKEN"] = self.server.tokens[user]
        ship, eyes = {"server": "work", **(ship or {})}, {"remote_interval": 1}
        world.settings(self.root, autopilot.settings(ship=ship, eyes=eyes, **options))
        for task in tasks:
            write_task(self.root, task, f"# Task {task}")

    def tip(self, branch, remote="origin"):
        return self.world.git(self.root, "ls-remote", remote, f"refs/heads/{branch}").partition("\t")[0]

    def move_base(self, name="theirs.txt"):
        """Commit to the base on the forge, from another checkout."""
        git, folder = self.world.git, self.world.folder / "elsewhere"
        git(self.root, "worktree", "add", "-q", "--detach", folder, self.tip("main"))
        git(folder, "add", write(folder / name, "Theirs.\n"))
        git(folder, "commit", "-qm", "Move the base")
        git(folder, "push", "-q", "origin", "HEAD:refs/heads/main")
        git(self.root, "worktree", "remove", folder)
        return self.tip("main")


class GiteaSite(Site):
    kind = "gitea"

    def __init__(self, world, gitea):
        self.world, self.server, self.repo = world, gitea, gitea.repo(world)
        self.name, self.root = self.repo.name, self.repo.root

    def protect(self, check="ci", **more):
        rule = {"rule_name": "main", "enable_push": True, "enable_status_check": True, "status_check_contexts": [check]}
        self.repo.api("POST", "branch_protections", rule | more)

    def check(self, commit, passed, name="ci"):
        state = {True: "success", False: "failure", None: "pending"}[passed]
        self.repo.api("POST", f"statuses/{commit}", {"context": name, "state": state, "description": "3 tests ran"})

    def review(self, event, user="bob", inline=None, body="A review"):
        comments = [{"path": "t1.txt", "new_position": 1, "body": inline}] if inline else []
        self.repo.api(
            "POST", f"pulls/{self.number}/reviews", {"event": event, "body": body, "comments": comments}, user
        )

    def fork(self):
        """Make carol's fork the checkout's `origin`, with no remote for the repository itself."""
        name = self.repo.api("POST", "forks", {}, "carol")["full_name"]
        url, header = self.server.url, f"Authorization: token {self.server.tokens['carol']}"
        self.repo.git("remote", "set-url", "origin", f"{url}/{name}.git")
        self.repo.git("config", f"http.{url}/.extraHeader", header)
        return name


class _StandIn(Site):
    def __init__(self, world, server):
        self.world, self.server, self.root = world, server, world.repo("api")
        self.repo = self.hosted(self.name)
        ssh = write(world.folder / "ssh", _SSH.format(folder=world.folder / "hosted"))
        ssh.chmod(0o755)
        world.git(self.root, "config", "core.sshCommand", str(ssh))
        world.git(self.root, "remote", "add", "origin", f"git@forge-alias:{self.name}.git")

    def hosted(self, name):
        repo = self.create(name)
        repo.bare = Bare(self.world.folder / "hosted" / f"{name}.git")
        self.world.call(shutil.which("git"), "clone", "-q", "--bare", self.root, repo.bare.path)
        return repo

    def fork(self, name="carol/api"):
        """Add a fork as the remote `mine`."""
        self.hosted(name).parent = self.repo
        self.world.git(self.root, "remote", "add", "mine", f"git@forge-alias:{name}.git")


class GitHubSite(_StandIn):
    kind, name = "github", "team/api"

    def create(self, name):
        return self.server.repo(name)

    @property
    def pull(self):
        return self.repo.pulls[self.number].refreshed()


class GitLabSite(_StandIn):
    kind, name = "gitlab", "team/tools/api"

    def create(self, name):
        return self.server.project(name)

    @property
    def pull(self):
        return self.repo.requests[self.number].refreshed()
