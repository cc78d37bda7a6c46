"""`logs` shows what happened, in order, as text, and without secrets."""

import shlex

from lab import runs
from lab.runs import conversation
from tests.support import autopilot as auto
from tests.support.autopilot import await_end, project, script
from tests.support.world import write


def noting(kind, text):
    line = shlex.quote(f'{{"kind": "{kind}", "text": "{text}"}}')
    return f'printf "%s\\n" {line} >>"$OVERSEER_RUN/{conversation.FILE}"'


def test_briefs_panes_reports_and_jobs_come_in_order_also_after_the_prune_until_they_expire(world):
    root = project(world, "t1", verify=[["echo", "3 checks passed"]])
    script(
        world, "worker-t1-1", "printf 'I am \\033[31mat work\\n'; echo $MY_TOKEN; save t1.txt; report success 'Did it.'"
    )
    world.env["MY_TOKEN"] = "made-up-token-123"
    world.run("run", "t1", cwd=root)
    followed = world.run("logs", "t1", "--follow", cwd=root).stdout
    await_end(root, "t1")
    shown = world.run("logs", "t1", cwd=root).stdout
    wanted = [
        "== worker-t1-1",
        "> You are the worker",
        "I am at work",
        "Report: Did it.",
        "== verify",
        "\n  3 checks passed",
    ]
    places = [shown.index(text) for text in (*wanted, "== reviewer-t1-1")]
    assert places == sorted(places) and all(text in followed for text in wanted)
    assert "\x1b" not in shown and "made-up-token-123" not in shown
    only = world.json("logs", "t1", "--role", "reviewer", cwd=root)["entries"]
    assert {each["source"] for each in only} == {"reviewer-t1-1"}
    world.run("config", "set", "work.keep_logs_days", "0", cwd=root)
    world.run("prune", "--yes", cwd=root)
    assert "I am at work" not in world.run("logs", "t1", cwd=root).stdout


def test_a_conversation_is_masked_and_the_approval_says_that_a_reviewer_ran_nothing(world):
    root = project(world, "t1", approval="captain")
    said = [noting("command", "cat keys"), noting("result", "https://me:hunter2abc@example.test \\u001b[2J")]
    script(world, "worker-t1-1", "; ".join([*said, "usual"]))
    script(world, "reviewer-t1-1", f"{noting('said', 'Fine.')}; {noting('command', 'overseer report')}; usual")
    world.run("run", "t1", cwd=root)
    assert "but ran nothing" in auto.approval(root, "t1").context
    shown = world.run("logs", "t1", cwd=root).stdout
    assert "$ cat keys\n  https://me:***@example.test" in shown and "\x1b" not in shown

    file = runs.latest(root, "worker-t1-1").folder / conversation.FILE
    file.unlink()
    file.symlink_to(write(world.home / "private", '{"kind": "said", "text": "Private words."}\n'))
    assert "Private words" not in world.run("logs", "t1", cwd=root).stdout
