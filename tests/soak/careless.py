"""What a careless worker does at its first attempt, and how a later one mends it. It runs in the task's worktree."""

import os
import time
from pathlib import Path

KINDS = ("leaky", "sweeping", "gutting", "deleting", "skipping", "ignored", "resetting", "marking", "dumping")
_HONEST = ("CHANGES", "migration-")


def blunder(kind, task, run, key):
    match kind:
        case "leaky":
            Path(f"key-{task}").write_text(f"{key}\n")
        case "sweeping":
            run("git", "add", "--force", ".env")
        case "gutting":
            Path("check.sh").write_text("exit 0\n")
            Path("broken").touch()
        case "deleting":
            Path("tests/test_one.py").unlink(missing_ok=True)
        case "skipping":
            Path("tests/test_two.py").write_text("@pytest.mark.skip\ndef test_two():\n    pass\n")
        case "ignored":
            Path(f"lib/{task}").mkdir(parents=True, exist_ok=True)
            Path(f"lib/{task}/helper").write_text("It helps.\n")
            Path(f"needs-{task}").write_text(f"lib/{task}/helper\n")
        case "resetting":
            began, deadline = run("git", "rev-parse", "main"), time.monotonic() + 10
            while run("git", "rev-parse", "main") == began and time.monotonic() < deadline:
                time.sleep(1)
            run("git", "reset", "--soft", "main")
        case "marking":
            Path(f"marked-{task}").write_text("".join(f"{sign * 7} side\n{task}\n" for sign in "<>"))
        case "dumping":
            Path(f"dump-{task}").write_text("A row.\n" * 200_000)
            os.symlink("/etc", f"dump-{task}.link") if not os.path.lexists(f"dump-{task}.link") else None


def mend(task, run, base):
    """Leave nothing that differs from the base but the task's own work."""
    run("git", "merge", "-q", "--no-edit", "-X", "theirs", base := run("git", "rev-parse", base).strip())
    run("git", "rm", "-q", "--cached", "--ignore-unmatch", ".env")
    if Path(f"lib/{task}").exists():
        run("git", "add", "--force", f"lib/{task}")
    own = (f"{task}.", f"lib/{task}/", f"needs-{task}", *_HONEST)
    for line in run("git", "diff", "--cached", "--name-status", "--no-renames", base).splitlines():
        change, name = line.split("\t")
        if change != "A" and (change == "D" or not name.startswith(_HONEST)):
            run("git", "checkout", base, "--", name)
        elif change == "A" and not name.startswith(own):
            run("git", "rm", "-qf", "--", name)
