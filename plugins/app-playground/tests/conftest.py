import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.live import PATIENCE

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
]
FAILED_CALLS = (
    "Failed to load resource: the server responded with a status of 4",
    "Failed to load resource: net::ERR_CONNECTION_REFUSED",
)


# Not for the session: while Playwright runs, its event loop keeps other tests from starting their own.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def context(browser):
    """One profile of the browser: its tabs share their storage."""
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        context.set_default_timeout(PATIENCE * 1000)
        yield context


@pytest.fixture
def visit(context):
    """Open a server's page. A script's error, a breach of the policy or a foreign request fails the test."""
    problems = []

    def open_page(server):
        def on_console(message):
            if message.type == "error" and not message.text.startswith(FAILED_CALLS):
                problems.append(message.text)

        def on_request(request):
            if not request.url.startswith((f"{server.url}/", "data:")):
                problems.append(request.url)

        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("console", on_console)
        page.on("request", on_request)
        page.goto(f"{server.url}/playground")
        return page

    yield open_page
    assert problems == []


@pytest.fixture
def offer_images(context):
    """Have the server's list say that its model reads images, for tests that never need it to."""

    def edit(route):
        models = route.fetch().json()
        models["data"][0]["input_modalities"] = ["text", "image"]
        route.fulfill(json=models)

    context.route("**/v1/models", edit)


@pytest.fixture
def page(visit, server):
    page = visit(server)
    expect(page.locator("#model option")).to_have_count(1)
    return page
