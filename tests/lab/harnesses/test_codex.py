import shlex
import subprocess
import time
import tomllib
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lab.errors import OverseerError
from lab.harnesses import Launch, codex
from lab.harnesses.codex import config
from lab.harnesses.codex.allow import is_plain_overseer
from lab.harnesses.codex.courier import may_pass
from lab.harnesses.codex.usage import Meter
from lab.settings.sections import Profile
from tests.support.world import write


@pytest.fixture(autouse=True)
def _private_home(world, monkeypatch):
    monkeypatch.setenv("HOME", str(world.home))
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)


def command(world, guide="A guide.", resume=None, coworker=False, **profile):
    folder, profile = world.folder, Profile(harness="codex", **profile)
    instructions = write(folder / "guide", guide)
    return codex.command(Launch(folder, folder, folder, profile, instructions, "Begin", resume, world.env, coworker))


def settings(words):
    """What the `-c` flags among `words` set."""
    return {
        key: tomllib.loads(f"value = {value}")["value"]
        for flag, word in pairwise(words)
        if flag == "-c"
        for key, _, value in [word.partition("=")]
    }


def test_unasked_it_opens_only_our_state_and_trusts_nothing(world):
    ours = [world.folder / ".ace-local/overseer", world.folder / ".ace-local/hitl"]
    for unasked in (command(world, coworker=True), command(world, trust_worktrees=True)):
        served = settings(unasked.wrapper)
        assert not {"sandbox_mode", "approval_policy", "projects"} & set(served)
        assert served["sandbox_workspace_write.writable_roots"] == list(map(str, ours))
    assert all((folder / ".gitignore").read_text() == "*\n" for folder in ours)


def test_a_folder_that_the_user_distrusts_stays_so(world):
    assert "projects" in settings(command(world, coworker=True, trust_worktrees=True).wrapper)
    write(world.home / ".codex/config.toml", f'[projects."{world.folder}"]\ntrust_level = "untrusted"\n')
    assert "projects" not in settings(command(world, coworker=True, trust_worktrees=True).wrapper)


@pytest.mark.parametrize("level", ["trusted", "untrusted"])
@pytest.mark.parametrize("opted_in", [False, True])
def test_a_worktree_is_given_the_users_answer_for_its_repository(world, level, opted_in):
    api, tree = world.repo("api"), world.folder / "tree"
    world.git(api, "worktree", "add", "-q", tree)
    write(world.home / ".codex/config.toml", f'[projects."{api}"]\ntrust_level = "{level}"\n')
    profile, guide = Profile(harness="codex", trust_worktrees=opted_in), write(world.folder / "guide", "A guide.")
    launched = codex.command(Launch(world.folder, api, tree, profile, guide, "Begin", None, world.env, True))
    assert settings(launched.wrapper)["projects"] == {str(tree): {"trust_level": level}}


def test_ours_is_added_to_the_users_and_to_a_trusted_projects_settings(world):
    own = write(world.home / ".codex/config.toml", 'sandbox_workspace_write.writable_roots = ["/mine"]\r\n')
    write(world.folder / ".codex/config.toml", 'developer_instructions = "The project\'s."')
    served = settings(command(world, args=["--add-dir=/given"]).wrapper)
    assert served["sandbox_workspace_write.writable_roots"][::3] == ["/mine", "/given"]
    assert served["developer_instructions"].startswith("A guide.")

    write(own, f'[projects."{world.folder}"]\ntrust_level = "trusted"\n')
    assert settings(command(world).wrapper)["developer_instructions"].startswith("The project's.\n\nA guide.")
    given = command(world, args=["--config", 'developer_instructions="Given."'])
    assert settings(given.wrapper)["developer_instructions"].startswith("Given.\n\nA guide.")


def test_the_interface_gets_no_setting_that_it_would_refuse(world):
    args = ["-s", "read-only", "-c", "sandbox_workspace_write.network_access=true", "--no-alt-screen"]
    fresh, resumed = command(world, args=args), command(world, args=args, resume="earlier")
    no_menus = {"check_for_update_on_startup": False, "notice.hide_rate_limit_model_nudge": True}
    assert (settings(fresh.args), settings(resumed.args)) == (no_menus | {"sandbox_mode": "read-only"}, no_menus)
    assert settings(resumed.wrapper)["sandbox_mode"] == "read-only" and resumed.args[-1] == "--no-alt-screen"


def test_at_a_level_only_the_profiles_args_hand_approvals_to_a_model(world):
    def reviewer(**profile):
        return settings(command(world, **profile).wrapper).get("approvals_reviewer")

    write(world.home / ".codex/config.toml", 'approvals_reviewer = "auto_review"')
    assert [reviewer(permissions=level) for level in (None, "ask", "edit", "full")] == [None, "user", "user", "user"]
    assert reviewer(permissions="edit", args=["-c", 'approvals_reviewer="auto_review"']) == "auto_review"


