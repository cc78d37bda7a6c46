"""Codex's sandbox and approval settings for one launch: the profile's level, plus what `overseer` needs.

The sandbox has its own pids and no network or sockets, so `overseer` could not see an agent, tmux or a forge from
there. Opening those would open them to every command. Instead a hook lets only `overseer` run outside it,
and a coworker's `verify` commands, which Overseer itself runs with no sandbox.
"""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from lab.cases.files import make_cases_dir
from lab.harnesses import Launch
from lab.harnesses.codex import allow, config
from lab.harnesses.verifying import verify_commands
from lab.roots import common_git_dir, is_git_top, make_state_dir, own_git_dir

_LEVELS = {
    "ask": {"sandbox_mode": "read-only", "approval_policy": "on-request"},
    "edit": {"sandbox_mode": "workspace-write", "approval_policy": "on-request"},
    "full": {"sandbox_mode": "danger-full-access", "approval_policy": "never"},
}
_WRITABLE = "sandbox_workspace_write.writable_roots"
ADVICE = """\
# Running `overseer` under Codex

`overseer` needs tmux, other agents' processes and the network, which your sandbox hides. Whenever escalation is
available, run it with `sandbox_permissions: "require_escalated"`. That is approved in advance and asks nobody, provided
the command is `overseer` and literal arguments only: no `cd`, pipe, redirection, variable, wildcard or second command.
Put text in single quotes, and use `workdir` for another folder."""


_VERIFY_ADVICE = """\
The commands that your brief says must pass are approved in the same way, each alone and exactly as written there.
Escalate one if the sandbox keeps it from the network or from a cache."""


def advice(launch: Launch) -> str:
    if _otherwise(launch) == "allow":
        return ""
    return f"{ADVICE}\n\n{_VERIFY_ADVICE}" if verify_commands(launch) else ADVICE


def level(launch: Launch, given: Sequence[config.Flag]) -> dict[str, str]:
    """Return the settings of the profile's level. Only its `args` can hand a level's approvals to a model."""
    if not launch.profile.permissions:
        return {}
    reviewer = config.lookup(config.from_flags(given), "approvals_reviewer") or "user"
    # At `never`, Codex refuses commands such as `rm -rf`. So it is to ask, and our hook says yes.
    asks = {"approval_policy": "on-request"} if _otherwise(launch) == "allow" else {}
    return _LEVELS[launch.profile.permissions] | asks | {"approvals_reviewer": reviewer}


def _otherwise(launch: Launch) -> str:
    """What our hook answers in a person's place. With an empty string, Codex shows its dialog."""
    if launch.profile.permissions == "ask":
        return ""
    return {"ours": "allow", "harness": "deny", "none": ""}[launch.confinement]


def settings(launch: Launch, own: config.Layers, folders: Sequence[str]) -> dict[str, object]:
    chosen, cwd = launch.profile.permissions, launch.cwd
    writable = [*_writable(launch), *(cwd / Path(folder).expanduser() for folder in folders)]
    # As the client of a server, Codex does not apply a repository's trust to its worktrees, and would ask in each.
    trust = config.trust(own, cwd) or ("trusted" if launch.coworker and launch.profile.trust_worktrees else None)
    return {
        _WRITABLE: [*(config.lookup(own, _WRITABLE) or ()), *dict.fromkeys(map(str, writable))],
        "projects": {str(cwd): {"trust_level": trust}} if trust and not config.own_trust(own, cwd) else None,
        **({} if chosen == "full" and not _otherwise(launch) else _hook(launch)),
    }


def _writable(launch: Launch) -> list[Path]:
    """Return the folders that reports, questions and commits write to. They must exist for Codex to allow them."""
    cwd, ours = launch.cwd, [make_state_dir(launch.root), make_cases_dir(launch.root)]
    if launch.profile.permissions != "edit":
        return ours
    # Codex keeps a checkout's git folder read-only, even inside another writable one, unless it is named itself.
    if is_git_top(cwd):
        return [*ours, common_git_dir(cwd), own_git_dir(cwd)]
    if launch.coworker:  # A bootstrap, which has yet to run `git init`.
        (cwd / ".git").mkdir(exist_ok=True)
        return [*ours, cwd / ".git"]
    return ours


def _hook(launch: Launch) -> dict[str, object]:
    """Configure our hook, trusted by its hash. The flag that skips the review would skip it for everyone's hooks.

    The key and the hash are undocumented. If they change, Codex opens on "Hooks need review".
    """
    command = allow.hook_command(verify_commands(launch), _otherwise(launch))
    hooks = [{"type": "command", "command": command, "timeout": 600, "async": False}]
    identity = {"event_name": "permission_request", "hooks": hooks}
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    trust = {"trusted_hash": f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"}
    return {
        "hooks.PermissionRequest": [{"hooks": hooks}],
        "hooks.state": {"/<session-flags>/config.toml:permission_request:0:0": trust},
    }
