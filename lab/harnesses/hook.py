"""The command that an agent runs as a hook. It sends its input to the run's companion process and waits for it.

The input holds prompts and tool calls, so it travels by socket and reaches no file. The agent waits for every
hook, so this is run by path, without site-packages, and imports only what is compiled in.
"""

import _socket
import os
import sys

SOCKET = "companion.sock"
"""Always opened from inside the run's folder, whose path may be too long for a socket's address."""


def main(run: str, *variables: str) -> None:
    """Send `NAME=value` and a NUL for each of these variables, and then the input."""
    payload = os.fsencode("".join(f"{name}={os.environ.get(name, '')}\0" for name in variables))
    payload += sys.stdin.buffer.read()
    try:
        os.chdir(run)
        companion = _socket.socket(_socket.AF_UNIX)
        companion.settimeout(10)
        companion.connect(SOCKET)
        companion.sendall(payload)
        companion.shutdown(_socket.SHUT_WR)
        while answer := companion.recv(65536):  # If the courier has one.
            sys.stdout.buffer.write(answer)
    except OSError:
        pass  # The agent must work on. If the companion died, its watchdog signals that.


if __name__ == "__main__":
    main(*sys.argv[1:])
