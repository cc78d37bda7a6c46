"""Run a job's commands in its sandbox, one at a time, as its runner outside asks. They share that one sandbox.

Usage: the descriptor of a socket. Each request is a marshalled command, and each reply a line with its exit status, or
with why it could not start. Run by path, without site-packages.
"""

import _signal as signal  # type: ignore[import-not-found]
import marshal
import os
import sys


def main(runner: int) -> None:
    os.set_inheritable(runner, False)
    os.write(runner, b"started\n")
    with open(runner, "rb") as requests:
        while requests.peek():
            argv = marshal.load(requests)
            try:
                child = os.posix_spawnp(
                    argv[0], argv, os.environ, setpgroup=0, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ)
                )
                reply = str(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            except OSError as error:
                reply = f"!{error.errno}"
            os.write(runner, f"{reply}\n".encode())


if __name__ == "__main__":
    main(int(sys.argv[1]))
