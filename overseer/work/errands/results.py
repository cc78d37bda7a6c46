"""The file that comes with an errand's report. It is outside data: bounded, parsed and checked before it is kept."""

import json
from dataclasses import replace
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from lab.errors import OverseerError
from lab.formats import yamltext
from lab.text import one_line
from lab.work import Assignment
from lab.work.errands import save_errand
from overseer.work.errands.kinds import Context, Malformed, kind_of

MAX_FILE = 64_000
_TRIES = 2
_LISTED = 10

Shape = TypeVar("Shape", bound=BaseModel)


def checked(shape: type[Shape], data: object) -> Shape:
    try:
        return shape.model_validate(data)
    except ValidationError as error:
        faults = (
            f"{'.'.join(map(str, each['loc'])) or 'the file'}: {each['msg']}" for each in error.errors()[:_LISTED]
        )
        raise Malformed(*(one_line(fault, 200) for fault in faults)) from None


def take_result(context: Context, assignment: Assignment, text: str | None, dry_run: bool) -> str:
    """Check and keep what comes with a success. The caller holds the task's work.

    A malformed file is refused once. For a second, this returns why the assignment has failed.
    """
    root, errand, kind = context.settings.root, context.errand, kind_of(context.errand)
    check = kind.files.get(assignment.role)
    if text is not None and not check:
        raise OverseerError(f"a {assignment.role} reports no file", "Leave out --file")
    if check:
        try:
            errand = replace(errand, results={**errand.results, assignment.id: check(context, _parsed(text))})
        except Malformed as error:
            tries = errand.malformed.get(assignment.id, 0) + 1
            if dry_run:
                raise
            save_errand(root, replace(errand, malformed={**errand.malformed, assignment.id: tries}))
            if tries >= _TRIES:
                return f"Its report was malformed twice: {error}"
            remedy = "Mend it and report once more. `--dry-run` checks it without spending that try"
            raise OverseerError(f"the report's file is malformed: {error.cause}", remedy) from None
    final = [each for each in errand.final if each != assignment.id]
    final += [assignment.id] * kind.is_final(context._replace(errand=errand), assignment)
    if not dry_run:
        save_errand(root, replace(errand, final=tuple(final)))
    return ""


def _parsed(text: str | None) -> object:
    if text is None:
        raise Malformed("give the file with --file")
    if len(text) > MAX_FILE:
        raise Malformed(f"it is longer than {MAX_FILE:,} characters")
    try:
        return json.loads(text)  # YAML takes neither its tabs nor its escapes for emoji.
    except (ValueError, RecursionError):
        pass
    try:
        return yamltext.parse(text.replace("\r\n", "\n"), "--file")
    except OverseerError as error:
        raise Malformed(str(error)) from None