def test_news_of_one_quota_leaves_anothers_reset_alone():
    meter, now = Meter("unused"), time.time()

    def resets_after(quota, percent, reset, window="primary"):
        limits = {"limitId": quota, window: {"usedPercent": percent, "resetsAt": reset}}
        meter.handle(None, "account/rateLimits/updated", {"rateLimits": limits}, None)
        return meter.resets_at

    assert resets_after("codex", 100, now + 100) == now + 100
    assert resets_after("other", 5, now + 900) == now + 100
    assert resets_after("other", 100, now + 900) == now + 900
    assert resets_after(None, 100, now + 200, "secondary") == now + 200
    assert resets_after("other", 100, now - 1) == now + 200
    assert resets_after("codex", 0, now + 999, "secondary") == now + 100


def test_what_cannot_reach_codex_is_refused(world):
    with pytest.raises(OverseerError, match="--profile cannot be used"):
        command(world, args=["--profile=work"])
    with pytest.raises(OverseerError, match="less than 128 KB"):
        command(world, guide="é" * 70_000)
    write(world.home / ".codex/config.toml", "model = \n")
    with pytest.raises(OverseerError, match=r"config\.toml.*line 1"):
        command(world)
    assert codex.will_ask_trust(world.folder, world.env) is None


def test_trust_reaches_worktrees_but_no_repository_below(world):
    api, web, tree = world.repo("api"), world.repo("web"), world.home / "tree"
    world.git(api, "worktree", "add", "-q", tree)
    assert codex.will_ask_trust(api, world.env) is True
    answers = "".join(f'[projects."{folder}"]\ntrust_level = "trusted"\n' for folder in (api, world.folder))
    write(world.folder / "elsewhere/config.toml", answers)
    env = world.env | {"CODEX_HOME": str(world.folder / "elsewhere")}
    assert [codex.will_ask_trust(folder, env) for folder in (api, tree, web)] == [False, False, True]


@given(st.text())
def test_any_text_survives_as_a_flag(text):
    assert settings(*config.flags({"key": {text: [text]}})) == {"key": {text: [text]}}


@pytest.mark.parametrize(
    "line",
    [
        "overseer",
        "overseer ack pr:work/team/api#398 9f2c41d07a6be318\n",
        """overseer send api "Don't stop; it's \\"late\\" & costs \\$5" --format=json""",
        shlex.join(["overseer", "hitl", "ask", "It's $(this); `or`\nthat > é?"]),
    ],
)
def test_the_hook_allows_overseer_with_literal_arguments(line):
    assert is_plain_overseer(line)


@pytest.mark.parametrize(
    "line",
    [
        *("overseers", "./overseer", "A=1 overseer", "cd x && overseer", "overseer=1 ls", "overseer 'open"),
        *(f"overseer observe {rest}" for rest in ("; ls", "| ls", "&& ls", "\nls", "> file", "<(ls)", "$(ls)", "`ls`")),
        *(f"overseer observe {rest}" for rest in ('"$(ls)"', '"`ls`"', "$KEY", "*", "#'\nls\n'", "\\'; ls \\'")),
        'overseer observe "\\\\"; ls "\\\\"',
    ],
)
def test_the_hook_leaves_anything_else_to_a_person(line):
    assert not is_plain_overseer(line)


@given(st.lists(st.sampled_from([*" a''\"\"\\#$\n", ";echo;", "`echo >&2`"]), max_size=6).map("".join))
def test_what_the_hook_allows_is_one_command_to_the_shell(rest):
    if is_plain_overseer(line := f"overseer {rest}"):
        done = subprocess.run(["/bin/sh", "-c", f"overseer() {{ :; }}; {line}"], capture_output=True)
        assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


@pytest.mark.parametrize(
    ("kind", "message", "passes"),
    [
        ("usageLimitExceeded", "You've hit your usage limit.", True),
        ("usageLimitExceeded", "Quota exceeded. Check your plan and billing details.", False),
        ({"httpConnectionFailed": {"httpStatusCode": None}}, "Connection failed", True),
        ({"responseTooManyFailedAttempts": {"httpStatusCode": 429}}, "exceeded retry limit", True),
        ({"httpConnectionFailed": {"httpStatusCode": 401}}, "unexpected status 401", False),
        ("other", "stream disconnected before completion", True),
        ("other", "Missing environment variable", False),
        (None, "Something new", False),
    ],
)
def test_only_a_limit_or_an_outage_is_tried_again(kind, message, passes):
    assert may_pass({"codexErrorInfo": kind, "message": message}) is passes
