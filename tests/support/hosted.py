"""The git side of a stand-in forge: a bare repository that it reads branches from, and merges in."""

import os
import subprocess

_IDENTITY = {f"GIT_{who}_{what}": "forge@example.test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}


class Bare:
    def __init__(self, path):
        self.path = path

    def run(self, *args):
        env = {**os.environ, **_IDENTITY}
        return subprocess.run(["git", "-C", self.path, *args], capture_output=True, text=True, env=env)

    def git(self, *args):
        done = self.run(*args)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def tip(self, branch):
        return self.git("rev-parse", f"refs/heads/{branch}")

    def take(self, source, branch):
        """Return the tip of a branch of this repository or of a fork, whose commits are fetched."""
        head = source.tip(branch)
        if source is not self:
            self.git("fetch", "-q", source.path, head)
        return head

    def conflicts(self, base, head):
        return self.run("merge-tree", "--write-tree", base, head).returncode == 1

    def is_behind(self, base, head):
        return self.run("merge-base", "--is-ancestor", base, head).returncode == 1

    def merge(self, base, head, squash, message):
        tree = self.git("merge-tree", "--write-tree", base, head)
        commit = self.git("commit-tree", tree, "-p", base, *([] if squash else ["-p", head]), "-m", message)
        self.git("update-ref", f"refs/heads/{base}", commit)
        return commit
