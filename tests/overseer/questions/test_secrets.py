import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lab.cases import read_case
from lab.cases.secret_runs import secret_dir
from lab.errors import OverseerError
from overseer.questions import answer, apply, cancel, secrets, suggest
from overseer.questions.finding import all_cases, find_case
from overseer.questions.keeper import masked
from overseer.questions.secrets import answer_secret, ask_secret, wait_for_command
from tests.support.agents import await_screen, in_terminal
from tests.support.callers import seat_env
from tests.support.trackers import rows
from tests.support.world import wait_until, write

VALUE = "s3cr3t 'é' $x"
KEEP = 'printf "%s\\n" "$OTP" >> ../got'
HOLD = "touch ../began; until [ -e ../go ]; do sleep 0.05; done"


@pytest.fixture
def root(world):
    return world.repo("api")


def asked(root, script=KEEP, **options):
    return ask_secret(root, "Publish?", "OTP", ["sh", "-c", script], root, **options).case


def with_argument(world, text):
    found = []
    for process in world.processes():
        with suppress(psutil.NoSuchProcess):
            found += [process] if text in " ".join(process.cmdline()) else []
    return found


def kill_keeper(world):
    wait_until(lambda: with_argument(world, "overseer.questions.keeper"))[0].kill()


def stored(root):
    return b"".join(path.read_bytes() for path in root.rglob("*") if path.is_file())


def test_the_value_reaches_its_command_and_nothing_else(world, root):
    script = f'{KEEP}; echo "code $OTP."; echo "$OTP" >&2; {HOLD}; exit 3'
    asking = ["hitl", "ask", "Publish?", "--secret", "OTP", "--format", "json", "--", "sh", "-c", script]
    asker = world.spawn(*asking, cwd=root, env=seat_env(root))
    name = wait_until(lambda: all_cases(root).items)[0].case.id
    waiting = rows(root)[f"hitl:{name}"]
    terminal = in_terminal(world, "hitl", "answer", name, cwd=root)
    assert "exit 3'" in await_screen(terminal, "OTP (not shown):")
    terminal("send-keys", "-l", f"{VALUE}\r")
    assert "s3cr3t" not in await_screen(terminal, "exit 0")
    wait_until((world.folder / "began").exists)
    assert not with_argument(world, "s3cr3t")
    assert rows(root)[f"hitl:{name}"].revision == waiting.revision
    (world.folder / "go").touch()
    stdout, stderr = asker.communicate()
    report = json.loads(stdout)
    assert (asker.returncode, report["secret"]["state"], report["output_tail"]) == (1, "failed", "code ***.\n***")
    assert (world.folder / "got").read_text() == f"{VALUE}\n"
    ended = rows(root)[f"hitl:{name}"]
    assert (ended.open, ended.facts["result"]) == (False, "error")
    wait_until(lambda: read_case(report["path"]).closed)
    assert waiting.revision != ended.revision == rows(root)[f"hitl:{name}"].revision
    assert b"s3cr3t" not in stored(root) + f"{stdout}{stderr}{ended}".encode()


def test_the_wait_outlives_its_asker_and_takes_standard_input(world, root):
    asking = ["hitl", "ask", "Publish?", "--secret", "OTP", "--format", "json"]
    with world.spawn(*asking, "--", "sh", "-c", KEEP, cwd=root, start_new_session=True) as asker:
        case = wait_until(lambda: all_cases(root).items)[0].case
        os.killpg(asker.pid, 9)
    again = json.loads(world.run(*asking, "--no-wait", "--", "sh", "-c", KEEP, cwd=root).stdout)
    assert (again["id"], again["new"]) == (case.id, False)
    assert "s3cr3t" not in world.run("hitl", "answer", case.id, VALUE, cwd=root, code=1).stderr
    assert "../got" in world.run("hitl", "answer", case.id, cwd=root, input=f"{VALUE}\r\n").stderr
    assert wait_for_command(root, case).result == "success"
    assert (world.folder / "got").read_text() == f"{VALUE}\n"


def test_of_racing_answers_one_is_delivered_and_the_others_are_told(world, root):
    case = asked(root)

    def attempt(value):
        try:
            return answer_secret(root, case.id, value) and value
        except OverseerError as error:
            return str(error)

    values = [letter * secrets.MAX_VALUE for letter in "abc"]
    with ThreadPoolExecutor() as pool:
        ends = list(pool.map(attempt, values))
    assert wait_for_command(root, case).secret_run.state == "passed"
    assert (world.folder / "got").read_text().split() == [end for end in ends if end in values]
    assert sum("already answered" in end for end in ends) == 2


