"""The source of `assignment:` and `coworker:` rows. Only a root with delegated work imports what reads runs."""

from pathlib import Path

from lab.schedule import scheduled
from lab.settings import Settings
from lab.work import work_dir
from lab.work.handovers import autopilot_dir
from observe.reading import Reading, Source, Watch
from observe.sources._local import LocalSource


def sources(root: Path, settings: Settings) -> list[Source]:
    busy: list[Watch] = []  # As last read, so that only live seats and jobs are watched.

    def look() -> Reading:
        root.stat()  # A root that has gone is not a root without work.
        by_itself = settings.config.work.dispatch == "auto" or scheduled(settings)
        if not (work_dir(root).exists() or autopilot_dir(root).exists() or by_itself):
            return Reading()
        from observe.sources import work_rows

        reading, busy[:] = work_rows.look(settings)
        return reading

    return [
        LocalSource("work", look, lambda: [Watch(work_dir(root), recursive=False), Watch(autopilot_dir(root)), *busy])
    ]
