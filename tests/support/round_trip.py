"""One pull request from a push to its merge, through a forge's client. It needs only one account, and no stand-in."""

import os

import anyio

from lab.forges.connection import connect
from lab.forges.markers import find_post
from lab.forges.merging import merge


async def round_trip(server, token, repo, base, branch, head, checkout):
    """`head` has been pushed to `branch`, and `base` has no rules."""
    marker = os.urandom(8).hex()
    async with connect(server, token, patience=60) as forge:
        found = await forge.repository(repo, base)
        assert found.can_merge and found.methods and not found.rules, found
        issue = await forge.create_issue(repo, "A test of Overseer", "It can be closed.", marker)
        id = await forge.create_pull(repo, branch=branch, base=base, title="A test", text="Overseer's.", marker=marker)
        assert await forge.find_pull(repo, branch, marker) == id
        await forge.comment(id, "A comment.", f"{marker}.comment")
        await forge.review(id, head, "review", "A review.", f"{marker}.review")
        assert await find_post(forge, id, f"{marker}.comment") and await find_post(forge, id, f"{marker}.review")
        seen = (await forge.poll([id]))[id]
        assert (seen.pull.draft, seen.pull.head, seen.pull.author) == (True, head, await forge.account())
        await forge.mark_ready(id)
        with anyio.fail_after(120):
            while (await forge.inspect(id, checkout)).state.action == "wait":
                await anyio.sleep(2)
        done = await merge(
            forge, id, head, method=found.methods[0], checkout=checkout, message="A test\n\nOf: Overseer"
        )
        assert done.outcome == "merged", done
        assert issue.number in [each.number for each in await forge.all_issues(repo)]
