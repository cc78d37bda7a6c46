"""What every command shares: the help, `--verbose`, and the report of a bug."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from lab import logs
from overseer.cli._help import UNGROUPED, grouped
from tests.support.world import write

pytestmark = pytest.mark.fresh_process


def run_broken_doctor(world, fault, *args):
    """Run the real entry point, with `fault` as the body of `overseer doctor`."""
    program = f"""
import overseer.__main__, overseer.cli.doctor
from lab.errors import OverseerError
from overseer.cli._output import print_json
def broken(**options):
    password = "hunter" + "2"
    {fault}
overseer.cli.doctor.command.callback = broken
overseer.__main__.main()
"""
    argv = [sys.executable, "-c", program, "doctor", *args]
    return subprocess.run(argv, cwd=world.folder, env=world.env, capture_output=True, text=True)


def test_a_bug_prints_one_line_and_the_path_of_its_traceback(world):
    done = run_broken_doctor(world, r"raise ValueError('two\nlines \x1b[2J')")

    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (1, "")
    assert line.startswith("error: a bug in Overseer stopped `overseer doctor` (ValueError: two lines [2J).")
    saved = Path(line.rpartition("Traceback: ")[2])
    assert "in broken" in saved.read_text() and "hunter2" not in saved.read_text()
    assert saved.stat().st_mode & 0o077 == 0
    assert world.bugs() == [saved.read_text()]


def test_a_bug_keeps_json_valid(world):
    done = run_broken_doctor(world, "1 / 0", "--format", "json")

    document = json.loads(done.stdout)
    assert (done.returncode, document["status"], done.stderr) == (1, "blocked", "")
    assert "ZeroDivisionError" in Path(document["traceback"]).read_text()


def test_a_bug_after_the_result_adds_no_second_document(world):
    done = run_broken_doctor(world, "print_json({'status': 'ready'}); 1 / 0", "--format", "json")

    assert (done.returncode, json.loads(done.stdout)) == (1, {"status": "ready"})
    assert "ZeroDivisionError" in done.stderr


def test_a_traceback_that_cannot_be_saved_is_printed(world):
    for folder in (".local", "Library"):
        write(world.home / folder, "A file is in the way.")

    done = run_broken_doctor(world, "1 / 0", "--format", "json")

    assert json.loads(done.stdout)["traceback"] is None
    assert "in broken" in done.stderr


@pytest.mark.parametrize(("other", "bugs"), [("OSError(28, 'Disk full')", 0), ("KeyError('x')", 1)])
def test_a_group_of_errors_is_a_bug_only_if_one_of_them_is(world, other, bugs):
    done = run_broken_doctor(world, f"raise ExceptionGroup('', [OverseerError('no luck'), {other}])")

    assert (done.returncode, len(world.bugs())) == (1, bugs)
    assert bugs or done.stderr == "error: no luck.\n"


def test_only_the_latest_tracebacks_are_kept(world):
    folder = logs.report_bug(ValueError("first"), "a test")[1].parent
    for number in range(logs.KEPT_TRACEBACKS):
        write(folder / f"bug-2000{number:02}.log", "old")

    logs.report_bug(ValueError("last"), "a test")

    assert len(world.bugs()) <= logs.KEPT_TRACEBACKS
    assert not (folder / "bug-200000.log").exists() and "last" in world.bugs()[-1]


@pytest.mark.parametrize("args", [("--verbose", "observe"), ("observe", "--verbose")])
def test_verbose_logs_outside_calls_and_leaves_the_output_alone(world, args):
    root = world.repo("api")

    done = world.run(*args, "--format", "json", cwd=root)

    assert json.loads(done.stdout)["rows"] is not None
    assert " DEBUG lab.system.git: git " in done.stderr


def test_nothing_is_logged_unasked(world):
    assert world.run("observe", cwd=world.repo("api")).stderr == ""


def test_the_log_holds_no_password_from_a_url(world):
    program = "from lab import logs; from lab.system import git; logs.log_to_stderr()\n"
    program += "git.run('.', 'version', 'https://me:pw@host.test/a')"

    done = subprocess.run([sys.executable, "-c", program], env=world.env, capture_output=True, text=True)

    assert "git version https://host.test/a" in done.stderr


def test_the_log_file_rotates_and_keeps_each_record_on_one_line(world):
    root = world.repo("api")
    program = f"""
import logging, pathlib
from lab import logs
logs.FILE_BYTES = 2000
for name in ("first", "autopilot"):
    logs.log_to_file(pathlib.Path({str(root)!r}), name)
for number in range(500):
    logging.getLogger("overseer.test").info("step %s\\nforged \\x1b[2J \\udcff", number)
logging.getLogger("overseer.test").debug("detail")
"""
    world.call(sys.executable, "-c", program)

    path = logs.log_file(root, "autopilot")
    assert sorted(each.suffix for each in path.parent.iterdir()) == [".1", ".2", ".3", ".log"]
    assert all(each.stat().st_size <= 2000 for each in path.parent.iterdir())
    assert path.read_text().endswith(" INFO overseer.test: step 499 forged [2J\n")
    assert world.git(root, "status", "--porcelain") == ""


def test_the_eyes_keep_a_log(world):
    root = world.repo("api")

    pid = world.json("eyes", "start", cwd=root)["pid"]

    assert f"The eyes started (pid {pid})." in logs.log_file(root, "eyes").read_text()


def test_the_help_lists_the_captains_commands_first_and_cuts_no_summary(world):
    text = world.run("--help-all", cwd=world.folder).stdout

    assert text.index("\n  approve ") < text.index("\n  board ") < text.index("For agents") < text.index("\n  ack ")
    assert not any(line.endswith("...") for line in text.splitlines()[1:])


def test_a_command_with_no_group_is_still_listed():
    assert grouped(["new", "ack"]) == {"For agents": ["ack"], UNGROUPED: ["new"]}
