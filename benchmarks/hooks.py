"""A hook, from the shell that an agent starts to its companion's answer, beside a bare Python start-up."""

import json
import subprocess
import sys

from benchmarks._timing import compare, timed
from lab.harnesses.codex import allow
from lab.harnesses.companion import hook_command, wrapper
from lab.runs.messages import json_lines
from tests.support.world import new_world, wait_until

ROUNDS = 40


def main():
    with new_world() as world:
        run, hook = world.folder, hook_command(world.folder)
        # With no site-packages, so that what is installed beside us cannot flatter the ratio.
        bare = [sys.executable, "-I", "-S", "-c", ""]

        def call(argv, payload=b""):
            return lambda: timed(lambda: subprocess.run(argv, input=payload, env=world.env, check=True))

        agent = [*wrapper("lab.harnesses.claude_courier", ""), "/bin/cat"]
        env = world.env | {"OVERSEER_RUN": str(run)}
        with subprocess.Popen(agent, env=env, stdin=subprocess.PIPE):
            wait_until((run / "companion.log").exists)
            for title, size in (("a short prompt", 100), ("a prompt of 1 MB", 1_000_000)):
                payload = json.dumps({"hook_event_name": "UserPromptSubmit", "prompt": "x" * size}).encode()
                compare(title, call(["/bin/sh", "-c", hook], payload), "bare Python", call(bare), 3, ROUNDS)
        assert [line["event"] for line in json_lines(run / "signals.jsonl")].count("accepted") == 2 * (ROUNDS + 1)

        request = json.dumps({"tool_name": "Bash", "tool_input": {"command": "overseer observe"}}).encode()
        allowing = ["/bin/sh", "-c", '"$@" | grep -q allow', "sh", sys.executable, "-I", "-S", allow.__file__]
        compare("Codex's permission hook", call(allowing, request), "bare Python", call(bare), 3, ROUNDS)
