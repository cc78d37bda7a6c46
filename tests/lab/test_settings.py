import json
import runpy
from unittest import mock

import jsonschema
import pytest
import yaml

from lab import membership
from lab.agents.profiles import overseer_agent
from lab.errors import OverseerError
from lab.settings import load_settings
from lab.topology import load_topology
from overseer.starting.targets import lab_target, lone_target
from tests.support.world import REPOSITORY, write

CONFIG = REPOSITORY / "config"
BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n" for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("start:\n  scope: [lab\n", ":3: not valid YAML"),
        ("start:\n\tscope: lab\n", ":2: not valid YAML"),
        ("start:\n  profile: a\n\tscope: lab\n", "Indent with spaces, not tabs"),
        ("start:\u00a0\n  scope: lab\n", "Retype the no-break space"),
        ("```yaml\nstart: {}\n```\n", "Remove the Markdown fence"),
        ("start:\n<<<<<<< HEAD\n  scope: lab\n=======\n>>>>>>> other\n", "Resolve the merge conflict"),
        *(
            (f"work:\n  copy: ['{path}']\n", ":2: work.copy.0 is not valid. Name something inside the project")
            for path in ("/etc/hosts", "~/.npmrc", "../shared/.env", "./")
        ),
        ("work:\n  copy: ['**.pem']\n", "** stands for whole folders"),
        ("- start\n", ":1: expected a mapping"),
        ("start: {}\n\nstart: {}\n", ":3: not valid YAML: the key 'start' is given twice"),
        ("start:\n  scope: lab\n---\n{}", ":3: not valid YAML: a second document"),
        ("eyes:\n  interval: soon\n", ":2: eyes.interval has the wrong type. Write a number."),
        ("eyes:\n  interval: nan\n", ":2: eyes.interval is not valid"),
        ("start:\n  scope: galaxy\n", ":2: start.scope is not valid. Input should be 'project' or 'lab'."),
        ("profiles:\n  p:\n    harnes: pi\n", ":3: unknown key 'harnes' in profiles.p. Did you mean 'harness'?"),
        ("profiles:\n  p: {model: m}\n", ":2: profiles.p has no 'harness'"),
        ("profiles:\n  p:\n", ":2: profiles.p has the wrong type"),
        ("harnesses:\n  h: {command: my-agent --flag}\n", ":2: harnesses.h.command has the wrong type. Write a list"),
        ("harnesses:\n  h:\n    command: [a, {prompt}]\n", ":3: harnesses.h.command.1 has the wrong type"),
        (
            "profiles: {fast: {harness: pi}}\nstart:\n  profile: fats\n",
            ":3: unknown profile 'fats'. Did you mean 'fast'?",
        ),
        ("profiles:\n  overseer-default:\n    harness: pie\n", ":3: unknown harness 'pie'. Did you mean 'pi'?"),
        ("profiles:\n  overseer-default: {harness: pi, env_file: no.env}\n", ":2: cannot read"),
        (
            "profiles: {overseer-default: {harness: pi}}\nstart: {instructions: 'wfi://no/such'}",
            ":2: there is no guide",
        ),
        ("profiles: {overseer-default: {harness: pi}}\nstart: {instructions: no.md}", ":2: cannot read the guide"),
        ("servers:\n  work: {kind: gitea, url: 'http://127.0.0.1'}\n", ":1: servers cannot be set by a repository"),
        ("start: {}\n# caf\xe9\n".encode("latin-1"), ":2: not UTF-8 text"),
        pytest.param("#" * (2**20 + 1), "larger than the limit of 1 MiB", id="large"),
        pytest.param("a: " + "[" * 40 + "]" * 40, "nested deeper than the limit of 32", id="deep"),
        pytest.param("a: " + "[" * 500_000, " nest", id="so deep that libyaml may refuse it first"),
        pytest.param(BOMB, "more than the limit of 100,000 values", id="aliases"),
    ],
)
def test_bad_settings_name_the_file_line_and_cause(world, text, words):
    write(world.folder / "api/.git/HEAD", "")
    path = world.settings(world.folder / "api", text)
    with pytest.raises(OverseerError) as refusal:
        lone_target(load_settings(world.folder / "api"))
    assert str(refusal.value).startswith(str(path)) and words in str(refusal.value)


