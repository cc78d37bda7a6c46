"""`python crash.py N ARGS...` runs `overseer ARGS...` and kills it just before its Nth change to the world."""

import os
import sys

from overseer.__main__ import main

READS = {"rev-parse", "status", "merge-base", "symbolic-ref", "remote", "--show-current", "list", "-V", "list-panes"}
READS |= {"run-shell"}  # It changes nothing and is needed only at times, so it would shift the later steps.
left = int(sys.argv.pop(1))


def count(event, args):
    global left
    if event in ("os.rename", "os.kill") or (event == "subprocess.Popen" and not READS & set(map(str, args[1]))):
        left -= 1
        if left == 0:
            os.kill(os.getpid(), 9)


sys.addaudithook(count)
main()
