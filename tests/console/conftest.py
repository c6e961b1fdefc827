import shutil
from contextlib import ExitStack, contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from rig.console import Console
from rig.programs import FRONT, enrol_alice_and_bob

PATIENCE_MS = 40_000


@contextmanager
def serving(folder, toml, tls=None):
    enrol_alice_and_bob(folder / "state")
    with Console(folder, toml, tls) as console:
        yield console.start()
        assert console.stop() == 0
    assert "Traceback" not in console.log, console.log


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    """One daemon for a whole module, with alice, bob and the door front."""
    with serving(tmp_path_factory.mktemp("console"), f"{FRONT}doors.front.unlock_seconds = 60") as started:
        yield started


@pytest.fixture
def serve(tmp_path):
    """Starts a daemon for one test."""
    with ExitStack() as stack:
        yield lambda toml, tls=None: stack.enter_context(serving(tmp_path, toml, tls))


@pytest.fixture(scope="module")
def chromium():
    program = shutil.which("chromium-headless-shell")
    assert program, "Chromium is not installed: run `make test`."
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture
def visit(chromium):
    """Opens a console's page, and fails the test on any script error, alert or breach of the policy."""
    problems, pages = [], []

    def visited(console, url=None, **device):
        url = url or console.url
        pages.append(page := chromium.new_page(reduced_motion="reduce", **device))
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", problems.append)
        page.on("dialog", lambda one: one.accept() if one.type == "beforeunload" else problems.append(one))
        page.on("console", lambda line: "Policy" in line.text and problems.append(line.text))
        page.on("request", lambda request: request.url.startswith(url) or problems.append(request.url))
        page.goto(url)
        return page

    yield visited
    for page in pages:
        page.close()
    assert not problems
