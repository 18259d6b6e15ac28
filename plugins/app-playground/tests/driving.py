"""What a user does on the page, and reads from it."""

import json
import re

from playwright.sync_api import expect

CHAT = "/v1/chat/completions"
QUOTE = {"type": "string", "x-quote": True}


def fill(page, constraint, *, kind="Schema", text=None, instructions=None):
    page.get_by_label(kind, exact=True).check()
    page.fill("#constraint", constraint if isinstance(constraint, str) else json.dumps(constraint))
    for selector, value in (("#text", text), ("#instructions", instructions)):
        if value is not None:
            page.fill(selector, value)


def run(page):
    """Run to the end, and return the body that was posted."""
    with page.expect_request(f"**{CHAT}") as sent:
        page.keyboard.press("Control+Enter")
    expect(page.locator("#run")).to_have_attribute("aria-disabled", "false")
    return sent.value.post_data_json


def run_and_listen(page):
    """Run, and return the last chunk of the stream that the page itself was given."""
    page.evaluate("""() => {
        const real = fetch;
        window.fetch = async (url, options) => {
            const response = await real(url, options);
            if (url.endsWith("/chat/completions")) window.heard ??= response.clone().text();
            return response;
        };
    }""")
    run(page)
    return json.loads(re.findall(r"^data: (\{.*)$", page.evaluate("window.heard"), re.MULTILINE)[-1])


def checked(page):
    expect(page.locator("#check")).to_have_attribute("aria-busy", "false")
    return page.inner_text("#verdict")


def row(page, name):
    return page.locator("#record tbody tr").filter(has=page.locator("th", has_text=re.compile(f"^{name}$")))


def selection(page):
    return page.evaluate("getSelection().toString()")
