"""The process from which the tests' commands are forked. It has imported the product, and has run nothing."""

import os
import pkgutil
import sys
from importlib import import_module

from pydantic import BaseModel

from lab.system.forks import serve
from overseer.__main__ import main

READS = {"rev-parse", "status", "merge-base", "symbolic-ref", "remote", "--show-current", "list", "-V", "list-panes"}
READS |= {"run-shell"}  # It changes nothing and is needed only at times, so it would shift the later steps.
LEFT_OUT = ("overseer.board", "overseer.acp", "observe.watch.fsevents")


def kill_before_change(left):
    def count(event, args):
        nonlocal left
        runs = event == "subprocess.Popen" and not READS & set(map(str, args[1]))
        saves = event == "sqlite3.connect" and str(args[0]).endswith("store/store.db?mode=rw")
        if runs or saves or event in ("os.rename", "os.kill"):
            left -= 1
            if left == 0:
                os.kill(os.getpid(), 9)

    sys.addaudithook(count)


def kill_before_writing(part):
    sys.addaudithook(lambda event, args: event == "os.rename" and part in str(args[1]) and os.kill(os.getpid(), 9))


def command():
    """`overseer`. TEST_KILL_AT kills it just before its Nth change to the world, or before it writes such a path."""
    if step := os.environ.pop("TEST_KILL_AT", None):
        kill_before_change(int(step)) if step.isdigit() else kill_before_writing(step)
    main()


def preload(package):
    for module in pkgutil.iter_modules(import_module(package).__path__, f"{package}."):
        if not (module.name.endswith("__main__") or module.name in LEFT_OUT):
            (preload if module.ispkg else import_module)(module.name)


def build_models(base):
    for model in base.__subclasses__():
        model.model_rebuild(raise_errors=False)
        build_models(model)


if __name__ == "__main__":
    for name in ("lab", "observe", "overseer"):
        preload(name)
    build_models(BaseModel)
    import_module("anyio._backends._asyncio")
    serve(command)
