"""`overseer web`, and Chromium on it."""

import shutil
from contextlib import contextmanager

CHROMIUM = shutil.which("chromium")


@contextmanager
def serving(world, root, *options):
    """Yield the server's process and its link."""
    with world.spawn("web", *options, cwd=root) as server:
        try:
            link = server.stdout.readline().strip()
            assert link.startswith("http://127.0.0.1:"), server.stderr.read()
            yield server, link
        finally:
            server.terminate()
            assert "Traceback" not in server.communicate()[1] and not world.bugs(), world.bugs()


@contextmanager
def browsing(playwright, link, **options):
    """Yield a page that is open at the link. An error in a script, or a breach of the page's policy, fails."""
    with playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        page, errors = browser.new_page(**options), []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda said: errors.append(said.text) if "Content Security" in said.text else None)
        page.goto(link)
        yield page
        assert not errors
