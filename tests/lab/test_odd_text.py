import unicodedata

import pytest

from lab.formats import editing, frontmatter
from lab.text import composed


@pytest.mark.parametrize("space", ["\u00a0", "\u00a0 ", " \u00a0", "\u202f", "\u2009", "\u3000", " \u200b"])
def test_any_space_after_the_hashes_makes_a_heading(space):
    text = f"---{space}\nid: t1\n---{space}\n\n#{space}Fix the login\n\n##{space}Answer{space}\n\nYes\n"
    body = frontmatter.parse(text, "t1.md").body
    assert frontmatter.first_heading(body) == "Fix the login"
    assert frontmatter.sections(body) == {"answer": "Yes"}
    assert editing.set_heading(text, "t1.md", "Fix the login", "New") == text.replace("Fix the login", "New")


def test_accents_are_composed():
    text = "cafe\u0301 e\u0302\u0323 \u1112\u1161\u11ab " * 100 + "─" * 80 + " u\u0308"
    assert composed(text) == unicodedata.normalize("NFC", text)


@pytest.mark.parametrize("marks", ["\u0301\u0316", "\u0f73\u0f71", "\U0001d16d\U0001d165"])
def test_a_long_run_of_combining_marks_is_never_sorted(monkeypatch, marks):
    normalize, given = unicodedata.normalize, []
    monkeypatch.setattr(unicodedata, "normalize", lambda form, text: given.append(text) or normalize(form, text))
    body = frontmatter.parse(f"---\nid: t1\n---\nx{marks * 40_000} cafe\u0301", "t1.md").body
    assert body == f"x{marks * 40_000} café"
    assert max(map(len, given)) < 10
