"""The first process of a pane: it reads a command from a pipe and execs it.

The environment travels by pipe because it holds keys, which belong in no argument list and in no file. It
is also the commit point: the command that opened the pane writes only after it has recorded the run, and if
it is killed before that, the pipe ends and no agent starts. Run by path, without site-packages.
"""

import marshal
import posix
import sys

TYPE_CHECKING = False  # Importing `os`, `typing`, or `signal` with its enums, would double this script's start-up.
if TYPE_CHECKING:
    import signal
    from collections.abc import Mapping
    from typing import NoReturn
else:
    import _signal as signal

_TERMINAL_VARIABLES = ("TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "TMUX", "TMUX_PANE")


def become(argv: list[str], env: "Mapping[str, str | bytes]", cwd: str) -> "NoReturn":
    posix.chdir(cwd)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    posix.execve(argv[0], argv, {**env, "PWD": cwd})


def become_or_exit(argv: list[str], env: "Mapping[str, str | bytes]", cwd: str) -> "NoReturn":
    try:
        become(argv, env, cwd)
    except OSError as error:
        print(f"Cannot run {argv[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127)


def main(pipe: str) -> None:
    with open(posix.open(pipe, posix.O_RDONLY | posix.O_NONBLOCK), "rb") as file:
        posix.set_blocking(file.fileno(), True)
        try:
            argv, env, cwd = marshal.load(file)
        except EOFError:
            sys.exit("The command that opened this pane was interrupted. Run it again.")
    posix.unlink(pipe)
    ours = {name.decode("latin-1"): value for name, value in posix.environ.items()}
    become_or_exit(argv, env | {name: ours[name] for name in _TERMINAL_VARIABLES if name in ours}, cwd)


if __name__ == "__main__":
    main(sys.argv[1])
