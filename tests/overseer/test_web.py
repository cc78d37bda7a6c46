"""Who may reach the page, and what it refuses."""

import re
from contextlib import closing
from html import unescape

import httpx2 as httpx
import psutil

from lab.cases import load_cases
from tests.support.shipping import Job
from tests.support.web import serving


def opened(link):
    client = httpx.Client(follow_redirects=True, trust_env=False, timeout=60)
    page = client.get(link)
    client.base_url = page.url
    client.headers["Origin"] = link.partition("/?")[0]
    return client, page


def form_of(page):
    fields = re.search(r'<form id="verdict"(.*?)>', page.text)[1]
    return {name: unescape(value) for name, value in re.findall(r'data-(\w+)="(.*?)"', fields)}


def review_of(client, home):
    return client.get(unescape(re.search(r'href="(review.*?)"', home.text)[1]))


def waiting(world):
    job = Job(world, world.repo("api")).configure()
    job.reviewed("work.txt", "<script>alert(1)</script>\n")
    job.merge()
    return job


def test_every_request_needs_the_cookie_the_host_and_the_origin(world):
    job = waiting(world)
    with serving(world, job.root, "--allow-host", "Box.example.test") as (server, link):
        client, home = opened(link)
        with closing(client):
            token, process, review = link.partition("=")[2], psutil.Process(server.pid), review_of(client, home)
            assert (
                "default-src 'none'" in home.headers["content-security-policy"] and "<script>alert" not in review.text
            )
            assert token not in f"{process.cmdline()} {process.environ()} {home.url} {home.text}"
            assert not world.call("grep", "-rlF", "--", token, world.folder, check=False)
            assert [each.laddr.ip for each in process.net_connections() if each.status == "LISTEN"] == ["127.0.0.1"]
            assert next(iter(client.cookies.jar)).path == home.url.path.rstrip("/") != ""
            for path in ("", "events", "style.css", "logs", "?token=wrong"):
                assert httpx.get(home.url.join(path), trust_env=False).status_code == 403
            cookie = {"Cookie": f"overseer={token}"}
            hosts = {"evil.test": 403, "box.example.test": 200, "localhost:9": 200, "[": 403}
            assert {
                x: httpx.get(home.url, headers=cookie | {"Host": x}, trust_env=False).status_code for x in hosts
            } == hosts
            approve = form_of(review) | {"do": "approve"}
            for origin in ("http://127.0.0.1:1", "null", "https://box.example.test:8443"):
                assert client.post("act", json=approve, headers={"Origin": origin}).status_code == 403
            assert client.post("act", json=approve | {"shown": "other"}).status_code == 409
            assert client.post("act", json=approve | {"root": str(world.home)}).status_code == 409
            assert not any(case.answer for case in job.open_cases())
            assert client.post("act", json=approve).json()["ok"]
    assert job.merge().status == "merged"


def test_a_read_only_link_changes_nothing(world):
    job = waiting(world)
    store = job.root / ".ace-local/overseer/store/store.db"
    before = store.read_bytes()
    with serving(world, job.root, "--read-only") as (_, link):
        client, home = opened(link)
        with closing(client):
            assert "work.txt" in (page := review_of(client, home).text) and "<form" not in page + home.text
            assert client.post("act", json={"do": "goal", "root": str(job.root), "text": "More"}).status_code == 403
    assert store.read_bytes() == before


def test_no_secret_is_answered_there_and_no_agent_starts_it(world):
    root = world.repo("api")
    world.run("hitl", "ask", "The code?", "--secret", "OTP", "--no-wait", "--", "touch", "ran", cwd=root)
    (case,) = load_cases(root).items
    with serving(world, root) as (_, link):
        client, home = opened(link)
        with closing(client):
            assert f"overseer hitl answer {case.id}" in home.text and "Your answer" not in home.text
            reply = client.post("act", json={"do": "answer", "root": str(root), "subject": case.id, "text": "123456"})
            assert "only in a terminal" in reply.json()["text"] and not (root / "ran").exists()
    assert "only the Captain" in world.run("web", cwd=root, env={"OVERSEER_RUN": "/x"}, code=1).stderr


def test_a_review_hides_no_line_and_drops_no_comment(world):
    job = Job(world, world.repo("api")).configure()
    job.reviewed("a.patch", "new file mode 100644\n")
    job.merge()
    with serving(world, job.root) as (_, link):
        client, home = opened(link)
        with closing(client):
            review = review_of(client, home)
            assert review.text.count("new file mode 100644") == 1
            form = form_of(review)
            line = {"head": form["head"], "path": "a.patch", "kind": "added", "number": 1, "code": "new file"}
            comments = [line | {"text": text} for text in ("First.", "Second.")]
            assert client.post("act", json=form | {"do": "reject", "comments": comments}).json()["ok"]
    assert any("First.\nSecond." in case.answer for case in load_cases(job.root).items)