def test_half_a_value_from_a_killed_answer_is_dropped(world, root):
    case = asked(root)
    write(secret_dir(root, case.id) / "pipe", '\n["ticket", "12')
    wait_for_command(root, answer_secret(root, case.id, "3456"))
    assert (world.folder / "got").read_text() == "3456\n"


def test_a_wait_that_died_never_started_and_may_be_asked_again(world, root):
    case = asked(root)
    before = rows(root)[f"hitl:{case.id}"]
    kill_keeper(world)
    assert wait_for_command(root, case).secret_run.state == "never_started"
    assert rows(root)[f"hitl:{case.id}"].revision != before.revision
    with pytest.raises(OverseerError, match=r"nobody waits.*asked again"):
        answer_secret(root, case.id, VALUE)
    assert asked(root).id != case.id


def test_a_death_after_the_start_leaves_the_outcome_unknown(world, root):
    case = answer_secret(root, asked(root, HOLD).id, VALUE)
    wait_until((world.folder / "began").exists)
    assert asked(root, HOLD).id == case.id
    with pytest.raises(OverseerError, match="already running"):
        cancel(root, case.id)
    kill_keeper(world)
    assert wait_for_command(root, case).secret_run.state == "unknown"
    with pytest.raises(OverseerError, match="is over"):
        cancel(root, case.id)


@pytest.mark.parametrize(
    ("script", "timeout", "state"),
    [
        ("exec sleep 600", 0.1, "unknown"),
        ("kill -9 $$", 600, "unknown"),
        ('sleep 600 & [ "$MORE" = 1 ]', 600, "passed"),
    ],
)
def test_how_a_command_ends(root, script, timeout, state):
    case = answer_secret(root, asked(root, script, timeout=timeout, env={"MORE": "1"}).id, VALUE)
    assert wait_for_command(root, case).secret_run.state == state


def test_a_program_that_is_missing_never_started(root):
    with pytest.raises(OverseerError, match="not a program"):
        ask_secret(root, "Publish?", "OTP", ["./release"], root)
    write(root / "release", "#!/bin/sh\n").chmod(0o755)
    case = ask_secret(root, "Publish?", "OTP", ["./release"], root).case
    (root / "release").unlink()
    assert wait_for_command(root, answer_secret(root, case.id, VALUE)).secret_run.state == "never_started"


@pytest.mark.parametrize("end", ["cancel", "delete", "expire"])
def test_a_wait_that_is_over_leaves_no_process(world, root, monkeypatch, end):
    if end == "expire":
        monkeypatch.setattr(secrets, "PATIENCE", 0)
    case = asked(root)
    if end == "cancel":
        cancel(root, case.id)
    elif end == "delete":
        Path(case.path).unlink()
    assert wait_for_command(root, case).secret_run.state == "never_started"
    wait_until(lambda: not world.processes())


def test_a_secret_is_taken_in_no_other_way(root, monkeypatch):
    case = asked(root)
    for refused in (lambda: answer(root, case.id, VALUE), lambda: suggest(root, case.id, VALUE)):
        with pytest.raises(OverseerError, match="asks for a secret"):
            refused()
    for value in (" ", "a\0b", "a" * (secrets.MAX_VALUE + 1)):
        with pytest.raises(OverseerError, match="a secret is 1 to"):
            answer_secret(root, case.id, value)
    assert b"s3cr3t" not in stored(root)
    Path(case.path).write_text(f"{Path(case.path).read_text()}\n## Answer\n\n{VALUE}\n")
    assert "s3cr3t" not in str(rows(root)) + find_case(root, case.id).case.other_text
    with pytest.raises(OverseerError, match="asks for a secret"):
        apply(root, case.id)
    monkeypatch.setenv("OVERSEER_RUN", str(root / "gone"))
    with pytest.raises(OverseerError, match="only the Captain"):
        answer_secret(root, case.id, VALUE)


def test_the_captain_sees_every_character_of_the_command(root):
    case = asked(root, "true\n\x1b[2Jfalse", dry_run=True)
    assert case.secret_run.shown == r"sh -c $'true\n\x1b[2Jfalse'"
    assert not (root / ".ace-local").exists()


@given(st.text("ab\n", min_size=1, max_size=5).filter(str.strip), st.lists(st.text("abc\n", max_size=6)))
def test_output_is_masked_alike_wherever_it_is_cut(value, chunks):
    def shown(pieces):
        return b"".join(masked(map(str.encode, pieces), value.encode())).decode()

    assert shown(chunks) == shown(["".join(chunks)])
    assert not any(line in shown(chunks) for line in value.split())
    assert shown(["c", *value, "c"]).replace("\n", "") == f"c{'***' * len(value.split())}c"
