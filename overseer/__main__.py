"""The `overseer` command's entry point."""

import atexit
import gc
import os
import sys


def main() -> None:
    try:
        os.getcwd()
    except FileNotFoundError:  # As in a shell that was left in a removed worktree.
        sys.exit("error: the current folder has been deleted. Change to one that exists.")

    # `lab` and `observe` are common names: a project's own, on PYTHONPATH, must not stand in for ours.
    ours = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
    theirs = {os.path.realpath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep)} - {ours}
    sys.path.sort(key=lambda entry: os.path.realpath(entry) in theirs)

    if broker := os.environ.get("OVERSEER_BROKER"):
        from lab.system.brokered import forward

        sys.exit(forward(broker, sys.argv[1:]))

    # Searching what imports made for cycles, as they load and again at exit, is a fifth of a short command's time.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)

    from overseer.cli import cli

    cli(prog_name="overseer")


if __name__ == "__main__":
    main()
