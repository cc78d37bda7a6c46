"""The source of `assignment:` and `coworker:` rows. Only a root with delegated work imports what reads runs."""

from pathlib import Path

from lab.settings import Settings
from lab.state.schema import store_dir
from lab.system import git
from lab.work.handovers import has_tasks_or_plans
from lab.work.schedule import scheduled
from observe.reading import Reading, Source, Watch
from observe.sources._local import LocalSource


def sources(root: Path, settings: Settings) -> list[Source]:
    busy: list[Watch] = []  # As last read, so that only live seats and jobs are watched.

    def look() -> Reading:
        root.stat()  # A root that has gone is not a root without work.
        by_itself = settings.config.work.dispatch == "auto" or scheduled(settings)
        if not (has_tasks_or_plans(root) or by_itself):
            return Reading()
        from observe.sources import work_rows

        with git.session(root):
            reading, busy[:] = work_rows.look(settings)
        return reading

    return [LocalSource("work", look, lambda: [Watch(store_dir(root), recursive=False), *busy])]
