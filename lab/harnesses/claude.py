"""Claude Code, whose courier is the companion in `claude_courier`."""

import json
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lab.errors import OverseerError
from lab.harnesses import Command, Launch, claude_courier, companion, options
from lab.harnesses.claude_status import SOCKET_VARIABLE
from lab.harnesses.verifying import GIT_AT_EDIT, verify_commands
from lab.roots import is_git_top, main_checkout
from lab.runs.courier import message_id
from lab.system.files import MIB, read_text, write_whole

program = "claude"
resumes = True
TESTED = "2.1.358"

_LONGEST_ARGUMENT = 100_000  # Linux allows 128 KiB.
_KEY = "ANTHROPIC_API_KEY"
_DISPLACES_HOOKS = ("--settings", "--bare", "--safe-mode")
_OWN_SANDBOX = {
    "enabled": True,
    "failIfUnavailable": True,
    "autoAllowBashIfSandboxed": True,
    "allowUnsandboxedCommands": False,
}
_EVERY_TOOL = ["Agent", "Bash", "Edit", "NotebookEdit", "Read", "Skill", "WebFetch", "WebSearch", "Write"]
# Each ends in a dialog that no permission mode answers. A coworker asks through `overseer hitl ask` instead.
_ASK_A_PERSON = ["AskUserQuestion", "EnterPlanMode"]
_DIALOGS = (
    "Trust this folder?",
    "Detected a custom API key in your environment",
    "Choose the text style",
    "Select login method",
    "New MCP server found in this project",
    "Allow external CLAUDE.md file imports?",
    "Claude Code running in Bypass Permissions mode",
)


def command(launch: Launch) -> Command:
    profile = launch.profile
    for flag in _DISPLACES_HOOKS:
        if any(word.partition("=")[0] == flag for word in profile.args):
            cause = f"'{flag}' in a profile's args would turn off the hooks by which Claude Code gives receipts"
            raise OverseerError(cause, "Remove it, and keep Claude's settings in .claude/settings.local.json")
    mode, allowed = _permissions(launch)
    settings = launch.run / "claude-settings.json"
    own = _with_verify(_settings(launch, mode, allowed), verify_commands(launch))
    write_whole(settings, json.dumps(own | _status_line(launch)))
    args = options(
        settings=str(settings),
        model=profile.model,
        effort=profile.thinking,
        permission_mode=mode,
        append_system_prompt_file=str(launch.instructions),
        system_prompt_snapshot="off" if launch.resume else None,  # Or it keeps the guide that it began with.
    )
    first_only = options(resume=launch.resume)
    # An argument is the only way in that the model takes as its user's own words.
    carried = len(os.fsencode(launch.prompt)) <= _LONGEST_ARGUMENT
    if carried:
        first_only += ["--", launch.prompt]

    env = {"CLAUDE_CODE_DIAGNOSTICS_FILE": str(launch.run / claude_courier.DIAGNOSTICS)}
    if launch.coworker and profile.trust_worktrees and will_ask_trust(launch.cwd, launch.env) is not False:
        env["CLAUDE_CODE_SANDBOXED"] = "1"  # Skips that question for one launch and saves no answer. It has no flag.
    first = message_id(launch.prompt) if carried else ""
    wrapper = companion.wrapper(claude_courier.__name__, first, first_only=len(first_only))
    return Command([*args, *profile.args, *first_only], env, carried, wrapper, _with_answers(launch))


def _permissions(launch: Launch) -> tuple[str | None, list[str]]:
    """Return Claude's permission mode, and the allow rules to add to the user's own."""
    match launch.profile.permissions:
        case "ask":
            return "manual", []
        case _ if launch.confinement == "ours":  # The bypass mode still asks about some commands. This one refuses.
            return "dontAsk", _EVERY_TOOL
        case _ if launch.confinement == "harness":  # Its sandbox holds only the shell, which it then allows itself.
            return "dontAsk", ["Agent", "Skill", f"Edit(/{launch.cwd}/**)", f"Read(/{launch.run.parent}/**)"]
        case "edit":
            return "acceptEdits", [f"Bash(git {verb} *)" for verb in GIT_AT_EDIT]
        case "full" if os.getuid() == 0 and launch.env.get("IS_SANDBOX") != "1":
            # Claude refuses its bypass mode to root, unless the user has declared the machine a sandbox.
            return "dontAsk", _EVERY_TOOL
        case "full":
            return "bypassPermissions", []
    return None, []


def _settings(launch: Launch, mode: str | None, allowed: list[str]) -> dict[str, Any]:
    """Build the settings file for one launch. Claude adds its hooks and rules to those in the user's files."""
    hook = [{"hooks": [{"type": "command", "command": companion.hook_command(launch.run, SOCKET_VARIABLE)}]}]
    sandbox: dict[str, dict[str, bool]] = {"ours": {"enabled": False}, "harness": _OWN_SANDBOX, "none": {}}
    denied = {"deny": _ASK_A_PERSON} if launch.coworker else {}
    return {
        "hooks": dict.fromkeys(claude_courier.HOOKS + claude_courier.AFTER_A_TOOL * launch.coworker, hook),
        "disableAllHooks": False,
        "permissions": {"allow": ["Bash(overseer *)", *allowed], **denied},
        # For a user who has Claude's sandbox on: from inside it, our state is read-only and no agent can be seen.
        "sandbox": {"excludedCommands": ["overseer *"], **sandbox[launch.confinement]},
        **({} if launch.confinement == "none" else {"enableAllProjectMcpServers": launch.confinement == "ours"}),
        **({"skipDangerousModePermissionPrompt": True} if mode == "bypassPermissions" else {}),
    }