def test_a_file_as_people_save_it_reads_like_a_clean_one(world):
    clean = "start:\n  scope: lab\nprofiles:\n  café: {harness: pi, model: 1.10, env: {A: no}}\n"
    world.settings(world.folder, clean)
    expected = load_settings(world.folder).config
    assert (expected.profiles["café"].model, expected.profiles["café"].env) == ("1.10", {"A": "no"})
    world.settings(
        world.folder, "\ufeff---\r\n" + clean.replace("\n", "  \r\n\r\n").replace("lab", "Lab") + "eyes:\r\n"
    )
    assert load_settings(world.folder).config == expected


def test_the_roots_file_overrides_the_users_key_by_key(world):
    profiles = {"a": {"harness": "pi", "model": "m", "thinking": "low"}, "b": {"harness": "pi", "model": "m"}}
    world.settings(world.home, {"start": {"first_turn_timeout": 5}, "profiles": profiles})
    world.settings(world.folder, {"profiles": {"a": {"thinking": "high"}, "b": {"harness": "clerk"}}, "eye": {}})
    settings = load_settings(world.folder)
    assert (settings.config.start.scope, settings.config.start.first_turn_timeout) == (None, 5)
    assert [(each.model, each.thinking) for each in settings.config.profiles.values()] == [("m", "high"), (None, None)]
    assert "Did you mean 'eyes'?" in settings.warnings[0]


def test_an_error_in_the_users_file_names_that_file(world):
    path = world.settings(world.home, "eyes:\n  settle: x\n")
    world.settings(world.folder, "eyes:\n  interval: 5\n")
    with pytest.raises(OverseerError, match=f"{path}:2"):
        load_settings(world.folder)


def test_with_no_settings_the_agent_is_the_first_on_path(world, monkeypatch):
    monkeypatch.setenv("PATH", str(world.bin))
    with pytest.raises(OverseerError, match="no agent is configured"):
        overseer_agent(load_settings(world.folder))
    write(world.bin / "pi", "").chmod(0o755)
    profile = overseer_agent(load_settings(world.folder)).profile
    assert (profile.harness, profile.model) == ("pi", None)


def test_a_project_takes_the_labs_profile_and_nothing_else(world):
    start = {"profile": "big", "first_turn_timeout": 5, "instructions": "lab.md"}
    lab = world.lab("api", settings={"start": start, "profiles": {"big": {"harness": "clerk"}}})
    write(lab / "lab.md", "Our own lab guide.")
    membership.join(api := world.folder / "api", lab)
    target = lone_target(load_settings(api))
    assert (target.agent.name, target.guide.source) == ("big", "wfi://overseer/start")
    assert target.settings.config.start.first_turn_timeout == 60
    assert lab_target(load_settings(lab)).guide.text == "Our own lab guide."
    world.settings(api, {"profiles": {"overseer-default": {"harness": "pi"}}})
    assert lone_target(load_settings(api)).agent.profile.harness == "pi"


def test_the_schemas_are_current_and_the_examples_load(world):
    schemas = runpy.run_path(CONFIG / "schemas.py")["schemas"]()
    assert {name: json.loads((CONFIG / name).read_text()) for name in schemas} == schemas, "run `make schemas`"
    for name, root in (("user", world.home), ("project", world.folder / "api")):
        world.settings(root, text := (CONFIG / f"{name}.yml").read_text())
        jsonschema.validate(yaml.safe_load(text), schemas["overseer.schema.json"])
    settings = load_settings(world.folder / "api")
    assert (overseer_agent(settings).name, settings.warnings) == ("overseer-default", ())
    write(world.folder / "lab/.ace/lab/config.yml", text := (CONFIG / "lab.yml").read_text())
    jsonschema.validate(yaml.safe_load(text), schemas["lab.schema.json"])
    assert [project.id for project in load_topology(world.folder / "lab")] == ["api", "web"]


def test_thousands_of_faults_cost_one_more_parse_and_twenty_warnings(world):
    root = world.repo("api", "".join(f"key{number}: x\n" for number in range(40_000)))
    with mock.patch("yaml.compose", wraps=yaml.compose) as compose:
        warnings = load_settings(root).warnings
    assert (len(warnings), compose.call_count) == (20, 1)
    assert ":11: the section 'key10' is ignored" in warnings[2]


def test_a_misspelt_role_is_a_warning(world):
    root = world.repo("api", "roles:\n  wroker: {}\n  reviewer: {}\n  docs: {}\n")
    (warning,) = load_settings(root).warnings
    assert ":2: the role 'wroker' is never used. Did you mean 'worker'?" in warning
