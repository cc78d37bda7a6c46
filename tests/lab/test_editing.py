import os

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from lab.errors import OverseerError
from lab.formats import editing, frontmatter
from lab.tasks.backlog import quote_handles
from tests.support.world import write


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("before", "value", "after"),
    [
        ("a: old  # why\n# more\n", "new", "a: new  # why\n# more\n"),
        ("A:\told\n", "new", "A: new\n"),
        ("'a': 'o # ld'\n", "new", "'a': new\n"),
        ("a:\n", "new", "a: new\n"),
        ("a: # why\n", "new", "a: new # why\n"),
        ("a: >-\n  old\n  # text\n\n", "new", "a: new\n\n"),
        ("a: # why\n- x # first\n- y # last\n\n# next\n", ["x"], "# why\n# first\na: [x] # last\n\n# next\n"),
        ("a: [x,\n  y]\n", [], "a: []\n"),
        ("b:\n  a: inner\na: old\n", "new", "b:\n  a: inner\na: new\n"),
        ("b: &same old\na: *same\n", "new", "b: &same old\na: new\n"),
        ("assignee: @me\na: old\n", "new", "assignee: @me\na: new\n"),
        ("a:   'same'\n", "same", "a:   'same'\n"),
        ("a:\n  - x\n", None, ""),
        ("a: old # why\n", None, "# why\n"),
    ],
)
def test_only_the_value_changes(before, value, after, end):
    def file(entry):
        return f"\ufeff---\né: 😀\n{entry}z: 1\n---\n\na: body".replace("\n", end)

    assert editing.set_fields(file(before), "f", {"a": value}, quote_handles) == file(after)


@pytest.mark.parametrize("header", ["", "b: 1\r\n# note\r\n", "b: |\r\n  text\r\n"])
def test_a_new_key_goes_last(header):
    assert editing.set_fields(f"---\r\n{header}---", "f", {"a": "x"}) == f"---\r\n{header}a: x\r\n---"


@pytest.mark.parametrize("header", ["a: &same old\nb: *same\n", "{b: 1}\n"])
def test_an_edit_that_would_harm_other_keys_is_refused(header):
    with pytest.raises(OverseerError, match="without harm"):
        editing.set_fields(f"---\n{header}---\n", "f", {"a": "new"})


texts = st.text() | st.sampled_from(["no", "010", "8e5", "null", "2026-01-01", "a: b", "x\n---\ny", "8r6.t.hl3", "a "])
values = texts | st.lists(texts, max_size=3)
mappings = st.dictionaries(st.sampled_from("abcd"), values, min_size=1)


@given(mappings, mappings)
def test_any_values_survive_an_edit_for_us_and_for_a_typed_reader(old, new):
    page = frontmatter.parse(editing.set_fields(f"---\n{yaml.safe_dump(old)}---\nText", "f", new), "f")
    assert page.fields == old | new == yaml.safe_load(page.header)
    assert page.body == "Text"


def test_a_file_keeps_its_link_and_permissions(world):
    real, link = write(world.folder / "real", "old"), world.folder / "link"
    real.chmod(0o666)
    link.symlink_to(real)
    editing.replace_file(str(link), "new")
    assert (link.is_symlink(), real.read_text(), os.stat(real).st_mode & 0o777) == (True, "new", 0o666)
