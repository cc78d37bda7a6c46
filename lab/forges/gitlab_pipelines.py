"""Which of GitLab's pipelines speaks for a merge request's head, and which of its jobs failed."""

from collections.abc import Sequence
from urllib.parse import urlencode

from lab.forges import checks
from lab.forges.gitlab_api import Api, project_path, request_path
from lab.forges.gitlab_replies import Job, MergeRequest, Pipeline
from lab.forges.model import Check, Checks, ForgeError, PullId, attempt
from lab.forges.replies import Sha
from lab.forges.rest import PAGE

_RESULTS: dict[str, Checks] = {"success": "success", "skipped": "none", "failure": "failure"}


async def of_head(api: Api, id: PullId, found: MergeRequest) -> Pipeline | None:
    """Return the pipeline that tested the head. GitLab's `head_pipeline` may be that of an earlier push.

    A train's pipeline is cancelled when the request leaves the train, and may run on a rebased copy of the head.
    In both cases the pipeline from before the train counts.
    """
    pipeline = found.head_pipeline
    if not pipeline:
        return None
    if not found.left_a_train and await _tested(api, pipeline, found):
        return pipeline
    if pipeline.kind != "train":
        return None
    newest_first = await api.get(list[Pipeline], f"{request_path(id)}/pipelines?per_page={PAGE}")
    earlier = next((each for each in newest_first if each.kind != "train"), None)
    return earlier if earlier and await _tested(api, earlier, found) else None


async def _tested(api: Api, pipeline: Pipeline, found: MergeRequest) -> bool:
    """Whether the pipeline ran on the head, or on GitLab's own merge of the head."""
    if pipeline.sha == found.sha or not pipeline.kind:
        return pipeline.sha == found.sha
    commit = f"projects/{pipeline.project_id}/repository/commits/{pipeline.sha}"
    return found.sha in (await api.optional(list[Sha], commit, "parent_ids") or ())


def result(found: MergeRequest, pipeline: Pipeline | None) -> Checks | ForgeError:
    """Roll up the head's `pipeline`. If only an earlier push has one, the head's is still to come."""
    if found.hides_pipelines:
        return ForgeError("auth", "the token may not see this project's pipelines", "Check its role")
    if not pipeline:
        return "pending" if found.head_pipeline else "none"
    return _RESULTS.get(pipeline.state, "pending")


async def runs(api: Api, found: MergeRequest, pipeline: Pipeline | None, required: bool) -> list[Check]:
    """The failed jobs of a failed pipeline, or else the pipeline as one check."""
    if not pipeline:
        return [Check("pipeline", "pending", required)] if found.head_pipeline else []
    if pipeline.state == "skipped":
        return []
    failed = await _failed_jobs(api, pipeline, required) if pipeline.state == "failure" else []
    return failed or [Check("pipeline", pipeline.state, required, pipeline.web_url)]


async def red_on(api: Api, repo: str, commit: str, failed: Sequence[str]) -> tuple[str, ...]:
    """Those of the `failed` jobs that fail on `commit` too."""
    newest = await api.get(list[Pipeline], f"{project_path(repo)}/pipelines?sha={commit}&per_page=1")
    jobs = await _failed_jobs(api, newest[0]) if newest and newest[0].state == "failure" else []
    return checks.also_failed(jobs, failed)


async def _failed_jobs(api: Api, pipeline: Pipeline, required: bool = False, depth: int = 2) -> list[Check]:
    """GitLab leaves out the jobs that were retried."""
    path, only = f"projects/{pipeline.project_id}/pipelines/{pipeline.id}", urlencode({"scope[]": "failed"})
    jobs = await api.pages(Job, f"{path}/jobs?{only}")
    found = [job.check(pipeline.project_id, required) for job in jobs if not job.allow_failure]
    for bridge in await api.pages(Job, f"{path}/bridges?{only}"):
        child = bridge.downstream_pipeline if depth else None
        below = await attempt(_failed_jobs(api, child, required, depth - 1)) if child else []
        if not bridge.allow_failure:
            itself = Check(bridge.name, "failure", required, bridge.web_url)
            found += below if below and not isinstance(below, ForgeError) else [itself]
    return found
