import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from lab.errors import OverseerError
from lab.formats import frontmatter
from tests.support.world import write

CLEAN = "---\nid: 010\ntitle: Café\ndependencies: [1.10, 8e5]\n---\n\n# Heading\n\n---\n\nTéxt\n"
BOMB = "a: &a [x,x,x,x,x,x,x,x,x]\n" + "".join(
    f"{new}: &{new} [{f'*{old},' * 9}]\n" for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        "\n\n" + CLEAN + "\n\n",
        CLEAN.rstrip(),
        CLEAN.replace("\n", "  \n"),
        CLEAN.replace("Té", "Te\u0301"),
        CLEAN.replace("---\n", "--- \t\n", 2),
        CLEAN.replace("title", "Title"),
        CLEAN.replace("010\n", "010  # a comment\n\n"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(world, saved):
    page = frontmatter.read(str(write(world.folder / "a.md", saved)))
    assert page.fields == {"id": "010", "title": "Café", "dependencies": ["1.10", "8e5"]}
    assert page.body == "# Heading\n\n---\n\nTéxt"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", ":1: no front matter"),
        ("---\nid: a\nsta", ":1: the front matter never ends"),
        ("\n---\nid: a\ntitle: a: b\n---\n", ":4: not valid YAML"),
        ("---\nid: a\nid: b\n---\n", ":3: not valid YAML: the key 'id' is given twice"),
        ("---\nid: a\nID: b\n---\n", "differ only in letter case"),
        ("---\n- a\n---\n", ":2: the front matter is not a mapping"),
        ("---\nid: a\ntitle: [a]\n---\n", ":3: title must be text"),
        ("---\ntags: [{a: b}]\n---\n", ":2: tags must be a list of text"),
        (b"---\ntitle: caf\xe9\n---\n", ":2: not UTF-8"),
        pytest.param("---\na: " + "[" * 100_000 + "\n---\n", ":2: not valid YAML: .*nest", id="deep"),
        pytest.param(f"---\n{BOMB}---\n", "counting what aliases repeat", id="aliases"),
        pytest.param(CLEAN + "x" * frontmatter.LIMIT, "limit of 4 MiB", id="large"),
    ],
)
def test_bad_input_names_the_line_and_cause(world, content, message):
    with pytest.raises(OverseerError, match=message):
        page = frontmatter.read(str(write(world.folder / "a.md", content)))
        page.text("title"), page.texts("tags")


def test_headings_inside_code_are_text():
    body = "```sh\n# comment\n## Answer\n```\n# Title\n## ANSWER:\nYes\n### Why\n~~~\n## no\n~~~\n## Notes\nLater"
    assert frontmatter.first_heading(body) == "Title"
    assert frontmatter.sections(body) == {"answer": "Yes\n### Why\n~~~\n## no\n~~~", "notes": "Later"}


@given(st.dictionaries(st.from_regex(r"[a-z_]{1,8}", fullmatch=True), st.text() | st.lists(st.text())))
def test_what_a_yaml_library_wrote_is_read_back(fields):
    page = frontmatter.parse(f"---\n{yaml.safe_dump(fields)}---\nText", "a.md")
    assert (page.fields, page.body) == (fields, "Text")


@settings(max_examples=500)
@given(
    st.lists(st.tuples(st.integers(0, len(CLEAN)), st.integers(0, 4), st.text("\n\t\0 :-[]{}&*!'\"#?|é", max_size=4)))
)
def test_a_damaged_file_is_read_or_refused_with_its_name(edits):
    text = CLEAN
    for at, length, new in edits:
        text = text[:at] + new + text[at + length :]
    try:
        page = frontmatter.parse(text, "a.md")
        assert all(isinstance(item, str) for item in (page.text("title"), *page.texts("dependencies")))
    except OverseerError as error:
        assert error.path == "a.md" and error.line and error.remedy
