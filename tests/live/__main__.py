"""`make test-live`: a round trip on a real forge, in a scratch repository that the caller names."""

import os
import sys
import tempfile
from pathlib import Path

import anyio

from lab.forges.addresses import parse_repo
from lab.forges.tokens import Token
from lab.settings.sections import Server
from lab.system.git import git
from tests.support.round_trip import round_trip

NAMES = ("LIVE_KIND", "LIVE_URL", "LIVE_REPO", "LIVE_REMOTE", "LIVE_TOKEN")


def main():
    missing = [name for name in NAMES if not os.environ.get(name)]
    if missing:
        sys.exit(f"Set {', '.join(missing)}. See docs/reference/supported.md.")
    kind, url, name, remote, secret = (os.environ[name] for name in NAMES)
    server, branch = Server(kind=kind, url=url), f"overseer-test/{os.urandom(4).hex()}"
    repo = parse_repo(name, server) or sys.exit("Write LIVE_REPO as OWNER/NAME.")
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        git(root, "clone", "--quiet", "--", remote, ".", timeout=300)
        base, file = git(root, "branch", "--show-current"), f"{branch.replace('/', '-')}.txt"
        (root / file).write_text("Written by a test of Overseer.\n")
        git(root, "add", file)
        git(root, "commit", "--quiet", "-m", "Add a file")
        git(root, "push", "--quiet", "origin", f"HEAD:refs/heads/{branch}", timeout=300)
        head = git(root, "rev-parse", "HEAD")
        anyio.run(round_trip, server, Token(secret, "LIVE_TOKEN"), repo, base, branch, head, root)
    print(f"Passed. A pull request from {branch} is merged in {repo}, and one issue is left open.")


main()
