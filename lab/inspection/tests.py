"""How tests are named, defined and skipped in the common languages. Nothing here reads or writes."""

import re
from collections.abc import Iterable, Iterator, Sequence

from lab.repository.diffs import Line
from lab.work.flags import Flag

_CODE = re.compile(r"\.(py|[cm]?[jt]sx?|go|rs|rb|java|kt|scala|cs|php|exs|swift|c|cc|cpp|sh|bats|t|dart|lua)$")
_NAMED = re.compile(r"(^|/)(test[_-][^/]*|tests?|[^/]*[_.-](test|spec)s?|[^/]*[a-z](Test|Spec)s?)\.\w+$")
_IN_A_FOLDER = re.compile(r"(^|/)(tests?|specs?|__tests__|e2e)/", re.IGNORECASE)
_DEFINITION = re.compile(
    r"""\b(?:def|func|function|void|fun) +((?i:test)\w*)"""
    r"""|\b(?:it|test|specify|scenario)(?:\.\w+)?[ (]\s*["'`](.+?)["'`]"""
    r"""|(?:#\[[\w:]*test\b[^\n]*|@Test|\[(?:Fact|Test)\])\s+[^(]{0,200}?(\w+)\("""
)
_SKIP = re.compile(
    r"""^\s*(?:@|pytestmark\b.*?)(?:\w+\.)*(?:skip|xfail|expectedFailure)\b(?!\((?!reason|raises|strict|run)[a-z])"""
    r"""|^\s*(?:@|pytestmark\b.*?)(?:\w+\.)*skip(?:if|If)\((?:True|1)\b"""
    r"""|^\s*(?:it|test|describe|suite|context)(?:\.\w+)?\.(?:skip|only|todo|fixme|failing|fails)(?:\.each\b|\(\s*(?:["'`]|$))"""
    r"""|^\s*(?:x(?:it|test|describe|context|specify)|f(?:it|describe))[ (]\s*["'`]"""
    r"""|^\s*(?:it|test|describe|context)\b.*\b(?:skip|only): *(?:true|["'])"""
    r"""|^\s*(?:#\[ignore\b|@Disabled\b(?!On|If|For)|@Ignore\b|\[Ignore\b|\[Fact\(Skip|@tag :skip|//go:build ignore)"""
    r"""|^(?:pytest\.skip\(|__test__ *= *False)"""
)
_SKIP_CALL = re.compile(
    r"\s*(?:pytest\.(?:skip|xfail)\(|self\.skipTest\(|raise (?:unittest\.)?SkipTest|[tb]\.Skip(?:f|Now)?\(|this\.skip\("
    r"|\$this->markTestSkipped\(|(?:skip|pending)\b(?! *=)(?!.* (?:if|unless) ))"
)


def is_named_as_test(path: str) -> bool:
    return bool(_CODE.search(path) and _NAMED.search(path))


def is_test(path: str) -> bool:
    return is_named_as_test(path) or bool(_CODE.search(path) and _IN_A_FOLDER.search(path))


def is_hidden_by_rename(before: str, after: str) -> bool:
    return not is_test(after) or (
        is_named_as_test(before) and not is_named_as_test(after) and after.endswith((".py", ".go"))
    )


def names(path: str, lines: Iterable[str]) -> set[str]:
    """The tests that these lines define."""
    text = "\n".join(line[:500] for line in lines) if _CODE.search(path) else ""
    return {"".join(groups) for groups in _DEFINITION.findall(text)}


def skips(path: str, lines: Sequence[Line]) -> Iterator[Flag]:
    """Flag a skip that is new, and holds under no condition. A call does if it is the first thing that a test does."""
    if not _CODE.search(path):
        return
    found = {"added": list[Line](), "removed": list[Line]()}
    for side, skipping in found.items():
        before = ""
        for line in (each for each in lines if each.kind in (side, "context") and each.text.strip()):
            text = line.text[:500]
            if line.kind == side and (_SKIP.match(text) or (_SKIP_CALL.match(text) and _DEFINITION.search(before))):
                skipping.append(line)
            before = text
    if len(found["added"]) > len(found["removed"]):
        moved = {line.text.strip() for line in found["removed"]}
        new = next((line for line in found["added"] if line.text.strip() not in moved), found["added"][0])
        yield Flag("tests_skipped", path, f"{path}:{new.number} is new: {new.text.strip()[:100]}")
