"""The client for github.com and GitHub Enterprise Server.

A poll is one GraphQL point for 50 pull requests. What a query of that price cannot hold (inline comments, lists of
over 100) comes from REST, where asking whether a list has changed is free.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

from lab.forges import checks, github_checks, github_rules
from lab.forges import github_queries as queries
from lab.forges.github_api import Answer, Api, Page, all_nodes
from lab.forges.github_like import GitHubLike, comments_path, pull_path
from lab.forges.github_merge_state import merge_state
from lab.forges.http import Http
from lab.forges.markers import asks_for_fix, marked, markers
from lab.forges.model import (
    Check,
    Checks,
    Details,
    ForgeError,
    MergeMethod,
    PullId,
    Remark,
    Repository,
    Seen,
    T,
    Thread,
    Verdict,
    attempt,
)
from lab.forges.replies import Comment, Review, Ticket, User, parse
from lab.forges.rest import PAGE

_BATCH = 50
_EVENTS: dict[Verdict, str] = {"review": "COMMENT", "approval": "APPROVE", "changes_requested": "REQUEST_CHANGES"}


class GitHub(GitHubLike):
    _api: Api

    def __init__(self, http: Http) -> None:
        self._api = Api(http)

    async def poll(self, pulls: Sequence[PullId]) -> dict[PullId, Seen | ForgeError]:
        seen: dict[PullId, Seen | ForgeError] = {}
        size = _BATCH
        while pulls:
            batch = pulls[:size]
            answer = await attempt(self._api.query(*queries.about(batch, queries.POLLED)))
            if isinstance(answer, ForgeError):
                too_heavy = answer.status == 502 or (answer.kind == "timeout" and answer.status)
                if not too_heavy or len(batch) == 1:
                    return seen | dict.fromkeys(pulls, answer)
                size = len(batch) // 2
                continue
            for index, pull in enumerate(batch):
                seen[pull] = await attempt(self._parse_polled(pull, answer, f"p{index}"))
            pulls = pulls[size:]
        return seen

    async def inspect(self, id: PullId, checkout: Path | None = None) -> Details:
        node, errors = _node(await self._api.query(*queries.about([id], queries.INSPECTED)), "p0")
        errors.pop("protection", None)  # Only admins may read all of it, and the merge state says what it calls for.
        hidden_names, hidden_checks = errors.pop("named", None), errors.pop("statusCheckRollup", None)
        if errors:
            raise next(iter(errors.values()))
        found = parse(queries.Inspected, node)
        rules = github_rules.rules_of(found.protection)
        runs = await self._runs(id, node, found.headRefOid) if node.get("named") or not hidden_names else None
        result: Checks | ForgeError = hidden_checks or queries.rolled_up(node, found.headRefOid)
        if runs is not None:
            runs = checks.with_required(runs, rules.checks)
            by_runs = checks.overall(runs)
            result = "pending" if isinstance(by_runs, ForgeError) and result == "pending" else by_runs
        failed = checks.names(runs or (), "failure")
        remarks, threads = await self._discussion(id, node, found)
        base_head = found.base_head
        on_base = await github_checks.on_commit(self._api, id.repo, base_head) if failed and base_head else []
        details = Details(
            pull=found.pull(),
            branch=found.headRefName,
            base=found.baseRefName,
            merge_commit=found.mergeCommit.oid if found.mergeCommit else None,
            mergeability=found.mergeability,
            remarks=remarks,
            checks=result,
            failed_checks=failed,
            runs=tuple(runs or ()),
            red_on_base=checks.also_failed(on_base, failed),
            threads=threads,
            methods=github_rules.methods(found.repository, rules),
            base_head=base_head,
            must_be_current=rules.current and not found.isMergeQueueEnabled,
            dequeued=found.dequeued,
        )
        return replace(details, state=merge_state(found, rules, details))

    async def account(self) -> str:
        return parse(User, (await self._api.query("{ viewer { login } }", {})).whole(), "viewer").login

    async def repository(self, repo: str, base: str | None = None) -> Repository:
        owner, name = repo.split("/")
        answer = await self._api.query(queries.REPOSITORY, {"owner": owner, "name": name, "base": f"refs/heads/{base}"})
        found = answer.data.get("repository") or answer.whole().get("repository")
        return parse(github_rules.Described, found).repository(named=base is not None)

    async def find_pull(self, repo: str, branch: str, marker: str, fork: str | None = None) -> PullId | None:
        owner = (await self.repository(fork or repo)).name.split("/")[0]  # The filter follows no rename.
        query = urlencode({"state": "all", "head": f"{owner}:{branch}"})
        tickets = await self._api.pages(Ticket, f"repos/{repo}/pulls?{query}")
        return next((PullId(repo, ticket.number) for ticket in tickets if marker in markers(ticket.body)), None)

    async def create_pull(
        self, repo: str, *, branch: str, base: str, title: str, text: str, marker: str, fork: str | None = None
    ) -> PullId:
        body = {"head": branch, "base": base, "title": title, "body": marked(text, marker), "draft": True}
        if fork:  # GitHub refuses the maintainers' access to a fork that an organization owns.
            body |= {"head": f"{fork.split('/')[0]}:{branch}", "head_repo": fork, "maintainer_can_modify": False}
        return PullId(repo, (await self._api.create(Ticket, f"repos/{repo}/pulls", body)).number)

    async def mark_ready(self, id: PullId) -> None:
        found = await self._handle(id)
        if found.isDraft:
            await self._api.mutate(queries.MARK_READY, {"id": found.id})

    async def review(self, id: PullId, commit: str, verdict: Verdict, text: str, marker: str) -> None:
        body = {"commit_id": commit, "event": _EVENTS[verdict], "body": marked(text, marker)}
        await self._api.create(Review, f"{pull_path(id)}/reviews", body)

    async def reply(self, id: PullId, thread: Thread, text: str, marker: str) -> None:
        await self._api.mutate(queries.REPLY, {"id": thread.id, "body": marked(text, marker)})

    async def failure_report(self, repo: str, check: Check) -> str:
        return await github_checks.failure_report(self._api, repo, check)

    async def request_merge(self, id: PullId, head: str, method: MergeMethod, message: str = "") -> None:
        body = {"sha": head, "merge_method": method}
        if message and method != "rebase":
            title, _, text = message.partition("\n\n")
            body |= {"commit_title": f"{title} (#{id.number})", "commit_message": text}
        await self._api.write("PUT", f"{pull_path(id)}/merge", body)

    async def enqueue(self, id: PullId, head: str, method: MergeMethod) -> None:
        await self._api.mutate(queries.ENQUEUE, {"id": (await self._handle(id)).id, "head": head})

    async def dequeue(self, id: PullId) -> None:
        await self._api.mutate(queries.DEQUEUE, {"id": (await self._handle(id)).id})

    async def _handle(self, id: PullId) -> queries.Draft:
        return parse(queries.Draft, await self._fields(id, "id isDraft"))

    async def _parse_polled(self, id: PullId, answer: Answer, alias: str) -> Seen:
        node, errors = _node(answer, alias)
        errors.pop("baseRef", None)  # No row shows it.
        found = parse(queries.Polled, node)
        result = errors.pop("statusCheckRollup", None) or queries.rolled_up(node, found.headRefOid)
        remarks = next(iter(errors.values())) if errors else await attempt(self._polled_remarks(id, node))
        return Seen(found.pull(), remarks, result, found.merge_hint)

    async def _runs(self, id: PullId, node: dict[str, object], head: str) -> list[Check]:
        fields = f"named: statusCheckRollup {{ {github_checks.contexts(required=True, after=True)} }}"

        async def page_after(cursor: str | None) -> github_checks.Contexts:
            answer = await self._api.query(*queries.about([id], fields, after=cursor))
            return github_checks.page_of(_node(answer, "p0")[0].get("named"))

        contexts = await all_nodes(github_checks.page_of(node.get("named")), page_after)
        return await github_checks.runs_of(self._api, id.repo, head, contexts)

    async def _fields(self, id: PullId, fields: str, **texts: str | None) -> dict[str, object]:
        data = (await self._api.query(*queries.about([id], fields, **texts))).whole()
        return parse(dict[str, object], data.get("p0"), "pullRequest")

    async def _page(self, id: PullId, shape: type[T], name: str, cursor: str | None) -> T:
        """Fetch one page of the pull request's list `name`."""
        return parse(shape, (await self._fields(id, queries.LISTS[name], after=cursor)).get(name))

    async def _reviews(self, id: PullId, first_page: object) -> list[Review]:
        """Fetch all reviews through GraphQL, which unlike REST says whether each author has write access."""
        return await all_nodes(parse(Page[Review], first_page), partial(self._page, id, Page[Review], "reviews"))

    async def _threads(self, id: PullId) -> list[Thread]:
        page_after = partial(self._page, id, Page[queries.ReviewThread], "reviewThreads")
        threads = [node.thread() for node in await all_nodes(await page_after(None), page_after)]
        return [thread for thread in threads if thread.remarks]

    async def _comments(self, id: PullId, activity: queries.Activity) -> list[Remark]:
        comments = activity.comments.nodes
        if activity.comments.totalCount > PAGE:
            comments = await self._api.pages(Comment, comments_path(id))
        return [comment.remark("comment") for comment in comments]

    async def _polled_remarks(self, id: PullId, node: object) -> list[Remark]:
        activity, path = parse(queries.Activity, node), pull_path(id)
        reviews = activity.reviews.nodes
        if activity.reviews.totalCount > PAGE:
            reviews = await self._api.pages(Review, f"{path}/reviews")
        # Each inline comment belongs to a review, and none to the reviews that we post.
        theirs = any(review.submitted and not markers(review.body) for review in reviews)
        inline = await self._api.pages(Comment, f"{path}/comments") if theirs else []
        unsent = {review.id for review in reviews if not review.submitted}
        # GitHub wraps each reply in a review without words, which is no more news than the reply.
        wrappers = {comment.pull_request_review_id for comment in inline if markers(comment.body)}
        return [
            *await self._comments(id, activity),
            *(review.remark() for review in reviews if review.submitted and (review.body or review.id not in wrappers)),
            *(comment.remark("inline_comment") for comment in inline if comment.pull_request_review_id not in unsent),
        ]

    async def _discussion(
        self, id: PullId, node: dict[str, object], found: queries.Inspected
    ) -> tuple[list[Remark], tuple[Thread, ...]]:
        """Return all remarks and the threads, saying of each author whether they have write access."""
        comments = await self._comments(id, parse(queries.Activity, node))
        reviews = [review.remark() for review in await self._reviews(id, node.get("verdicts")) if review.submitted]
        threads = await self._threads(id) if found.reviewThreads.totalCount else []
        writes = {review.author: review.can_write for review in reviews}
        for author in {comment.author for comment in comments if asks_for_fix(comment.text)} - writes.keys():
            writes[author] = await self._can_write(id.repo, author)
        writers = {author for author, can_write in writes.items() if can_write}
        comments = [comment.with_access(writers) for comment in comments]
        threads = [thread.with_access(writers) for thread in threads]
        return [*comments, *reviews, *(each for thread in threads for each in thread.remarks)], tuple(threads)

    async def _can_write(self, repo: str, login: str) -> bool:
        """Ask GitHub whether an account has write access.

        A comment's `authorAssociation` cannot tell: members and collaborators may have read access only.
        """
        found = await self._permission(repo, login)
        return found.can_write if found else login.lower() == repo.split("/")[0]  # Only a writer's token may ask.


def _node(answer: Answer, alias: str) -> tuple[dict[str, object], dict[object, ForgeError]]:
    """Return one pull request from a GraphQL answer, and the errors inside it by field name."""
    errors: dict[object, ForgeError]
    errors = {path[2] if path[2:] else None: error for path, error in answer.errors.items() if path[0] == alias}
    repository = answer.data.get(alias)
    if errors and not (isinstance(repository, dict) and repository.get("pullRequest")):
        raise next(iter(errors.values()))
    return parse(dict[str, object], repository, "pullRequest"), errors
