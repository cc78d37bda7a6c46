"""The clerk: an agent with fixed rules in place of a model. It uses the same commands that a model would."""

import json
import os
import re
import subprocess
import sys
import time

from lab.runs import courier
from lab.text import printable


def overseer(*args: str) -> str:
    print(f"$ overseer {printable(' '.join(args))}", flush=True)
    return subprocess.run(["overseer", *args], stdout=subprocess.PIPE, text=True).stdout


def pretend(role: str) -> None:
    """Act out a role for the demo: a worker commits a line, a planner submits the given plan, and all succeed."""
    if role == "goal-planner":
        print(overseer("plan", "submit", sys.argv[-1]))
        return
    if role == "worker":
        with open("NOTES.md", "a") as file:
            file.write("A script was here, in place of a coding agent.\n")
        subprocess.run(["git", "add", "NOTES.md"])
        subprocess.run(["git", "commit", "-qm", "Leave a note"])
    summary = f"A script stood in for the {role}."
    print(overseer("report", "--result", "success", "--summary", summary))


def answer(message: str) -> None:
    brief = re.match(r"You are the (\S+) for the task", message)
    if brief and "--pretend" in sys.argv:
        pretend(brief[1])
        return
    if message.startswith("You are the overseer of the lab") and "`overseer start --reconcile`" in message:
        print(overseer("start", "--reconcile"))
    if f"`overseer ack --wake {courier.message_id(message)}`" not in message:
        print(overseer("observe", "--format", "table"))
        return
    rows = json.loads(overseer("observe", "--pending", "--format", "json") or "{}").get("rows", [])
    for row in rows:
        print(printable(f"{row['key']}  {row['revision']}  {row['summary']}"))
    if rows:
        print(overseer("ack", *(word for row in rows for word in (row["key"], row["revision"]))))


def main(run: str) -> None:
    print("This is the clerk. It is not a model: it shows what it is told and follows fixed rules.", flush=True)
    courier.signal(run, "ready")
    while True:
        if message := courier.take(run):
            courier.signal(run, "accepted", message=courier.message_id(message))
            print(f"\n{printable(message)}\n", flush=True)
            courier.signal(run, "working")
            answer(message)
            courier.signal(run, "idle")
        else:
            courier.revive_eyes()
            time.sleep(0.1)


if __name__ == "__main__":
    try:
        main(os.environ["OVERSEER_RUN"])
    except KeyboardInterrupt:
        raise SystemExit(130) from None
