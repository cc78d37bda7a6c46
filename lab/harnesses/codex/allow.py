"""A permission hook that allows a plain `overseer` command and the given ones, and has no opinion on anything else.

Codex needs it because it reads rules only from the user's own folders, and Claude Code for a command that its rules
cannot spell exactly. Its argument, if any, is a JSON list of argument lists. A second, `allow` or `deny`, answers the
rest. Run by path, without site-packages.
"""

import json
import re
import shlex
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


def is_one_of(command: str, allowed: list[list[str]]) -> bool:
    """Whether a shell would run exactly one of these argument lists, however the words are quoted."""
    command = command.strip(" \n")
    if command in map(shlex.join, allowed):
        return True
    literal = "\\" not in command and is_plain_overseer(f"overseer {command}")
    return literal and shlex.split(command) in allowed


def hook_command(allowed: list[list[str]], otherwise: str = "") -> str:
    """The commands are an argument and not a file, since an agent can write the files of its run."""
    args = [json.dumps(allowed), otherwise] if allowed or otherwise else []
    return shlex.join([sys.executable, "-I", "-S", __file__, *filter(None, args)])


def main(allowed: str = "[]", otherwise: str = "") -> None:
    request = json.load(sys.stdin.buffer)
    command = request["tool_input"]["command"] if request["tool_name"] == "Bash" else ""
    if otherwise == "allow" or is_plain_overseer(command) or (command and is_one_of(command, json.loads(allowed))):
        decision = {"behavior": "allow"}
    elif otherwise == "deny":
        decision = {
            "behavior": "deny",
            "message": "That reaches outside your sandbox, and nobody is there to allow it.",
        }
    else:
        return
    verdict: dict[str, object] = {"hookEventName": "PermissionRequest", "decision": decision}
    if request.get("hook_event_name") == "PreToolUse":
        verdict = {"hookEventName": "PreToolUse", "permissionDecision": "allow"}
    print(json.dumps({"hookSpecificOutput": verdict}))


if __name__ == "__main__":
    main(*sys.argv[1:])
