"""The client for GitLab. It has met only a stand-in, never GitLab itself."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, urlencode

from lab.forges import checks
from lab.forges import gitlab_replies as replies
from lab.forges.gitlab_replies import DEVELOPER, MergeRequest, Pipeline, Project
from lab.forges.http import Http
from lab.forges.markers import asks_for_fix, marked, markers
from lab.forges.model import (
    Check,
    Checks,
    Details,
    ForgeError,
    Issue,
    Mergeability,
    MergeMethod,
    MergeState,
    PullId,
    Refused,
    Remark,
    Repository,
    Seen,
    T,
    Thread,
    Verdict,
    attempt,
)
from lab.forges.polling import poll_each
from lab.forges.replies import MAX_PAGES, label_filter, parse, seconds, too_long, written

_PAGE = 100
_MAINTAINER = 40
_DRAFT = re.compile(r"^(\s*(draft:|\[draft\]|\(draft\)))+\s*", re.IGNORECASE)
_ON_THE_TRAIN = ("idle", "fresh", "stale", "merging")
_HIDDEN = "the token may not see this project's pipelines"


class GitLab:
    def __init__(self, http: Http) -> None:
        self._http = http
        self._api = f"{http.site}/api/v4"
        self._projects: dict[str, Project] = {}

    async def poll(self, pulls: Sequence[PullId]) -> dict[PullId, Seen | ForgeError]:
        return await poll_each(pulls, self._read_pull)

    async def inspect(self, id: PullId, checkout: Path | None = None) -> Details:
        project, found = await self._project(id.repo), await self._get(MergeRequest, _request(id))
        remarks, threads = await self._discussion(id, found, judge=True)
        base = await self._optional(
            replies.Branch, f"{_path(id.repo)}/repository/branches/{_part(found.target_branch)}"
        )
        runs = await self._runs(found, bool(project.only_allow_merge_if_pipeline_succeeds))
        failed = checks.names(runs, "failure")
        status = found.detailed_merge_status
        mergeability: Mergeability = "unknown" if found.merge_state.brief else "clean"
        merge_commit = found.merge_commit_sha or found.squash_commit_sha or found.sha
        return Details(
            pull=found.pull(),
            branch=found.source_branch,
            base=found.target_branch,
            merge_commit=merge_commit if found.state == "merged" else None,
            mergeability="conflict"
            if status == "conflict" or (found.has_conflicts and status != "need_rebase")
            else mergeability,
            remarks=remarks,
            checks=_result(found),
            failed_checks=failed,
            state=await self._merge_state(id, project, found),
            runs=tuple(runs),
            red_on_base=await self._red_on(id.repo, base.head, failed) if base and failed else (),
            threads=tuple(threads),
            methods=project.methods,
            base_head=base.head if base else "",
            dequeued=found.merge_error or "",
        )

    async def account(self) -> str:
        return (await self._get(replies.Account, "user")).username

    async def issues(self, repo: str, label: str) -> list[Issue]:
        query = urlencode({"state": "opened", **label_filter(label)})
        found = await self._list(replies.Listed, f"{_path(repo)}/issues?{query}")
        # To GitLab, the labels `Any` and `None` are wildcards.
        labelled = {each.iid: each.issue() for each in found if label.casefold() in map(str.casefold, each.labels)}
        return [labelled[number] for number in sorted(labelled)]

    async def all_issues(self, repo: str) -> list[Issue]:
        found = {each.iid: each.issue() for each in await self._list(replies.Listed, f"{_path(repo)}/issues")}
        return [found[number] for number in sorted(found)]

    async def create_issue(self, repo: str, title: str, text: str, marker: str) -> Issue:
        body = {"title": title, "description": _posted(text, marker)}
        return written(replies.Listed, await self._write("POST", repo, "issues", body)).issue()

    async def repository(self, repo: str, base: str | None = None) -> Repository:
        project = await self._project(repo)
        branch = f"{_path(repo)}/repository/branches/{_part(base or project.default_branch or 'main')}"
        found = await self._optional(replies.Branch, branch)
        restricted = found and found.protected and not found.developers_can_merge
        level = project.level or await self._level(repo, await self._get(replies.Account, "user"))
        return Repository(
            name=project.path_with_namespace.lower(),
            can_push=level >= DEVELOPER,
            can_merge=level >= (_MAINTAINER if restricted else DEVELOPER),
            methods=project.methods,
            rules=project.rules,
            parent=project.parent.lower(),
            archived=bool(project.archived),
        )

    async def find_pull(self, repo: str, branch: str, marker: str, fork: str | None = None) -> PullId | None:
        query = urlencode({"state": "all", "source_branch": branch, "author_username": await self.account()})
        found = await self._list(replies.Listed, f"{_path(repo)}/merge_requests?{query}")
        return next((PullId(repo, each.iid) for each in found if marker in markers(each.description)), None)

    async def create_pull(
        self, repo: str, *, branch: str, base: str, title: str, text: str, marker: str, fork: str | None = None
    ) -> PullId:
        body: dict[str, object] = {"source_branch": branch, "target_branch": base, "title": f"Draft: {title}"}
        body["description"] = _posted(text, marker)
        if fork:
            body["target_project_id"] = (await self._project(repo)).id
        reply = await self._write("POST", fork or repo, "merge_requests", body)
        return PullId(repo, written(replies.Listed, reply).iid)

    async def mark_ready(self, id: PullId) -> None:
        found = await self._get(MergeRequest, _request(id))
        if found.draft:
            reply = await self._change("PUT", id, "", {"title": _DRAFT.sub("", found.title)})
            if written(MergeRequest, reply).draft:
                raise Refused("config", f"the title of {id} still marks it as a draft", "Change the title")

    async def comment(self, id: PullId, text: str, marker: str) -> None:
        written(replies.Note, await self._change("POST", id, "/notes", {"body": _posted(text, marker)}))

    async def reply(self, id: PullId, thread: Thread, text: str, marker: str) -> None:
        path = f"/discussions/{_part(thread.id)}/notes"
        written(replies.Note, await self._change("POST", id, path, {"body": _posted(text, marker)}))

    async def review(self, id: PullId, commit: str, verdict: Verdict, text: str, marker: str) -> None:
        """Post a review. A review's words are a plain note. The REST API can approve, but cannot request changes."""
        if verdict == "changes_requested":
            raise Refused("config", "GitLab's REST API cannot request changes")
        if verdict == "approval":
            await self._change("POST", id, "/approve", {"sha": commit}, refusals=(401,))
        await self.comment(id, text, marker)

    async def failure_report(self, repo: str, check: Check) -> str:
        return checks.log_tail(await self._http.tail(f"{self._api}/projects/{check.job}/trace")) if check.job else ""

    async def request_merge(self, id: PullId, head: str, method: MergeMethod, message: str = "") -> None:
        body: dict[str, object] = {"sha": head, "squash": method == "squash"}
        if message:
            body["squash_commit_message" if method == "squash" else "merge_commit_message"] = message
        await self._change("PUT", id, "/merge", body, refusals=(401,))  # Here a good token gets 401 for "may not".

    async def enqueue(self, id: PullId, head: str, method: MergeMethod) -> None:
        body = {"sha": head, "squash": method == "squash"}
        await self._write("POST", id.repo, f"merge_trains/merge_requests/{id.number}", body, refusals=(401,))

    async def dequeue(self, id: PullId) -> None:
        if await self._on_the_train(id):
            await self._change("POST", id, "/cancel_merge_when_pipeline_succeeds", {})

    async def _read_pull(self, id: PullId) -> Seen:
        found = await self._get(MergeRequest, _request(id))
        said = await attempt(self._discussion(id, found))
        hint = f"{found.detailed_merge_status} {found.head_pipeline and found.head_pipeline.id}"
        return Seen(found.pull(), said if isinstance(said, ForgeError) else said[0], _result(found), hint)

    async def _merge_state(self, id: PullId, project: Project, found: MergeRequest) -> MergeState:
        if project.archived:
            return MergeState("hold", "the project is archived")
        if project.merge_trains_enabled and await self._on_the_train(id):
            return MergeState("queued", "it is on the merge train")
        if project.merge_trains_enabled and found.merge_state.action == "merge":
            return MergeState("enqueue", f"{found.target_branch} has a merge train")
        return found.merge_state

    async def _on_the_train(self, id: PullId) -> bool:
        car = await self._optional(replies.Car, f"{_path(id.repo)}/merge_trains/merge_requests/{id.number}")
        return car is not None and car.status in _ON_THE_TRAIN

    async def _discussion(
        self, id: PullId, found: MergeRequest, judge: bool = False
    ) -> tuple[list[Remark], list[Thread]]:
        """Read a merge request's remarks and threads.

        With `judge`, also find out which commit each verdict is of, and who has write access.
        """
        discussions = await self._list(replies.Discussion, f"{_request(id)}/discussions")
        approvers = (await self._get(replies.Approvals, f"{_request(id)}/approvals")).approved_by or ()
        reviewers = await self._list(replies.Reviewer, f"{_request(id)}/reviewers")
        objectors = [each.user for each in reviewers if each.state == "requested_changes"]
        notes = [note for discussion in discussions for note in discussion.notes]
        versions = (
            await self._list(replies.Version, f"{_request(id)}/versions") if judge and (approvers or objectors) else []
        )
        remarks = [note.remark(found.web_url) for note in notes if not note.system]
        remarks += [
            _verdict("approval", each.user, seconds(each.approved_at), notes, versions, found) for each in approvers
        ]
        remarks += [_verdict("changes_requested", user, 0, notes, versions, found) for user in objectors]
        threads = list(filter(None, (discussion.thread(found) for discussion in discussions)))
        if not judge:
            return remarks, threads
        authors = [
            note.author for note in notes if (note.resolvable or asks_for_fix(note.body)) and not markers(note.body)
        ]
        accounts = {*authors, *objectors, *(each.user for each in approvers)}
        writers = {each.username for each in accounts if await self._level(id.repo, each) >= DEVELOPER}

        def judged(remarks: Sequence[Remark]) -> list[Remark]:
            return [replace(remark, can_write=remark.author in writers) for remark in remarks]

        return judged(remarks), [replace(thread, remarks=tuple(judged(thread.remarks))) for thread in threads]

    async def _level(self, repo: str, account: replies.Account) -> int:
        member = await self._optional(replies.Member, f"{_path(repo)}/members/all/{account.id}")
        return member.access_level if member else 0

    async def _runs(self, found: MergeRequest, required: bool) -> list[Check]:
        """The failed jobs of a failed pipeline, or else the pipeline as one check."""
        pipeline = found.head_pipeline
        if not pipeline or found.checks == "none":
            return []
        failed = await self._failed_jobs(pipeline, required) if found.checks == "failure" else []
        state = "pending" if found.checks == "pending" and pipeline.state != "cancelled" else pipeline.state
        return failed or [Check("pipeline", state, required, pipeline.web_url)]

    async def _failed_jobs(self, pipeline: Pipeline, required: bool = False, depth: int = 2) -> list[Check]:
        """GitLab leaves out the jobs that were retried."""
        path, only = f"projects/{pipeline.project_id}/pipelines/{pipeline.id}", urlencode({"scope[]": "failed"})
        jobs = await self._list(replies.Job, f"{path}/jobs?{only}")
        found = [job.check(pipeline.project_id, required) for job in jobs if not job.allow_failure]
        for bridge in await self._list(replies.Job, f"{path}/bridges?{only}"):
            child = bridge.downstream_pipeline if depth else None
            below = await attempt(self._failed_jobs(child, required, depth - 1)) if child else []
            if not bridge.allow_failure:
                itself = Check(bridge.name, "failure", required, bridge.web_url)
                found += below if below and not isinstance(below, ForgeError) else [itself]
        return found

    async def _red_on(self, repo: str, commit: str, failed: Sequence[str]) -> tuple[str, ...]:
        newest = await self._get(list[Pipeline], f"{_path(repo)}/pipelines?sha={commit}&per_page=1")
        jobs = await self._failed_jobs(newest[0]) if newest and newest[0].state == "failure" else []
        return tuple(name for name in checks.names(jobs, "failure") if name in failed)

    async def _project(self, repo: str) -> Project:
        if repo not in self._projects:
            self._projects[repo] = await self._get(Project, _path(repo))
        return self._projects[repo]

    async def _change(self, method: str, id: PullId, path: str, body: object, refusals: Sequence[int] = ()) -> object:
        return await self._write(method, id.repo, f"merge_requests/{id.number}{path}", body, refusals)

    async def _write(self, method: str, repo: str, path: str, body: object, refusals: Sequence[int] = ()) -> object:
        """Send a write, addressed by the project's number.

        GitLab refuses one to the path that a project has moved from.
        """
        url = f"{self._api}/projects/{(await self._project(repo)).id}/{path}"
        return (await self._http.write(method, url, body, refusals=refusals)).data

    async def _get(self, shape: type[T], path: str) -> T:
        return parse(shape, (await self._http.get(f"{self._api}/{path}")).data)

    async def _optional(self, shape: type[T], path: str) -> T | None:
        try:
            return await self._get(shape, path)
        except ForgeError as error:
            if error.status not in (403, 404) or error.kind == "rate_limit":
                raise
            return None

    async def _list(self, shape: type[T], path: str) -> list[T]:
        items: list[T] = []
        for page in range(1, MAX_PAGES + 1):
            url = f"{self._api}/{path}{'&' if '?' in path else '?'}per_page={_PAGE}&page={page}"
            reply = await self._http.get(url)
            items += parse(list[shape], reply.data)  # type: ignore[valid-type]
            if not reply.headers.get("x-next-page"):
                return items
        raise too_long()


