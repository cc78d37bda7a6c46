"""GitHub's checks: each one's newest run, also for a token that may not see check runs, and why one failed."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import AliasPath, Field

from lab.forges.github_api import Api, Cursor, Page, all_nodes
from lab.forges.model import Check, CheckState, ForgeError, attempt
from lab.forges.replies import Shape, parse, place_of, seconds
from lab.forges.rest import PAGE, if_visible
from lab.text import one_line

_STATES: dict[str, CheckState] = {
    **dict.fromkeys(("FAILURE", "ERROR", "TIMED_OUT", "ACTION_REQUIRED", "STARTUP_FAILURE"), "failure"),
    **dict.fromkeys(("SUCCESS", "NEUTRAL"), "success"),
    "SKIPPED": "skipped",
    "CANCELLED": "cancelled",
}
_HIDDEN = Check("a check run that the token may not see", "unknown")
_MOST_ANNOTATIONS = 30
_RUN = ("checkSuite", "workflowRun")


def contexts(*, required: bool = False, after: bool = False) -> str:
    """The part of a query that lists a roll-up's runs. With `required`, it is about the pull request `$n0`."""
    shared = "isRequired(pullRequestNumber: $n0)" if required else ""
    return f"""contexts(first: {PAGE}{", after: $after" if after else ""}) {{
      pageInfo {{ hasNextPage endCursor }}
      nodes {{
        ... on CheckRun {{
          name conclusion startedAt databaseId url: detailsUrl summary: title {shared}
          checkSuite {{ status app {{ slug }} workflowRun {{ databaseId event workflow {{ id }} }} }}
        }}
        ... on StatusContext {{ name: context state url: targetUrl summary: description {shared} }}
      }}
    }}"""


_ON_COMMIT = f"""query($owner: String!, $name: String!, $commit: GitObjectID!, $after: String) {{
  repository(owner: $owner, name: $name) {{
    object(oid: $commit) {{ ... on Commit {{ statusCheckRollup {{ {contexts(after=True)} }} }} }}
  }}
}}"""


class Context(Shape):
    """A check run, or a commit status, of which GitHub lists only the newest."""

    name: str
    conclusion: str | None = None
    state: str | None = None
    startedAt: datetime | None = None
    databaseId: int | None = None
    url: str | None = None
    summary: str | None = None
    isRequired: bool = False
    suite_status: str | None = Field(None, validation_alias=AliasPath("checkSuite", "status"))
    app: str | None = Field(None, validation_alias=AliasPath("checkSuite", "app", "slug"))
    workflow: str | None = Field(None, validation_alias=AliasPath(*_RUN, "workflow", "id"))
    event: str | None = Field(None, validation_alias=AliasPath(*_RUN, "event"))
    workflow_run: int | None = Field(None, validation_alias=AliasPath(*_RUN, "databaseId"))

    def check(self, state: CheckState | None = None) -> Check:
        state = state or _STATES.get(self.conclusion or self.state or "", "pending")
        return Check(self.name, state, self.isRequired, self.url or "", self.summary or "", str(self.databaseId or ""))


class _Cursor(Cursor):
    hasNextPage: bool = False
    endCursor: str | None = None


class Contexts(Page[Context | None]):
    pageInfo: _Cursor = _Cursor()
    nodes: list[Context | None] = []  # noqa: RUF012
    """None for a check run that the token may not see."""


class _OfCommit(Shape):
    rollup: object = Field(None, validation_alias=AliasPath("repository", "object", "statusCheckRollup"))


class _WorkflowRun(Shape):
    id: int
    workflow_id: int
    event: str
    status: str | None


class _Job(Shape):
    id: int
    name: str
    conclusion: str | None
    html_url: str | None


class _Annotation(Shape):
    path: str
    start_line: int
    annotation_level: str | None
    message: str | None


def page_of(rollup: object) -> Contexts:
    return parse(Contexts, rollup, "contexts") if rollup else Contexts()


