from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from lab.errors import OverseerError
from lab.topology.text import with_entry, without_entry

PATH = Path("config.yml")
NEW = {"id": "new", "path": "../new"}
ITEM = "{id: new, path: ../new}"

# Each text, with what an addition puts in between « and », and what it takes out between ⟦ and ⟧.
ADDITIONS = [
    f"topology:\n  projects:\n    - {{id: é, path: a}}  # mine\n«    - {ITEM}\n»\n# Agents\nagents: {{}}\n",
    "topology:\n  projects:\n  - id: a\n    tags:\n    - x # y\n«  - id: new\n    path: ../new\n»  other: 1\n",
    "topology:\n  projects:\n  - id: a\n    note: |\n      one\n\n      two\n«  - id: new\n    path: ../new\n»\nx: 1\n",
    "topology:\n  projects:\n  - id: a\n    path:\n«  - id: new\n    path: ../new\n»x: 1\n",
    f"topology:\n  projects:\n    - {{id: a}}\t# no last line end«\n    - {ITEM}»",
    f"topology:\n  projects:⟦ []⟧  # none yet\n«    - {ITEM}\n»x: 1\n",
    f"topology:\n  projects:\n«    - {ITEM}\n»    # - {{id: old}}\nx: 1\n",
    f"topology:\n  projects: [{{id: a}}«, {ITEM}»]\n",
    f"topology:\n  projects: [\n    {{id: a}}«,\n    {ITEM}»,\n  ]\n",
    f"topology: {{projects: ⟦[]⟧«[{ITEM}]»}}\n",
    f"topology: {{«projects: [{ITEM}]»}}\n",
    f"topology:\n  hosts: []\n«  projects:\n    - {ITEM}\n»x: 1\n",
    f"topology:\n«  projects:\n    - {ITEM}\n»x: 1\n",
    f"---\nagents: [a]\n«topology:\n  projects:\n    - {ITEM}\n»...\n",
    f"# Nothing yet\n«topology:\n  projects:\n    - {ITEM}\n»",
]
REMOVALS = [
    (0, "topology:\n  projects:\n    # About a\n⟦    - {id: a}  # mine\n⟧    - {id: b}  # yours\n"),
    (1, "topology:\n  projects:\n  - id: é\n⟦  - id: b\n⟧    # kept\n⟦    tags:\n    - x\n⟧\n# Next\nx: 1\n"),
    (0, "topology:\n  projects:« []»  # all\n⟦    -\n      id: a\n⟧x: 1\n"),
    (0, "topology:\n  projects: [⟦{id: a}, ⟧{id: b}]\n"),
    (1, "topology:\n  projects: [{id: a}, ⟦{id: b}⟧]\n"),
    (0, "topology:\n  projects: [\n⟦    {id: a},  # mine\n⟧    {id: b},\n  ]\n"),
]
SAVED_AS = pytest.mark.parametrize("bom, end", [("", "\n"), ("\ufeff", "\r\n")])


def sides(marked, bom, end):
    def side(opening, closing):
        kept = [piece.rpartition(closing)[2] for piece in marked.split(opening)]
        return bom + "".join(kept).translate(dict.fromkeys(map(ord, "«»⟦⟧"))).replace("\n", end)

    return side("«", "»"), side("⟦", "⟧")


@SAVED_AS
@pytest.mark.parametrize("marked", ADDITIONS, ids=range(len(ADDITIONS)))
def test_an_addition_changes_nothing_else(marked, bom, end):
    before, after = sides(marked, bom, end)
    assert with_entry(before, PATH, NEW) == after


@SAVED_AS
@pytest.mark.parametrize("index, marked", REMOVALS, ids=range(len(REMOVALS)))
def test_a_removal_changes_nothing_else(index, marked, bom, end):
    before, after = sides(marked, bom, end)
    assert without_entry(before, PATH, index) == after


@given(st.text(min_size=1), st.text(min_size=1))
def test_any_name_stays_text_and_removing_it_restores_the_file(name, path):
    before = "topology:\n  projects:\n    - {id: a, path: a}\nx: 1\n"
    added = with_entry(before, PATH, {"id": name, "path": path})
    assert yaml.load(added, yaml.CBaseLoader)["topology"]["projects"][1] == {"id": name, "path": path}
    assert without_entry(added, PATH, 1) == before


@pytest.mark.parametrize(
    "text",
    [
        "topology:\n  projects: &all\n    - {id: a}\nbackup: *all\n",
        "all: &all\n  - {id: a}\ntopology:\n  projects: *all\n",
        "all: &all\n  projects:\n    - {id: a}\ntopology:\n  <<: *all\n",
    ],
)
def test_a_list_that_is_shared_through_an_anchor_is_refused(text):
    for edit in (lambda: with_entry(text, PATH, NEW), lambda: without_entry(text, PATH, 0)):
        with pytest.raises(OverseerError, match="Edit the file yourself"):
            edit()
