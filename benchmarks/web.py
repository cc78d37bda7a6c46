"""`overseer web`: the first page over 50 projects, what idling costs, and a diff of 50,000 lines in Chromium."""

import os
import time

import httpx2 as httpx
from playwright.sync_api import sync_playwright

from benchmarks._timing import compare, cpu_of, own_world, timed
from benchmarks.digest import APPROVALS, PROJECTS, night
from tests.support.shipping import Job
from tests.support.web import browsing, serving
from tests.support.world import OVERSEER

LINES = 50_000


def first_page(world, lab):
    with serving(world, lab) as (_, link), httpx.Client(follow_redirects=True, trust_env=False, timeout=60) as client:
        return timed(lambda: client.get(link).raise_for_status())


def over_a_lab(world, playwright):
    names = [f"p{number}" for number in range(PROJECTS)]
    lab = world.lab(*names)
    for number, name in enumerate(names):
        night(world, world.folder / name, number < APPROVALS)
    compare(
        f"the first page over {PROJECTS} projects, asked for as soon as the link is printed",
        lambda: first_page(world, lab),
        "status",
        lambda: timed(lambda: world.call(OVERSEER, "status", cwd=lab)),
        aim=1,
    )
    with serving(world, lab) as (server, link), browsing(playwright, link):
        time.sleep(20)
        seconds, before = float(os.environ.get("IDLE_SECONDS", 60)), cpu_of(server.pid)
        time.sleep(seconds)
        print(f"  idle with the page open: {(cpu_of(server.pid) - before) / seconds:.2%} of a core (aim: under 0.5%)")


def long_diff(world, playwright):
    job = Job(world, world.repo("long")).configure()
    job.reviewed("long.py", "".join(f"value_{number} = {number}\n" for number in range(LINES)))
    job.merge()
    with serving(world, job.root) as (_, link), browsing(playwright, link) as page:

        def open_review():
            page.get_by_role("link", name="Review").click()
            page.wait_for_load_state()
            page.locator(".diff").wait_for()

        def comment_on_the_last_line():
            page.locator(".diff > div:last-child > :last-child").click()
            page.locator(".diff textarea").fill("Why?")

        opening, commenting = timed(open_review), timed(comment_on_the_last_line)
        print(f"  a diff of {LINES} lines: {opening:.1f} s to open; {commenting:.1f} s to comment on its last line")


def main():
    with own_world() as world, sync_playwright() as playwright:
        long_diff(world, playwright)
        over_a_lab(world, playwright)