def newest(listed: Sequence[Context | None]) -> list[Check]:
    """Keep the newest run of each check. GitHub lists every run on the commit, in no useful order."""
    seen = sorted(filter(None, listed), key=lambda each: (each.workflow_run or 0, _age(each)))
    last_run = {(each.workflow, each.event): each for each in seen}
    kept = {(each.app, each.workflow, each.event, each.name): each for each in seen}
    runs = []
    for each in kept.values():
        last = last_run[each.workflow, each.event]
        if last.workflow_run == each.workflow_run:
            runs.append(each.check())
        elif last.suite_status != "COMPLETED":  # The workflow's new run may not have made this job yet.
            runs.append(each.check("pending"))
    return runs


def _age(context: Context) -> tuple[float, int]:
    """Return a key that sorts check runs from oldest to newest.

    A run that has yet to start is the newest. One that ended without starting has only its id to go by.
    """
    queued = not (context.startedAt or context.conclusion or context.state)
    return float("inf") if queued else seconds(context.startedAt), context.databaseId or 0


async def runs_of(api: Api, repo: str, commit: str, listed: Sequence[Context | None]) -> list[Check]:
    """Return a commit's newest checks.

    A fine-grained token sees no check runs, but may read the jobs of Actions. Whatever is left over is unknown.
    """
    hidden = sum(each is None for each in listed)
    found = await if_visible(_jobs(api, repo, commit)) if hidden else None
    visible = [each for each in listed if each]
    ids = {each.databaseId for each in visible}
    jobs = [job for job in found or () if job.databaseId not in ids]
    return newest([*visible, *jobs]) + [_HIDDEN] * (hidden > len(jobs))


async def _jobs(api: Api, repo: str, commit: str) -> list[Context]:
    found, path = [], f"repos/{repo}/actions/runs"
    for run in await api.get(list[_WorkflowRun], f"{path}?head_sha={commit}&per_page={PAGE}", "workflow_runs"):
        workflow_run = {"databaseId": run.id, "event": run.event, "workflow": {"id": str(run.workflow_id)}}
        suite = {"status": (run.status or "").upper(), "workflowRun": workflow_run}
        for job in await api.get(list[_Job], f"{path}/{run.id}/jobs?filter=all&per_page={PAGE}", "jobs"):
            fields = {"name": job.name, "conclusion": (job.conclusion or "").upper(), "url": job.html_url}
            found.append(parse(Context, {**fields, "databaseId": job.id, "checkSuite": suite}))
    return found


async def on_commit(api: Api, repo: str, commit: str) -> list[Check]:
    owner, name = repo.split("/")

    async def page_after(cursor: str | None) -> Contexts:
        answer = await api.query(_ON_COMMIT, {"owner": owner, "name": name, "commit": commit, "after": cursor})
        return page_of(parse(_OfCommit, answer.data).rollup)

    return await runs_of(api, repo, commit, await all_nodes(await page_after(None), page_after))


async def failure_report(api: Api, repo: str, check: Check) -> str:
    """Return a failed job's annotations and the end of its log.

    A job of Actions has the id of its check run. Other apps keep their logs to themselves.
    """
    if not check.job:
        return ""
    notes = await attempt(api.get(list[_Annotation], f"repos/{repo}/check-runs/{check.job}/annotations?per_page=100"))
    log = await attempt(api.log(f"repos/{repo}/actions/jobs/{check.job}/logs"))
    worst_first = [] if isinstance(notes, ForgeError) else sorted(notes, key=lambda n: n.annotation_level != "failure")
    lines = [
        one_line(f"{place_of(note.path, note.start_line)}: {note.annotation_level}: {note.message}", 500)
        for note in worst_first[:_MOST_ANNOTATIONS]
    ]
    return "\n".join([*lines, f"({log.cause})" if isinstance(log, ForgeError) else log])