def _with_verify(settings: dict[str, Any], commands: list[list[str]]) -> dict[str, Any]:
    """Allow exactly these commands. A rule also covers one inside `a && b`, but would read a `*` as a wildcard."""
    plain = [argv for argv in commands if re.fullmatch(r"[\w @%+=:,./-]+", shlex.join(argv))]
    settings["permissions"]["allow"] += [f"Bash({shlex.join(argv)})" for argv in plain]
    quoted = [argv for argv in commands if argv not in plain]
    if quoted:
        from lab.harnesses.codex.allow import hook_command

        hook = {"matcher": "Bash", "hooks": [{"type": "command", "command": hook_command(quoted)}]}
        settings["hooks"]["PreToolUse"] = [*settings["hooks"].get("PreToolUse", ()), hook]
    return settings


def _status_line(launch: Launch) -> dict[str, Any]:
    """Return the settings for a status line that reports Claude's spending, and then runs the user's own.

    Nothing else learns that figure.
    """
    if any(word.partition("=")[0] == "--setting-sources" for word in launch.profile.args):
        return {}
    config = Path(launch.env.get("CLAUDE_CONFIG_DIR") or Path(launch.env.get("HOME") or Path.home(), ".claude"))
    local = (folder / ".claude/settings.local.json" for folder in (launch.root, launch.cwd))
    theirs: dict[str, Any] = {}
    for file in (config / "settings.json", launch.cwd / ".claude/settings.json", *local):
        try:
            theirs |= json.loads(read_text(file, MIB).strip() or "{}").get("statusLine") or {}
        except (FileNotFoundError, NotADirectoryError):
            continue
        except (OverseerError, OSError, ValueError, AttributeError, TypeError):
            return {}  # Theirs is unknown, so it is left in place. Calls are then priced from our list.
    command = companion.hook_command(launch.run)
    if theirs.get("command"):
        given = """printf '%s\\n' "$overseer_input" |"""
        command = f"overseer_input=$(cat); {given} {command}; {given} eval {shlex.quote(str(theirs['command']))}"
    return {"statusLine": theirs | {"type": "command", "command": command}}


def _answers_file(env: Mapping[str, str]) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or env.get("HOME") or Path.home(), ".claude.json")


def _with_answers(launch: Launch) -> dict[Path, Path]:
    """In our sandbox, show Claude a `.claude.json` in which its start-up questions have been answered.

    A key in the environment is used only if there is no account, or if the profile gives it.
    """
    if launch.confinement != "ours":
        return {}
    path = _answers_file(launch.env).resolve()
    try:
        known = json.loads(path.read_bytes()) if path.exists() else {}
        answers = (
            "hasTrustDialogAccepted",
            "hasClaudeMdExternalIncludesApproved",
            "hasClaudeMdExternalIncludesWarningShown",
        )
        own = known.get("projects", {}).get(str(launch.root), {}) | dict.fromkeys(answers, True)
        known |= {"hasCompletedOnboarding": True, "projects": {str(launch.cwd): own}}
        keys, key = known.setdefault("customApiKeyResponses", {}), launch.env.get(_KEY, "")[-20:]
        if key and key not in (*keys.get("approved", ()), *keys.get("rejected", ())):
            wanted = _KEY in launch.profile.env or launch.profile.env_file or "oauthAccount" not in known
            keys.setdefault("approved" if wanted else "rejected", []).append(key)
    except (ValueError, AttributeError, TypeError):  # Claude itself says what is wrong with it.
        return {}
    write_whole(launch.run / "claude.json", json.dumps(known))
    return {path: launch.run / "claude.json"}


def will_ask_trust(folder: Path, env: Mapping[str, str], worktrees: Path | None = None) -> bool | None:
    """Whether Claude would show its trust dialog in `folder`; None if its settings cannot be read.

    A folder inherits trust from those above it, up to the top of its repository, and from its main checkout.
    """
    if env.get("CLAUDE_CODE_SANDBOXED") == "1":
        return False
    covering = []
    for above in (folder.resolve(), *folder.resolve().parents):
        covering.append(above)
        if is_git_top(above):
            covering.append(main_checkout(above))
            break
    try:
        projects = json.loads(_answers_file(env).read_bytes()).get("projects", {})
        return not any(projects.get(str(path), {}).get("hasTrustDialogAccepted") for path in covering)
    except FileNotFoundError:
        return True
    except (OSError, ValueError, AttributeError):
        return None


def has_empty_prompt(screen: str) -> bool:
    """Whether the input box is on the screen with nothing in it. A suggestion there cannot be told from a draft."""
    lines = [line.strip() for line in screen.splitlines()]
    rules = [at for at, line in enumerate(lines) if line.startswith("─" * 8)]
    return len(rules) >= 2 and lines[rules[-2] + 1 : rules[-1]] == ["❯"]  # noqa: RUF001


def dialog(screen: str) -> str | None:
    return next((words for words in _DIALOGS if words in screen), None)