def _part(text: str) -> str:
    return quote(text, safe="")


def _path(repo: str) -> str:
    return f"projects/{_part(repo)}"


def _request(id: PullId) -> str:
    return f"{_path(id.repo)}/merge_requests/{id.number}"


def _result(found: MergeRequest) -> Checks | ForgeError:
    return ForgeError("auth", _HIDDEN, "Check its role") if found.hides_pipelines else found.checks


def _posted(text: str, marker: str) -> str:
    """GitLab runs a line such as `/merge` as a command, unless it is indented."""
    return marked(re.sub(r"(^|(?<=[\r\n]))/", " /", text), marker)


def _verdict(
    kind: Verdict,
    user: replies.Account,
    at: float,
    notes: Sequence[replies.Note],
    versions: Sequence[replies.Version],
    request: MergeRequest,
) -> Remark:
    """GitLab does not say which commit a verdict is of, so it is taken to be the newest push before it.

    Its time comes from GitLab's own note about it. Without a time, it is of no commit, and approves none.
    """
    words = "approved this merge request" if kind == "approval" else "requested changes"
    records = [note for note in notes if note.system and note.author == user and note.body.startswith(words)]
    record = max(records, key=lambda note: note.id, default=None)
    at = at or (seconds(record.created_at) if record else 0)
    earlier = [version for version in versions if seconds(version.created_at) < at]
    commit = max(earlier, key=lambda version: seconds(version.created_at)).head_commit_sha if earlier else ""
    return Remark(kind, record.id if record else user.id, user.username, "", request.web_url, at, commit=commit)
