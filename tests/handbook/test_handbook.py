import re
import shlex

import click
import pytest

import handbook
from overseer.cli import cli
from tests.support.world import REPOSITORY, write

PAGES = sorted([REPOSITORY / "README.md", *REPOSITORY.glob("docs/**/*.md"), *REPOSITORY.glob("handbook/**/*.md")])


def commands_in(text):
    """The `overseer …` commands in a page's code, whether fenced or inline."""
    for index, part in enumerate(text.split("```")):
        spans = (
            part.replace("\\\n", " ").splitlines() if index % 2 else re.findall(r"`([^`]+)`", part.replace("\n", " "))
        )
        for span in spans:
            if found := re.search(r"(?:^|\$ |&& |\$\()overseer ((?:--)?[a-z].*)", span):
                yield re.split(r" [|>#&] ?|\)[\"']", found[1])[0]


def mistakes(line):
    words = [word.strip("[].") for word in shlex.split(line.replace("\\|", "|"))]
    if words[:2] == ["hosts", "run"] and words[3:]:  # It runs the command that follows its WHERE.
        words = words[3:]
    commands, context = [cli], click.Context(cli)
    while words and isinstance(commands[0], click.Group) and re.fullmatch(r"[a-z][a-z|-]*", words[0]):
        group, names = commands[0], words.pop(0).split("|")
        commands = [group.get_command(context, name) for name in names]
        if None in commands:
            return names
    known = {name for command in commands for option in command.get_params(context) for name in option.opts}
    known |= {name for command in commands for option in command.params for name in option.secondary_opts}
    return [name for word in words if word[:2] == "--" for name in re.findall(r"--[a-z-]+", word) if name not in known]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_every_command_that_a_page_names_exists_with_its_options(page):
    assert {line: wrong for line in commands_in(page.read_text()) if (wrong := mistakes(line))} == {}


def test_the_check_of_commands_finds_mistakes():
    text = "`overseer strat`, `overseer start --reconcile\n--dryrun`\n```\n$ overseer stop [--all] --force\n```"
    assert [mistakes(line) for line in commands_in(text)] == [["strat"], ["--dryrun"], ["--force"]]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_every_link_leads_somewhere(page):
    links = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_a_name_resolves_to_the_root_then_the_home_then_the_package(world):
    root, folder = world.folder / "api", ".ace-handbook/workflow-instructions"
    users = write(world.home / folder / "team/review.wf.md", "The user's.")
    assert handbook.resolve("wfi://team/review", root) == users
    own = write(root / folder / "team/review.wf.md", "The root's.")
    assert handbook.resolve("wfi://team/review", root) == own
    write(root / folder / "overseer/start.wf.md", "Never used.")
    assert handbook.resolve("wfi://overseer/start", root) == REPOSITORY / "handbook/overseer/start.wf.md"
    assert handbook.resolve("wfi://team/../team/review", root) is None

    assert world.run("guide", "team/review", cwd=root).stdout == "The root's.\n"
    assert "overseer/lab-start" in world.run("guide", cwd=root).stdout
    assert "Did you mean 'team/review'?" in world.run("guide", "team/reviw", cwd=root, code=1).stderr
