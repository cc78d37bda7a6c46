import os
import random

import pytest

from lab import jobs
from lab.secrets.masking import mask
from lab.settings import load_settings
from lab.work.secrets import masked
from tests.support.keys import made_up_key, shapes
from tests.support.world import write


@pytest.mark.parametrize("number", range(len(shapes())))
def test_a_key_is_masked_by_its_shape(number):
    key = shapes(random.Random(1))[number]
    said = mask(f"It failed with\n{key}\nin the reply.", {})
    assert max(key.split("\n"), key=len) not in said and said.startswith("It failed") and said.endswith("the reply.")


def test_plain_words_and_commit_ids_stay_and_only_a_urls_password_goes():
    text = f"The postgres token: check {'ab12' * 10} in /srv/api.worktrees/8r6.t.hl3, with a_long_name_of_a_function."
    assert mask(text, {}) == text
    assert mask("postgres://app:postgres@db/postgres", {}) == "postgres://app:***@db/postgres"


def test_withheld_and_named_variables_and_values_in_copied_files_are_masked(world):
    root = world.repo("api", {"work": {"copy": [".env", "conf"]}})
    write(root / ".env", 'MODE=development\nexport DB_PASSWORD="open sesame"\nTENANT=blue-heron-7 # ours\n')
    write(root / "conf/app.json", '{"webhook": "hooks.internal/T0-x9", "port": 8080}')
    os.environ |= {"CI_JOB_TOKEN": "from-the-ci", "MY_SECRET": "seven-seas", "KEY_FILE": "/etc/keys/one"}
    text = "development, open sesame, blue-heron-7, hooks.internal/T0-x9, from-the-ci, seven-seas, /etc/keys/one"
    wanted = "development, $DB_PASSWORD, $TENANT, $webhook, $CI_JOB_TOKEN, $MY_SECRET, /etc/keys/one"
    assert masked(load_settings(root), text) == wanted


def test_a_jobs_log_has_no_secret_even_one_that_is_printed_in_two_halves(world):
    root, key = world.repo("api"), write(world.folder / "key", made_up_key())
    os.environ["API_TOKEN"] = "first-second"
    script = f'printf %s "${{API_TOKEN%-*}}"; sleep 1.3; echo "-${{API_TOKEN#*-}}"; cat {key}; echo; echo "$API_TOKEN"'
    job = jobs.wait(jobs.start(root, "t1", "step", [["sh", "-c", script]], root, 60))
    assert job.log.read_text().splitlines()[1:] == ["*" * 12, "*" * 40, "$API_TOKEN"]
