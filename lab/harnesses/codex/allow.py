"""Codex's PermissionRequest hook: it allows a plain `overseer` command, and has no opinion on anything else.

It stands in for a rule, which Codex reads only from the user's own folders. Run by path, without site-packages.
"""

import json
import re
import sys

# Only what sh, bash, zsh and fish all take literally. Inside single quotes, fish gives `\'` and `\\` a meaning.
_PLAIN = re.compile(
    r"""overseer(?:[ ](?:
        [\w @%+=:,./-] | (?<=\w)\# | \\' | '(?:[^'\\]|\\[^'\\])*' | "(?:[^"\\$`]|\\[^`])*"
    )*)?""",
    re.VERBOSE,
)


def is_plain_overseer(command: str) -> bool:
    return bool(_PLAIN.fullmatch(command.strip(" \n")))


def main() -> None:
    request = json.load(sys.stdin.buffer)
    if request["tool_name"] == "Bash" and is_plain_overseer(request["tool_input"]["command"]):
        verdict = {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}
        print(json.dumps({"hookSpecificOutput": verdict}))


if __name__ == "__main__":
    main()
