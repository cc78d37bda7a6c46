"""The `ship` settings as they apply to one task. They differ only inside a plan, and for an edit to the notes."""

from dataclasses import replace

from lab.settings import Settings
from lab.settings.sections import Config, Ship
from lab.work import Work
from lab.work.errands import edits_notes


def config_for(config: Config, work: Work | None) -> Config:
    """Adjust the settings for one piece of work.

    A plan's task lands by a local merge, with no steps. The plan's own merge always asks a person.
    The roles' notes steer every later agent, so only the Captain approves an edit to them.
    """
    if work and work.lands_in:
        return config.model_copy(update={"ship": Ship(co_authors=config.ship.co_authors)})
    if work and (edits_notes(work) or (work.is_plan and config.ship.approval == "auto")):
        return config.model_copy(update={"ship": config.ship.model_copy(update={"approval": "captain"})})
    return config


def settings_for(settings: Settings, work: Work | None) -> Settings:
    config = config_for(settings.config, work)
    return settings if config is settings.config else replace(settings, config=config)
