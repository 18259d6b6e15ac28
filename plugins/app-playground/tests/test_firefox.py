"""The highlights in Firefox. They are drawn behind a text area, so they depend on the browser's layout.

Playwright needs a patched or a very recent Firefox, so these tests speak WebDriver BiDi themselves.
"""

import json
import os
import shutil
import subprocess

import pytest
from websockets.sync.client import connect

from tests.live import PATIENCE, wait_until

QUIET = {
    "network.dns.disabled": True,  # The tests' server is called by its address.
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "app.normandy.enabled": False,
    "browser.region.update.enabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
}
WIDTHS = (500, 720, 1001, 1366)
WRAPPING = ("Some words 🎉 and a tab\t" * 9 + "\n\n" + "x" * 150 + "  well-known 漢字 ") * 2


class Tab:
    def __init__(self, socket):
        self._socket = socket
        self._send("session.new", capabilities={})
        self._context = self._send("browsingContext.create", type="tab")["context"]

    def open(self, url):
        self._send("browsingContext.navigate", context=self._context, url=url, wait="complete")
        wait_until(lambda: self.get("#model", "it.value"))

    def resize(self, width):
        self._send(
            "browsingContext.setViewport", context=self._context, viewport={"width": width, "height": 700}
        )

    def get(self, selector, expression):
        """The value of `expression`, in which `it` is the element. It is None if there is none."""
        element = f"document.querySelector({json.dumps(selector)})"
        code = f"(it => JSON.stringify((it && ({expression})) ?? null))({element})"
        reply = self._send(
            "script.evaluate", expression=code, target={"context": self._context}, awaitPromise=False
        )
        assert reply["type"] == "success", reply
        return json.loads(reply["result"]["value"])

    def fill(self, selector, text):
        self.get(selector, f"it.value = {json.dumps(text)}, it.dispatchEvent(new Event('input'))")

    def point(self, selector, clicks=0):
        box = self.get(selector, "it.scrollIntoView({block: 'center'}), it.getClientRects()[0]")
        x, y = int(box["x"] + box["width"] / 2), int(box["y"] + box["height"] / 2)
        click = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        mouse = {
            "type": "pointer",
            "id": "mouse",
            "actions": [{"type": "pointerMove", "x": x, "y": y}, *click * clicks],
        }
        self._send("input.performActions", context=self._context, actions=[mouse])
        self._send("input.releaseActions", context=self._context)

    def selection(self, selector):
        return self.get(selector, "it.value.slice(it.selectionStart, it.selectionEnd)").strip()

    def _send(self, method, **params):
        self._socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        reply = json.loads(self._socket.recv(PATIENCE))
        assert reply["type"] == "success", reply
        return reply["result"]


@pytest.fixture(scope="module")
def tab(server, tmp_path_factory):
    firefox = shutil.which("firefox-esr") or pytest.skip("Firefox ESR is not installed")
    profile = tmp_path_factory.mktemp("firefox")
    lines = (f'user_pref("{name}", {json.dumps(value)});' for name, value in QUIET.items())
    (profile / "user.js").write_text("\n".join(lines))
    command = [firefox, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    environment = os.environ | {"HOME": str(profile), "MOZ_CRASHREPORTER_DISABLE": "1"}
    with subprocess.Popen(command, env=environment) as process:
        try:
            announced = profile / "WebDriverBiDiServer.json"
            wait_until(lambda: announced.exists() and announced.read_text())
            port = json.loads(announced.read_text())["ws_port"]
            with connect(f"ws://127.0.0.1:{port}/session", proxy=None, open_timeout=PATIENCE) as socket:
                tab = Tab(socket)
                tab.open(f"{server.url}/playground")
                yield tab
        finally:
            process.terminate()


def assert_lies_under(tab, mark, area, word):
    """A double click on the mark selects the word that the text area has at that place."""
    for width in WIDTHS:
        tab.resize(width)
        tab.get(area, "it.setSelectionRange(0, 0)")
        tab.point(mark, clicks=2)
        assert tab.selection(area) == word
        assert tab.get(area, "it.scrollHeight - it.clientHeight") == 0


def test_a_quote_lies_under_its_words_and_leads_to_its_value(tab):
    city = {"type": "string", "x-quote": True, "pattern": "^L[a-z]{5}$"}
    tab.fill(
        "#constraint", json.dumps({"type": "object", "properties": {"city": city}, "required": ["city"]})
    )
    tab.fill("#instructions", "Copy the city as JSON.")
    tab.fill("#text", f"{WRAPPING}We live in Lisbon now.")
    tab.point("#run", clicks=1)
    wait_until(lambda: tab.get("#answer .state", "it.textContent") not in ("", "Running"))
    mark, row = "#source-panel .quote", "#record tbody tr"
    assert tab.get(mark, "it.textContent") == "Lisbon"
    assert_lies_under(tab, mark, "#text", "Lisbon")

    for pointed, other in ((row, mark), (mark, row)):
        tab.point("h1", clicks=1)
        assert not tab.get(other, "it.matches('.active')")
        tab.point(pointed)
        assert tab.get(other, "it.matches('.active')")
    tab.get("#text", "it.setSelectionRange(0, 0)")
    tab.point(f"{row} .value", clicks=1)
    assert tab.selection("#text") == "Lisbon"


def test_a_finding_lies_under_its_keyword(tab):
    schema = {"description": WRAPPING, "type": "array", "maxitems": 3}
    tab.fill("#constraint", json.dumps(schema, indent="\t", ensure_ascii=False))
    mark = "#constraint-panel .backdrop .ignored"
    wait_until(lambda: tab.get(mark, "it.textContent") == '"maxitems"')
    assert_lies_under(tab, mark, "#constraint", "maxitems")
