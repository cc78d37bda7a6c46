"""Start a launch's app server, wait until it listens, and then exec the rest of the command.

Usage: COUNT, that many arguments for the server, and a command that holds `codex --remote ADDRESS`.
Run by path, without site-packages.
"""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence

ADDRESS = "unix://overseer"
"""A placeholder for the server's address, which is known only once it listens."""
SOCKET = "codex.sock"

_START_SECONDS = 120
_CATALOGUE_SECONDS = 30

# The server would finish its turn with nobody watching, beside the agent that replaces it. So it is tied to a pipe
# that the agent holds, which closes however that ends. It takes a first TERM as "after this turn", a second as "now".
_KEEPER = """
"$@" </dev/null &
server=$!
trap '' TERM
exec 3<&0
{ read -r _ <&3; for _ in 1 2 3 4 5 6 7 8 9 10; do kill $server || exit; sleep 0.1; done; kill -9 0; } 2>/dev/null &
wait $server
"""


def main(count: str, *words: str) -> None:
    served, agent = words[: int(count)], list(words[int(count) :])
    at = agent.index(ADDRESS)
    program = agent[at - 2]
    run = os.environ["OVERSEER_RUN"]
    socket = f"{run}/{SOCKET}"
    read_end, write_end = os.pipe()
    with open(f"{run}/codex.log", "a+", errors="replace") as log:
        argv = ["/bin/sh", "-c", _KEEPER, "overseer-keeper", program, "app-server", "--listen", f"unix://{socket}"]
        keeper = subprocess.Popen([*argv, *served], stdin=read_end, stdout=log, stderr=log, start_new_session=True)
        seen = _successors_seen(program, served)
        deadline = time.monotonic() + _START_SECONDS
        while not os.path.exists(socket):
            if keeper.poll() is not None or time.monotonic() > deadline:
                log.seek(0)
                sys.exit(f"Codex's app server did not start.\n{log.read()}")
            time.sleep(0.02)
    # Codex links our path, which may be too long for a socket's address, to a short one of its own.
    agent[at : at + 1] = [f"unix://{os.path.realpath(socket)}", *seen]
    os.set_inheritable(write_end, True)
    os.execv(agent[0], agent)


def _successors_seen(program: str, settings: Sequence[str]) -> list[str]:
    """Return the flag that marks each model's successor as seen, or else Codex opens on "Try new model".

    An account's catalogue differs from the bundled one, so this asks with the launch's own login and settings.
    """
    try:
        command = [program, "debug", "models", *settings]
        listed = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_CATALOGUE_SECONDS)
        upgrades = {model["slug"]: model.get("upgrade") for model in json.loads(listed.stdout)["models"]}
        pairs = [f"{json.dumps(old)}={json.dumps(new['model'])}" for old, new in upgrades.items() if new]
    except (subprocess.TimeoutExpired, ValueError, KeyError, TypeError):
        return []  # Most models have no successor, and the menu of one that has is reported as a dialog.
    return ["-c", f"notice.model_migrations={{{','.join(pairs)}}}"]


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    main(*sys.argv[1:])
