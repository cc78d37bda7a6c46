"""`merge` and `cancel` under a forge's rules, for a task that is driven by hand. The token is an admin's."""

import os

import pytest

from overseer.delegation.steps import cancel
from tests.support.shipping import Job
from tests.support.shipping_forges import GitHubSite


@pytest.fixture
def site(world, github):
    site = GitHubSite(world, github)
    site.configure()
    os.environ["FORGE_TOKEN"] = world.env["FORGE_TOKEN"]
    site.job = Job(world, site.root).configure(server="work", approval="forge")
    site.job.reviewed()
    site.job.publish()
    return site


def test_merge_leaves_draft_waits_for_a_rule_and_updates_the_branch_without_a_new_review(site, github):
    job, head = site.job, site.pull.head
    vars(site.repo).update(required=("ci",), strict=True, clean_for_admins=True, methods=("squash",))
    assert {each.name for each in job.merge().missing} == {"approval", "rules"} and not site.pull.draft
    site.pull.review("APPROVED")
    assert [each.evidence for each in job.merge().missing] == ["a required check has not finished: ci"]

    site.repo.check(head, "ci")
    base = site.move_base()
    assert [each.name for each in job.merge().missing] == ["rules"]
    assert job.world.git(site.root, "rev-parse", f"{site.pull.head}^@").split() == [head, base]
    assert not [each for each in github.requests if each.path.endswith("/merge")]
    site.repo.check(site.pull.head, "ci")
    assert job.merge().status == "merged"
    assert f"accepted {head}; {site.pull.head} only adds main" in job.record()["review"]["evidence"]


def test_a_rule_that_only_a_person_can_lift_holds_the_task_and_is_named(site):
    site.repo.signed = True
    site.pull.review("APPROVED")
    assert site.job.merge().status == "blocked"
    assert site.job.row.facts["stage"] == "held" and "required signatures" in site.job.row.facts["detail"]
    site.repo.signed = False
    assert site.job.merge().status == "merged"


def test_cancel_takes_a_task_out_of_the_forges_queue(site):
    vars(site.repo).update(queue=True, rulesets=True)
    site.pull.review("APPROVED")
    assert "in the forge's merge queue" in site.job.merge().message and site.pull.queued
    cancel(site.job.settings, "t1")
    assert not site.pull.queued
