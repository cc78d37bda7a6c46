from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lab.formats import flatyaml, yamltext

PIECES = ["a", "b c", "0", "é", "null", "~", "-", " ", "  ", ":", ": ", "#", " #", ",", ", ", "'", "''", '"', "\\"]
PIECES += [*"[]{}&*!|>%@?./_", "\t", "\xa0", "\x85", "\u2028", "\ufeff", "\r", "\n", "---", "<<"]
noise = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
values = st.builds(str.format, st.sampled_from(["", "x{}", "'{}'", '"{}"', "[a{}]", "[{}]", "{}"]), noise)
starts = st.sampled_from(["a: ", "b: ", "c:", "d:\n- ", "e:\n  - ", "null: ", "1-x:  ", "- ", "  - ", " - ", " ", ""])
texts = st.lists(st.builds(str.__add__, starts, values), min_size=1, max_size=3).map("\n".join)


def by_libyaml(text):
    with mock.patch.object(flatyaml, "read", return_value=None):
        return yamltext.parse(text, "file")


@settings(max_examples=3000)
@given(texts)
@pytest.mark.slow
def test_any_answer_is_the_real_parsers(text):
    if (found := flatyaml.read(text)) is not None:
        assert found == by_libyaml(text)


def test_usual_front_matter_takes_the_short_cut():
    text = "id: 010\ntitle: 'It''s: on'\nat: \"11:43\"\nparent:\ntags: [a, b.1]\nnone: []\nlabels:\n  - x y\n  - '@z'\n"
    expected = {"id": "010", "title": "It's: on", "at": "11:43", "parent": None, "tags": ["a", "b.1"], "none": []}
    assert flatyaml.read(text) == expected | {"labels": ["x y", "@z"]} == by_libyaml(text)


@pytest.mark.parametrize("text", ["a: 1\na: 2", "a: b\n- c", "a: null\n- c", "a:\n - b\n  - c", "a: b: c", "a: b\n c"])
def test_it_leaves_the_rest_alone(text):
    assert flatyaml.read(text) is None


def test_files_never_share_a_list():
    flatyaml.read("tags: [a]")["tags"].append("b")
    assert flatyaml.read("tags: [a]") == {"tags": ["a"]}
