import json
import os

import click

from lab import membership
from lab.errors import OverseerError
from lab.roots import SETTINGS_FILE
from lab.settings import load_settings, user_settings_file
from overseer.cli._completing import project_ids
from overseer.cli._output import acting, current_root, format_option, print_json, print_status, print_table, warn
from overseer.cli._target import project_argument, root_of
from overseer.setup.origins import explain
from overseer.setup.setting import set_setting


@click.group()
def command() -> None:
    """Show or change the settings."""


@command.command()
@click.argument("project", required=False, shell_complete=project_ids)
@format_option()
def show(project: str | None, output: str) -> None:
    """Print every setting with the file that it came from. With no PROJECT, this root's own."""
    root = current_root()
    lab = membership.lab_of(root)
    if project not in (None, "."):
        from overseer import agents

        listed, lab = agents.listed_project(root, str(project)), agents.lab_around(root)
        if listed.problem or not listed.root:
            raise OverseerError(str(listed.problem))
        root = listed.root
    settings = load_settings(root)
    warn(*settings.warnings)
    found = explain(settings, load_settings(lab) if lab else None)
    if output == "json":
        print_json({"root": root, "lab": lab, "settings": found})
        return
    rows = []
    for each in found:
        plain = each.value is None or isinstance(each.value, str)
        value = each.value if plain else json.dumps(each.value, ensure_ascii=False)
        rows.append((each.key, value, f"{_short(each.source)}:{each.line}" if each.line else (each.source, "dim")))
    print_table(("Setting", "Value", "From"), rows)


@command.command("set")
@click.argument("key")
@click.argument("value")
@project_argument
@click.option("--user", "for_user", is_flag=True, help="For all your projects: in ~/.ace/overseer/config.yml.")
@acting("config set")
def set_(key: str, value: str, project: str | None, for_user: bool, dry_run: bool, output: str) -> None:
    """Change one setting, such as work.max_active, and keep the file's comments.

    A list is written as [a, b]. An empty VALUE removes the setting.
    """
    path = set_setting(root_of(project), key, value, for_user, dry_run)
    verb = ("Would set" if value else "Would remove") if dry_run else "Set" if value else "Removed"
    print_status("dry_run" if dry_run else "set", f"{verb} {key} in {_short(str(path))}.", output, key=key, path=path)
    if not dry_run:
        warn(*load_settings(root_of(project)).warnings)


def _short(path: str) -> str:
    return f"~/{SETTINGS_FILE}" if path == str(user_settings_file()) else min(path, os.path.relpath(path), key=len)
