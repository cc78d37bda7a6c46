"""The page in Chromium, judged by git and by what the agents were told."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import autopilot as auto
from tests.support.autopilot import await_end, heard, project, script
from tests.support.plans import by_key, plan_file, task
from tests.support.web import browsing, serving
from tests.support.work import commit
from tests.support.world import wait_until, write

PHONE = {"viewport": {"width": 390, "height": 800}, "color_scheme": "dark"}
HOSTILE = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=60_000)


@pytest.fixture
def playwright():
    with sync_playwright() as started:
        yield started


def fits(page):
    return page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")


def test_on_a_phone_a_goal_is_planned_asked_about_steered_and_merged(world, playwright):
    api, web = project(world, name="api"), project(world, name="web")
    lab = world.lab("api", "web", settings=auto.lab_settings())
    file = plan_file(world, task("count", project="api"), task("client", project="web"), questions=[HOSTILE])
    script(world, "goal-planner", f"overseer plan submit {file}")
    by_key(world, "worker", "count", f"echo 'Counting {HOSTILE}'; await go; save count.txt; report || report")
    with serving(world, lab) as (_, link), browsing(playwright, link, **PHONE) as page:
        assert "token" not in page.url
        page.get_by_label("What you want").fill("Stop floods.")
        page.get_by_role("button", name="Plan it").click()
        page.get_by_label("Your answer").fill("Per key.")
        expect(page.get_by_text(HOSTILE)).to_be_visible()
        page.get_by_role("button", name="Answer").click()
        page.get_by_role("link", name="Review").click()
        expect(page.get_by_text("The text of client.")).to_be_visible()
        page.get_by_role("button", name="Approve").click()

        agent = page.locator("#agents article", has_text="Do count")
        expect(agent.get_by_role("log")).to_contain_text(f"Counting {HOSTILE}")
        agent.get_by_text("Tell it something").click()
        agent.get_by_label("Message").fill("Count by key.")
        agent.get_by_role("button", name="Send").click()
        expect(agent.get_by_text("Kept the message")).to_be_visible()
        assert fits(page) and not page.locator("img").count()
        write(world.folder / "go", "")
        page.get_by_role("link", name="Review").click()
        expect(page.get_by_text("From the Captain: Count by key.").first).to_be_visible()
        assert fits(page)
        page.get_by_role("button", name="Approve").click()
        expect(page.locator("#done")).to_contain_text("Merged: 2 tasks")
    assert (api / "count.txt").exists() and list(web.glob("*.txt"))


def test_a_line_comment_by_keyboard_outlives_a_head_that_moves_and_reaches_the_worker(world, playwright):
    root = project(world, "t1", approval="captain")
    script(world, "worker-t1-1", "seq 3 >lines.txt; git add .; git commit -qm Lines; report")
    world.run("run", "t1", cwd=root)
    auto.approval(root, "t1")
    with serving(world, root) as (_, link), browsing(playwright, link) as page:
        page.get_by_role("link", name="Review").click()
        page.wait_for_url("**/review?*")  # Until its script has loaded.
        page.locator(".diff").focus()
        for key in ("ArrowDown", "ArrowDown", "ArrowDown", "Enter"):
            page.keyboard.press(key)
        page.keyboard.type("Make it tw")
        commit(world, root.with_name("api.worktrees") / "t1", "more.txt")
        expect(page.get_by_text("no longer what awaits you")).to_be_visible()
        expect(page.get_by_role("button", name="Approve")).to_be_disabled()
        page.keyboard.type("o.")
        page.get_by_role("link", name="Review the new version").click()
        page.get_by_role("button", name="Reject with 1 comment").click()
        told = wait_until(lambda: heard(world, "worker-t1-2"))[0]
        assert "lines.txt:2 (as of " in told and "Make it two." in told
        page.get_by_role("link", name="Review").click()
        page.get_by_role("button", name="Approve").click()
        assert await_end(root, "t1") == ["done"]
    assert '"via": "web"' in world.run("record", "t1", "--format", "json", cwd=root).stdout


def test_nothing_moves_under_a_half_typed_answer_and_a_lost_connection_says_so(world, playwright):
    root = project(world)
    world.run("hitl", "ask", "Which bird?", cwd=root)
    with serving(world, root) as (server, link), browsing(playwright, link) as page:
        field = page.get_by_label("Your answer").first
        field.fill("The her")
        with page.expect_request("**/events"):
            page.evaluate("() => document.dispatchEvent(new Event('visibilitychange'))")
        world.run("hitl", "ask", "Which tree?", cwd=root)
        assert not page.get_by_text("Which tree?").count()
        field.blur()
        expect(page.get_by_text("Which tree?")).to_be_visible()
        expect(page.locator("article", has_text="Which bird?").get_by_label("Your answer")).to_have_value("The her")

        server.kill()
        expect(page.get_by_text("The connection is lost")).to_be_visible()
        page.locator("article", has_text="Which bird?").get_by_role("button", name="Answer").click()
        expect(page.get_by_text("Your text is kept")).to_be_visible()
