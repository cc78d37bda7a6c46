"""The client for Gitea and Forgejo.

They have no ETags, and no date or counter that moves with every change, so each poll reads everything.
"""

import re
from collections.abc import Hashable, Sequence
from pathlib import Path
from urllib.parse import quote, urlencode

import anyio
from pydantic import PositiveInt

from lab.forges import checks, gitea_rules
from lab.forges.gitea_replies import Inline, Inspected, Jobs, PullRequest, Status, Team, page_items, threads_of
from lab.forges.github_like import GitHubLike, comments_path, pull_path
from lab.forges.http import Http
from lab.forges.markers import asks_for_fix, marked, markers
from lab.forges.model import (
    Check,
    Details,
    ForgeError,
    Mergeability,
    MergeMethod,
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
from lab.forges.replies import MAX_PAGES, Comment, Permission, Review, Ticket, User, parse, written
from lab.forges.rest import Rest
from lab.system import git

_PAGE = 50
_DRAFT = re.compile(r"^(\s*(wip:|\[wip\]))+\s*", re.IGNORECASE)
# With GitHub's spelling, APPROVE, Gitea answers 200 and leaves an unsent review.
_EVENTS: dict[Verdict, str] = {"review": "COMMENT", "approval": "APPROVED", "changes_requested": "REQUEST_CHANGES"}


class _Api(Rest):
    async def pages(self, shape: type[T], path: str) -> list[T]:
        """Fetch every item of a list, whether the server pages it, ignores `page`, or omits hidden rows from a page."""
        items: dict[Hashable, T] = {}
        size = 0
        for page, url in enumerate(self.page_urls(path, f"limit={_PAGE}"), 1):
            reply = await self.http.get(url)
            known = len(items)
            items |= page_items(shape, reply.data)
            total = parse(int, reply.headers.get("x-total-count", -1))
            if len(items) >= total >= 0 or (total < 0 and len(items) == known):
                break
            if shape is Review and total >= 0:  # The total counts reviews that are hidden from this account.
                size = size or min(_PAGE, await self.get(PositiveInt, "settings/api", "max_response_items"))
                if page * size >= total:
                    break
            elif len(items) == known:
                raise ForgeError("malformed", "a list changed while its pages were read", "Try again")
        return list(items.values())


class Gitea(GitHubLike):
    _ISSUES = "issues?type=issues&"

    def __init__(self, http: Http) -> None:
        self._api = _Api(http, f"{http.site}/api/v1")

    async def poll(self, pulls: Sequence[PullId]) -> dict[PullId, Seen | ForgeError]:
        return await poll_each(pulls, self._read_pull)

    async def inspect(self, id: PullId, checkout: Path | None = None) -> Details:
        found = await self._api.get(Inspected, pull_path(id))
        mergeability: Mergeability = "clean" if found.mergeable else "unknown"
        if checkout and found.state == "open" and not found.mergeable:
            mergeability = await anyio.to_thread.run_sync(_test_merge, checkout, found.base.sha, found.head.sha)
        settings = await self._api.get(gitea_rules.Settings, f"repos/{id.repo}")
        rules = await self._rules(id.repo, found.base.ref)
        remarks, threads = await self._discussion(id)
        official = len({each.author for each in remarks if each.kind == "approval" and each.can_write})
        writers = await self._writers_among(id.repo, remarks)
        listed = await attempt(self._runs(id.repo, found.head.sha))
        runs = [] if isinstance(listed, ForgeError) else rules.applied_to(listed)
        failed = checks.names(runs, "failure")
        on_base = await self._runs(id.repo, found.base.sha) if failed else []
        return Details(
            pull=found.pull(),
            branch=found.head.ref,
            base=found.base.ref,
            merge_commit=found.merge_commit_sha if found.merged else None,
            mergeability=mergeability,
            remarks=[remark if remark.kind == "approval" else remark.with_access(writers) for remark in remarks],
            checks=listed if isinstance(listed, ForgeError) else checks.overall(runs),
            failed_checks=failed,
            state=gitea_rules.merge_state(settings, rules, runs, official),
            runs=tuple(runs),
            red_on_base=checks.also_failed(on_base, failed),
            threads=tuple(thread.with_access(writers) for thread in threads),
            methods=settings.methods,
            base_head=found.base.sha,
        )

    async def repository(self, repo: str, base: str | None = None) -> Repository:
        settings = await self._api.get(gitea_rules.Settings, f"repos/{repo}")
        return settings.repository(await self._rules(repo, base or settings.default_branch))

    async def account(self) -> str:
        return (await self._api.get(User, "user")).login

    async def find_pull(self, repo: str, branch: str, marker: str, fork: str | None = None) -> PullId | None:
        # No list can be narrowed to a branch, and `pulls/BASE/HEAD` may give an old one.
        query = urlencode({"type": "pulls", "state": "all", "created_by": await self.account()})
        for ticket in await self._api.pages(Ticket, f"repos/{repo}/issues?{query}"):
            if marker in markers(ticket.body):
                head = (await self._api.get(PullRequest, f"repos/{repo}/pulls/{ticket.number}")).head
                if head.ref in (branch, f"refs/pull/{ticket.number}/head"):  # The latter once the branch is deleted.
                    return PullId(repo, ticket.number)
        return None

    async def create_pull(
        self, repo: str, *, branch: str, base: str, title: str, text: str, marker: str, fork: str | None = None
    ) -> PullId:
        head = f"{fork.split('/')[0]}:{branch}" if fork else branch
        body = {"head": head, "base": base, "title": f"WIP: {title}", "body": marked(text, marker)}
        return PullId(repo, (await self._api.create(Ticket, f"repos/{repo}/pulls", body)).number)

    async def mark_ready(self, id: PullId) -> None:
        pull = await self._api.get(PullRequest, pull_path(id))
        if pull.draft:
            reply = await self._api.write("PATCH", pull_path(id), {"title": _DRAFT.sub("", pull.title)})
            if written(PullRequest, reply).draft:
                raise Refused("config", f"the title of {id} still marks it as a draft", "Change the title")

    async def review(self, id: PullId, commit: str, verdict: Verdict, text: str, marker: str) -> None:
        await self._submit(id, {"commit_id": commit, "event": _EVENTS[verdict], "body": marked(text, marker)})

    async def reply(self, id: PullId, thread: Thread, text: str, marker: str) -> None:
        """The API has no reply, so this comments on the same line of the same commit, where Gitea shows it below."""
        _, commit, side, line, path = thread.id.split(" ", 4)
        comment = {"path": path, f"{side}_position": int(line), "body": marked(text, marker)}
        body = marked("A reply to a review comment.", marker)
        await self._submit(id, {"commit_id": commit, "event": "COMMENT", "body": body, "comments": [comment]})

    async def failure_report(self, repo: str, check: Check) -> str:
        """Return the end of a failed job's log.

        Only Gitea Actions keeps logs here. A status links to its job's page, which lacks the job's id.
        """
        if not check.job:
            return ""
        path = f"repos/{repo}/actions/jobs"
        for page in range(1, MAX_PAGES + 1):
            jobs = (await self._api.get(Jobs, f"{path}?status=failure&limit={_PAGE}&page={page}")).jobs
            if not jobs:
                break
            if job := next((job for job in jobs if job.html_url.endswith(check.job)), None):
                return await self._api.log(f"{path}/{job.id}/logs")
        return ""

    async def request_merge(self, id: PullId, head: str, method: MergeMethod, message: str = "") -> None:
        """Ask Gitea to merge this head.

        Without `force_merge`, which is never sent, Gitea holds an admin to the rules too.
        """
        body = {"Do": method, "head_commit_id": head}
        if message and method != "rebase":
            title, _, text = message.partition("\n\n")
            body |= {"MergeTitleField": f"{title} (#{id.number})", "MergeMessageField": text}
        await self._api.write("POST", f"{pull_path(id)}/merge", body)

    async def enqueue(self, id: PullId, head: str, method: MergeMethod) -> None:
        raise Refused("config", "Gitea has no merge queue")

    async def dequeue(self, id: PullId) -> None:
        """Gitea has no merge queue, so nothing is ever in it."""

    async def _submit(self, id: PullId, review: object) -> None:
        path, account = f"{pull_path(id)}/reviews", await self.account()
        # Gitea would publish a person's half-written review as part of ours.
        for each in await self._api.pages(Review, path):
            if each.state == "PENDING" and each.author == account:
                raise Refused("config", f"{account} has an unsent review of {id}", "Submit or delete it")
        await self._api.create(Review, path, review)

    async def _read_pull(self, id: PullId) -> Seen:
        found = await self._api.get(PullRequest, pull_path(id))
        said, runs = await attempt(self._discussion(id)), await attempt(self._runs(id.repo, found.head.sha))
        states = [] if isinstance(runs, ForgeError) else sorted((run.name, run.state) for run in runs)
        return Seen(
            found.pull(),
            said if isinstance(said, ForgeError) else said[0],
            runs if isinstance(runs, ForgeError) else checks.overall(runs),
            repr((found.mergeable, found.base_head, states)),
        )

    async def _discussion(self, id: PullId) -> tuple[list[Remark], list[Thread]]:
        path = f"{pull_path(id)}/reviews"
        comments = await self._api.pages(Comment, comments_path(id))
        remarks, threads = [comment.remark("comment") for comment in comments], []
        for review in await self._api.pages(Review, path):
            if review.submitted:
                remarks.append(review.remark())
                if review.comments_count:
                    threads += threads_of(review, await self._api.get(list[Inline], f"{path}/{review.id}/comments"))
        return remarks + [remark for thread in threads for remark in thread.remarks], threads

    async def _writers_among(self, repo: str, remarks: Sequence[Remark]) -> set[str]:
        """Look up the access of those whose words may matter. Under an allowlist, `official` does not tell."""
        writers = {each.author for each in remarks if each.can_write}
        kinds = ("changes_requested", "inline_comment")
        asked = {e.author for e in remarks if (e.kind in kinds or asks_for_fix(e.text)) and not markers(e.text)}
        return writers | await self._writers(repo, asked - writers)

    async def _writers(self, repo: str, logins: set[str]) -> set[str]:
        """Return those of `logins` who have write access.

        Only an admin may ask about another account. Anyone may list who can be assigned.
        """
        writers = set()
        for login in sorted(logins):
            found = await self._permission(repo, login)
            if not found:
                return logins & await self._listed_writers(repo)
            writers |= {login} if found.can_write else set()
        # That answer is `none` for a member of a team whose rights are set for each unit.
        return writers if writers == logins else writers | (logins & (await self._team_writers(repo) or set()))

    async def _listed_writers(self, repo: str) -> set[str]:
        """Return the accounts that can be assigned and can write.

        In an organization, members of a team that may only read can be assigned too, so those are left out.
        """
        assignees = {user.login for user in await self._api.get(list[User], f"repos/{repo}/assignees")}
        members = await self._team_writers(repo)
        if members is None:
            return assignees
        collaborators = await self._api.optional(list[User], f"repos/{repo}/collaborators") or ()
        return assignees & (members | {user.login for user in collaborators})

    async def _team_writers(self, repo: str) -> set[str] | None:
        """Return the members of the teams that may write its code, or None for a person's repository."""
        owner = await self._api.get(gitea_rules.Settings, f"repos/{repo}")
        teams = await attempt(self._api.get(list[Team], f"repos/{owner.full_name}/teams"))
        if isinstance(teams, ForgeError):
            if teams.status not in (403, 404, 405):
                raise teams
            return None if teams.status == 405 else set()
        found = set()
        for team in teams:
            if Permission(permission=(team.units_map or {}).get("repo.code", team.permission)).can_write:
                members = await attempt(self._api.pages(User, f"teams/{team.id}/members"))
                found |= set() if isinstance(members, ForgeError) else {user.login for user in members}
        return found

    async def _rules(self, repo: str, branch: str) -> gitea_rules.Branch:
        found = await self._api.optional(gitea_rules.Branch, f"repos/{repo}/branches/{quote(branch)}")
        return found or gitea_rules.Branch()

    async def _runs(self, repo: str, commit: str) -> list[Check]:
        """Fetch the newest status of each check. The server's own total covers only one page."""
        statuses = await self._api.pages(Status, f"repos/{repo}/commits/{commit}/status") if commit else []
        return [status.check() for status in statuses]


def _test_merge(checkout: Path, base: str, head: str) -> Mergeability:
    try:
        done = git.run(checkout, "merge-tree", "--write-tree", base, head)
    except git.GitError:
        return "unknown"
    if done.returncode == 0:
        return "clean"
    return "conflict" if done.returncode == 1 and done.stdout else "unknown"  # A missing commit is status 1 too.
