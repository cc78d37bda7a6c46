"""`digest` in its four forms."""

import time
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from lab.work import Assignment, save_work
from overseer import questions
from overseer.delegation.steps import cancel
from overseer.digest.gathering import gather
from overseer.digest.text import as_lines, as_markdown
from overseer.web import rendering
from tests.support.shipping import Job
from tests.support.usage import append, call, past_run
from tests.support.world import wait_until, write

HOSTILE = '<script>x()</script> <img src="//e.test/a"> [a](http://e.test) ![b](c) **d** [red]e[/] {{ 7*7 }} \x1b[2Jend'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def assigned(job, **fields):
    worker = Assignment(f"worker-{job.task}-1", "worker", 1, "r1", reserved_at=time.time() - 60, **fields)
    save_work(job.root, replace(job.work, assignments=(worker,)))


def waiting(world, root, task="t1", *change):
    job = Job(world, root, task).configure(verify=())
    job.reviewed(*change)
    job.merge()
    return job


@pytest.fixture
def lab(world):
    return world.lab("api", "web")


def names(entries):
    return [each["name"] for each in entries]


def test_a_night_across_the_lab(world, lab):
    api, web = world.folder / "api", world.folder / "web"
    merged = Job(world, web, "w1").configure(verify=())
    merged.merged()
    merged.ship()
    append(past_run(web, "worker-w1-1"), call(usd=1.25), call(model="unheard-of", input=5))
    append(past_run(lab, "earlier"), call(usd=0.5))
    job = waiting(world, api)
    assigned(Job(world, api, "t2"), state="failed", failure="No database.", ended_at=time.time())
    Job(world, api, "t3").reviewed("three.txt")
    assigned(Job(world, api, "t4"), state="reserved")
    cancel(job.settings, "t4")
    questions.ask(api, "Per key?", fields={"task": "t1"}, default="Per key", wait=0.01)
    question = questions.ask(web, "Which colour?").case
    wait_until(lambda: gather(lab, 60).assumptions)

    digest = world.json("digest", cwd=lab)
    first, *others = names(digest["needs"])
    assert (first, sorted(others)) == ("api/t1", ["api/t2", "web"])
    assert [names(digest[key]) for key in ("done", "assumptions", "running", "failed")] == [
        ["web/w1"],
        ["api/t1"],
        ["api/t3"],
        ["api/t2", "api/t4"],
    ]
    assert "No database." in digest["failed"][0]["reason"] and "assumption" in digest["needs"][0]["reason"]
    assert (digest["cost"]["usd"], digest["cost"]["unpriced"], digest["done"][0]["cost"]["usd"]) == (1.75, 1, 1.25)

    table = world.run("digest", cwd=lab).stdout
    assert "$1.75 + 1 unpriced call" in table and f"overseer hitl answer web/{question.id}" in table
    assert table.count("No database.") == 1 and len(table.splitlines()) <= 24
    world.run(*digest["needs"][0]["command"].split()[1:], cwd=lab)
    later = gather(lab, 0.001)
    assert (later.done, later.cost.calls, [each.task for each in (*later.failed, *later.assumptions)]) == (
        (),
        0,
        ["t2", "t1"],
    )


def test_agents_text_stays_text_in_every_form(world, lab):
    job = Job(world, world.folder / "api").configure(verify=())
    save_work(job.root, replace(job.work, title=HOSTILE))
    job.commit("<b>.txt", f"{HOSTILE}\n\u202eevil\n")
    job.accept(HOSTILE)
    job.merge()
    shown = HOSTILE.partition(" \x1b")[0]

    html = world.run("digest", "--format", "html", cwd=lab).stdout
    seen = Page(html)
    assert not seen.tags & {"script", "img", "a", "link"} and not seen.attributes & {"src", "href"}
    assert seen.text.count(shown) == 4 and "<b>.txt" in seen.text and "+\\u202eevil" in seen.text
    digest = gather(lab, 60)
    markdown = as_markdown(digest)
    rendered = Page(MarkdownIt("gfm-like").render(markdown))
    assert rendered.tags == {"h1", "h2", "p", "ul", "li", "strong", "code"} and rendered.text.count(shown) == 2
    table = "\n".join(line.plain for line in as_lines(digest, None))
    assert table.count(shown) == 2 and "\x1b" not in html + markdown + table


def test_a_long_night_is_cut_to_the_screen_but_never_what_needs_you(world, lab):
    waiting(world, world.folder / "api")
    digest = gather(lab, 60)
    need = replace(digest.needs[0], title="A title " * 30, reason="漢字 " * 90)
    lines = list(as_lines(replace(digest, needs=(need,) * 9, done=(replace(need, command=None),) * 30), 80))
    assert max(line.cell_len for line in lines) == 80
    assert sum(need.command in line.plain for line in lines) == 9 and "and 22 more" in lines[-1].plain


def test_the_page_says_what_it_leaves_out_of_a_huge_or_binary_diff(world, lab):
    job = Job(world, world.folder / "api").configure(verify=())
    job.commit("huge.txt", "line\n" * 50_000)
    job.commit("logo.png", "\0\1")
    job.reviewed("small.txt", "x" * 100_000 + "\nseen\n")
    job.merge()
    html = rendering.as_html(gather(lab, 60))
    assert len(html) < 20_000
    assert all(words in html for words in ("too long for this page", "binary file, not shown", "(cut)", "+seen"))


def test_a_project_that_cannot_be_read_is_named_and_hides_no_other(world, lab):
    waiting(world, world.folder / "api")
    write(world.folder / "web/.ace-local/overseer/usage/usage.db", "This is no database, though it is long enough." * 9)
    write(lab / ".ace/lab/config.yml", (lab / ".ace/lab/config.yml").read_text() + "  - {id: gone, path: ../gone}\n")
    digest = gather(lab, 60)
    assert digest.needs[0].name == "api/t1"
    assert ["web" in digest.problems[0], "gone" in " ".join(each.reason for each in digest.needs)] == [True, True]
