"""The client for GitLab. It has met only a stand-in, never GitLab itself."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlencode

from lab.forges import checks, gitlab_polling
from lab.forges import gitlab_pipelines as pipelines
from lab.forges import gitlab_replies as replies
from lab.forges.gitlab_api import Api, project_path, request_path, segment
from lab.forges.gitlab_replies import DEVELOPER, MergeRequest, Project
from lab.forges.http import Http
from lab.forges.markers import asks_for_fix, marked, markers
from lab.forges.model import (
    Check,
    Checks,
    Details,
    ForgeError,
    Issue,
    MergeMethod,
    MergeState,
    PullId,
    Refused,
    Remark,
    Repository,
    Seen,
    Thread,
    Verdict,
    attempt,
)
from lab.forges.replies import by_number, has_label, label_filter, seconds, written

_MAINTAINER = 40
_DRAFT = re.compile(r"^(\s*(draft:|\[draft\]|\(draft\)))+\s*", re.IGNORECASE)
_ON_THE_TRAIN = ("idle", "fresh", "stale", "merging")


class GitLab:
    def __init__(self, http: Http) -> None:
        self._api = Api(http)

    async def poll(self, pulls: Sequence[PullId]) -> dict[PullId, Seen | ForgeError]:
        return await gitlab_polling.poll(self._api, pulls, self._read_pull)

    async def inspect(self, id: PullId, checkout: Path | None = None) -> Details:
        project = await self._api.project(id.repo)
        # The train comes first, so that a request which has left it is read with its merge, or the note that says why.
        on_train = bool(project.merge_trains_enabled) and await self._on_the_train(id)
        found = await self._api.request(id)
        discussions = await self._api.pages(replies.Discussion, f"{request_path(id)}/discussions")
        remarks, threads = await self._discussion(id, found, discussions, judge=True)
        base = await self._api.branch(id.repo, found.target_branch)
        pipeline = await pipelines.of_head(self._api, id, found)
        runs = await pipelines.runs(self._api, found, pipeline, bool(project.only_allow_merge_if_pipeline_succeeds))
        result, failed = pipelines.result(found, pipeline), checks.names(runs, "failure")
        merge_commit = found.merge_commit_sha or found.squash_commit_sha or found.sha
        return Details(
            pull=found.pull(),
            branch=found.source_branch,
            base=found.target_branch,
            merge_commit=merge_commit if found.state == "merged" else None,
            mergeability=found.mergeability,
            remarks=remarks,
            checks=result,
            failed_checks=failed,
            state=_merge_state(project, found, result, on_train),
            runs=tuple(runs),
            red_on_base=await pipelines.red_on(self._api, id.repo, base.head, failed) if base and failed else (),
            threads=tuple(threads),
            methods=project.methods,
            base_head=base.head if base else "",
            dequeued=replies.why_off_the_train(discussions),
            linear=project.merge_method != "merge",
        )

    async def account(self) -> str:
        return (await self._api.get(replies.Account, "user")).username

    async def issues(self, repo: str, label: str) -> list[Issue]:
        query = urlencode({"state": "opened", **label_filter(label)})
        found = await self._api.pages(replies.Listed, f"{project_path(repo)}/issues?{query}")
        # To GitLab, the labels `Any` and `None` are wildcards.
        return by_number(each.issue() for each in found if has_label(each.labels, label))

    async def all_issues(self, repo: str) -> list[Issue]:
        return by_number(each.issue() for each in await self._api.pages(replies.Listed, f"{project_path(repo)}/issues"))

    async def create_issue(self, repo: str, title: str, text: str, marker: str) -> Issue:
        body = {"title": title, "description": _posted(text, marker)}
        return (await self._api.create(replies.Listed, f"{await self._api.writable_path(repo)}/issues", body)).issue()

    async def repository(self, repo: str, base: str | None = None) -> Repository:
        project = await self._api.project(repo)
        found = await self._api.branch(repo, base or project.default_branch or "main")
        restricted = found and found.protected and not found.developers_can_merge
        level = project.level or await self._level(repo, await self._api.get(replies.Account, "user"))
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
        found = await self._api.pages(replies.Listed, f"{project_path(repo)}/merge_requests?{query}")
        return next((PullId(repo, each.iid) for each in found if marker in markers(each.description)), None)

    async def create_pull(
        self, repo: str, *, branch: str, base: str, title: str, text: str, marker: str, fork: str | None = None
    ) -> PullId:
        body: dict[str, object] = {"source_branch": branch, "target_branch": base, "title": f"Draft: {title}"}
        body["description"] = _posted(text, marker)
        if fork:
            body["target_project_id"] = (await self._api.project(repo)).id
        source = await self._api.writable_path(fork or repo)
        return PullId(repo, (await self._api.create(replies.Listed, f"{source}/merge_requests", body)).iid)

    async def mark_ready(self, id: PullId) -> None:
        found = await self._api.request(id)
        if found.draft:
            reply = await self._api.change("PUT", id, "", {"title": _DRAFT.sub("", found.title)})
            if written(MergeRequest, reply).draft:
                raise Refused("config", f"the title of {id} still marks it as a draft", "Change the title")

    async def comment(self, id: PullId, text: str, marker: str) -> None:
        written(replies.Note, await self._api.change("POST", id, "/notes", {"body": _posted(text, marker)}))

    async def reply(self, id: PullId, thread: Thread, text: str, marker: str) -> None:
        path = f"/discussions/{segment(thread.id)}/notes"
        written(replies.Note, await self._api.change("POST", id, path, {"body": _posted(text, marker)}))

    async def review(self, id: PullId, commit: str, verdict: Verdict, text: str, marker: str) -> None:
        """Post a review. A review's words are a plain note. The REST API can approve, but cannot request changes."""
        if verdict == "changes_requested":
            raise Refused("config", "GitLab's REST API cannot request changes")
        if verdict == "approval":
            await self._api.change("POST", id, "/approve", {"sha": commit}, refusals=(401,))
        await self.comment(id, text, marker)

    async def failure_report(self, repo: str, check: Check) -> str:
        return await self._api.log(f"projects/{check.job}/trace") if check.job else ""

    async def request_merge(self, id: PullId, head: str, method: MergeMethod, message: str = "") -> None:
        await self._clear_squash(id, await self._api.request(id), method)
        body: dict[str, object] = {"sha": head, "squash": method == "squash"}
        if message:
            body["squash_commit_message" if method == "squash" else "merge_commit_message"] = message
        await self._api.change("PUT", id, "/merge", body, refusals=(401,))  # Here a good token gets 401 for "may not".

    async def enqueue(self, id: PullId, head: str, method: MergeMethod) -> None:
        found = await self._api.request(id)
        await self._clear_squash(id, found, method)
        body = {"sha": head, "squash": method == "squash"}
        if found.needs_pipeline_to_rejoin:
            await self._api.change("POST", id, "/pipelines", {})
            body["auto_merge"] = True
        project = await self._api.writable_path(id.repo)
        await self._api.write("POST", f"{project}/merge_trains/merge_requests/{id.number}", body, refusals=(401,))

    async def dequeue(self, id: PullId) -> None:
        await self._api.change("POST", id, "/cancel_merge_when_pipeline_succeeds", {}, refusals=(401,))

    async def _clear_squash(self, id: PullId, found: MergeRequest, method: MergeMethod) -> None:
        """A merge ignores `squash: false`, so a request that is marked to squash must be edited first."""
        if found.squash and method != "squash":
            await self._api.change("PUT", id, "", {"squash": False})

    async def _read_pull(self, id: PullId) -> Seen:
        found = await self._api.request(id)
        pipeline = await attempt(pipelines.of_head(self._api, id, found))
        result = pipeline if isinstance(pipeline, ForgeError) else pipelines.result(found, pipeline)
        newest = found.head_pipeline and found.head_pipeline.id
        hint = f"{found.detailed_merge_status} {newest} {bool(found.merge_when_pipeline_succeeds)}"
        return Seen(found.pull(), await attempt(self._remarks(id, found)), result, hint)

    async def _remarks(self, id: PullId, found: MergeRequest) -> list[Remark]:
        discussions = await self._api.pages(replies.Discussion, f"{request_path(id)}/discussions")
        return (await self._discussion(id, found, discussions))[0]

    async def _on_the_train(self, id: PullId) -> bool:
        car = f"{project_path(id.repo)}/merge_trains/merge_requests/{id.number}"
        return await self._api.optional(str, car, "status") in _ON_THE_TRAIN

    async def _discussion(
        self, id: PullId, found: MergeRequest, discussions: Sequence[replies.Discussion], judge: bool = False
    ) -> tuple[list[Remark], list[Thread]]:
        """Read a merge request's remarks and threads.

        With `judge`, also find out which commit each verdict is of, and who has write access.
        """
        approvers = (await self._api.get(replies.Approvals, f"{request_path(id)}/approvals")).approved_by or ()
        reviewers = await self._api.pages(replies.Reviewer, f"{request_path(id)}/reviewers")
        objectors = [each.user for each in reviewers if each.state == "requested_changes"]
        notes = [note for discussion in discussions for note in discussion.notes]
        versions = (
            await self._api.pages(replies.Version, f"{request_path(id)}/versions")
            if judge and (approvers or objectors)
            else []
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
        return [remark.with_access(writers) for remark in remarks], [thread.with_access(writers) for thread in threads]

    async def _level(self, repo: str, account: replies.Account) -> int:
        return await self._api.optional(int, f"{project_path(repo)}/members/all/{account.id}", "access_level") or 0


def _merge_state(project: Project, found: MergeRequest, result: Checks | ForgeError, on_train: bool) -> MergeState:
    if project.archived:
        return MergeState("hold", "the project is archived")
    if on_train:
        return MergeState("queued", "it is on the merge train")
    if project.merge_trains_enabled and found.merge_when_pipeline_succeeds and found.state == "opened":
        return MergeState("queued", "it joins the merge train once its pipeline passes")
    if found.detailed_merge_status == "ci_must_pass" and result == "failure":
        return MergeState("rework", "its pipeline must pass, and has failed")
    if project.merge_trains_enabled and (found.merge_state.action == "merge" or found.needs_pipeline_to_rejoin):
        return MergeState("enqueue", f"{found.target_branch} has a merge train")
    return found.merge_state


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
