"""Polling GitLab within its rate limit: two lists for each project, and a full read only of what has changed."""

import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import datetime
from urllib.parse import urlencode

from lab.forges import cache
from lab.forges.gitlab_api import Api, project_path
from lab.forges.gitlab_replies import Pipeline, Request
from lab.forges.model import ForgeError, PullId, Seen, attempt
from lab.forges.polling import Answers, StoredAnswer, poll_each
from lab.forges.replies import parse
from lab.forges.rest import PAGE
from lab.formats.revisions import revision

TOUCH_SECONDS = 60
"""GitLab moves `updated_at` at most once in this time, so a comment that soon after another does not show in a list."""
MAX_AGE = 600
"""The seconds after which a merge request is read in full anyway, for changes that no list shows."""


class _Summary(Request):
    updated_at: datetime
    user_notes_count: int = 0
    project_id: int
    source_project_id: int | None = None


@dataclass(frozen=True)
class _Listing:
    updated_at: float
    digest: str
    """Of all that the lists say about the merge request and its pipelines."""


@dataclass(frozen=True)
class _Copy:
    """A merge request as it was last read in full. `read_at` and `first_seen_at` are by this machine's clock."""

    listing: _Listing
    answer: StoredAnswer
    read_at: float
    first_seen_at: float
    """When a list first showed this `updated_at`."""

    def is_current(self, listing: _Listing, now: float) -> bool:
        settled = self.read_at - self.first_seen_at > TOUCH_SECONDS
        return listing == self.listing and settled and 0 <= now - self.read_at < MAX_AGE and not self.answer.errors


async def poll(api: Api, pulls: Sequence[PullId], read: Callable[[PullId], Awaitable[Seen]]) -> Answers:
    listings: dict[PullId, _Listing] = {}
    failed: Answers = {}
    for repo in dict.fromkeys(pull.repo for pull in pulls):
        own = [pull for pull in pulls if pull.repo == repo]
        found = await attempt(_list(api, repo, [pull.number for pull in own]))
        if isinstance(found, ForgeError):
            failed |= dict.fromkeys(own, found)
        else:
            listings |= found

    async def read_if_changed(id: PullId) -> Seen | ForgeError:
        if not (listing := listings.get(id)):
            return await read(id)  # Its error says why it is not listed.
        key, now, copy = f"merge request {api.url} {id}", time.time(), None
        with suppress(ForgeError):
            copy = parse(_Copy, cache.recall(key))
        if copy and copy.is_current(listing, now):
            return copy.answer.answer()
        seen = await read(id)
        since = copy.first_seen_at if copy and copy.listing.updated_at == listing.updated_at else now
        cache.remember(key, asdict(_Copy(listing, StoredAnswer.of(seen), now, since)))
        return seen

    return failed | await poll_each([pull for pull in pulls if pull not in failed], read_if_changed)


async def _list(api: Api, repo: str, numbers: Sequence[int]) -> dict[PullId, _Listing]:
    """List the merge requests, and the latest pipelines of each project or fork that runs theirs."""
    summaries: list[_Summary] = []
    for start in range(0, len(numbers), PAGE):
        query = urlencode({"state": "all", "iids[]": numbers[start : start + PAGE]}, doseq=True)
        summaries += await api.pages(_Summary, f"{project_path(repo)}/merge_requests?{query}")
    projects = {project for each in summaries for project in (each.project_id, each.source_project_id) if project}
    pipelines: list[Pipeline] = []
    for project in sorted(projects):
        latest = f"projects/{project}/pipelines?order_by=updated_at&sort=desc&per_page={PAGE}"
        pipelines += await api.optional(list[Pipeline], latest) or ()
    return {PullId(repo, each.iid): _listing(each, pipelines) for each in summaries}


def _listing(summary: _Summary, pipelines: Sequence[Pipeline]) -> _Listing:
    prefix = f"refs/merge-requests/{summary.iid}/"
    own = sorted((each.id, each.status) for each in pipelines if each.sha == summary.sha or each.ref.startswith(prefix))
    return _Listing(summary.updated_at.timestamp(), revision([summary.model_dump(mode="json"), own]))
