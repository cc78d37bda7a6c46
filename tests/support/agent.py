"""A scripted agent that speaks the run protocol with none of our code.

It logs its launch and each message to $TEST_WORLD/agents.jsonl. The file $TEST_WORLD/<folder name>.mode, read
anew for each message, chooses what it does: see `handle`.
"""

import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

RUN, WORLD = Path(os.environ["OVERSEER_RUN"]), Path(os.environ["TEST_WORLD"])
NAME = Path.cwd().name


def append(path, **fields):
    with path.open("ab", buffering=0) as file:
        file.write(json.dumps(fields).encode() + b"\n")


def signal(event, **fields):
    append(RUN / "signals.jsonl", event=event, **fields)


def log(**fields):
    append(WORLD / "agents.jsonl", name=NAME, pid=os.getpid(), **fields)


def mode():
    path = WORLD / f"{NAME}.mode"
    return path.read_text() if path.exists() else ""


def wait_while(current):
    while mode() == current:
        time.sleep(0.02)


def handle(text):
    log(message=text)
    if mode() == "swallow":
        return
    signal("accepted", message=text.splitlines()[-1])
    if mode() in ("error", "limit"):
        detail = f"401 bad key {os.environ.get('MODEL_KEY', '')}" if mode() == "error" else "429 usage limit"
        signal("error", detail=detail, retry=mode() == "limit")
        return
    signal("working")
    if mode() == "ask":
        signal("blocked", detail="Allow this command?")
        wait_while("ask")
    wait_while("busy")
    signal("idle")


log(argv=sys.argv[1:], env=dict(os.environ), cwd=os.getcwd())
if mode() == "exit":
    print("cannot find my config")
    sys.exit(3)
if mode() == "dialog":
    print("Do you trust this folder?", flush=True)
    wait_while("dialog")
signal("ready")
if "--prompt" in sys.argv:
    handle(sys.argv[sys.argv.index("--prompt") + 1])
changed, listed = 0, None
while True:
    with suppress(FileNotFoundError):  # As the real couriers do, it leaves a quiet inbox unopened.
        changed = (RUN / "inbox").stat().st_mtime
    paths, listed = [] if changed == listed else RUN.glob("inbox/*"), changed if time.time() > changed + 2 else None
    for path in sorted(paths):
        text = path.read_text(encoding="utf-8")
        path.unlink()
        handle(text)
    time.sleep(0.03)
