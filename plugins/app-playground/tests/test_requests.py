"""What the page sends, in Chromium and to real servers: defaults, tasks, copied code, images and keys."""

import base64
import json
import os
import re
import subprocess
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.live import PATIENCE, running_server
from tests.support import MODEL

from .driving import QUOTE, checked, fill, row, run, selection

pytestmark = pytest.mark.slow

VISION_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"


def copied(page, button):
    page.get_by_role("button", name=button).click()
    expect(page.locator("#toast")).to_contain_text(button.replace("Copy", "Copied"))
    return page.evaluate("navigator.clipboard.readText()")


def bash(code, **env):
    options = {"capture_output": True, "text": True, "check": True, "timeout": PATIENCE}
    return subprocess.run(["bash", "-c", code], env=os.environ | env, **options).stdout


def test_the_servers_defaults_apply_until_the_user_chooses(page):
    fill(
        page, {"type": "object", "properties": {"n": {"type": "integer", "maximum": 100}}, "required": ["n"]}
    )
    page.fill("#text", 'Copy this JSON exactly: {"n": 250}')
    assert run(page)["structured_outputs"].keys() == {"json", "confidence"}
    assert page.inner_text("#answer .problem").startswith("Refused: the model's value for n")
    page.select_option("#schemaShown", "none")
    page.select_option("#onOverride", "report")
    options = run(page)["structured_outputs"]
    assert (options["show_schema"], options["on_override"]) == (False, "report")
    written, reason = row(page, "n").locator(".why").all_inner_texts()
    assert written == "The model wrote 250"
    assert "100" in reason


def test_a_learned_task_needs_just_the_text(visit, tmp_path):
    schema = {
        "type": "object",
        "properties": {"city": QUOTE | {"pattern": "^L[a-z]{5}$"}},
        "required": ["city"],
    }
    settings = {
        "format": 1,
        "files": {},
        "engine": {"model": MODEL, "revision": None, "dtype": "auto", "quantization": None},
        "method": "prompt",
        "prompt": {"system": "Copy the city as JSON.", "schema": schema, "max_tokens": 40, "one_line": True},
        "calibration": {"overall": [0, 1], "fields": {}},
        "threshold": None,  # Every value is to be reviewed.
    }
    (task := tmp_path / "cities").mkdir()
    (task / "task.json").write_text(json.dumps(settings))
    (task / "schema.json").write_text(json.dumps(schema))
    with running_server("--task", task) as server:
        page = visit(server)
        expect(page.locator("optgroup[label='Learned tasks'] option")).to_have_text(["cities"])
        fill(page, "{ not JSON", text="We live in Lisbon.")
        page.check("#compare")
        page.get_by_label("Prompt", exact=True).check()
        page.select_option("#model", "cities")
        expect(
            page.locator("#constraint:visible, #instructions:visible, #free:visible, #prompt:visible")
        ).to_have_count(0)
        assert run(page)["messages"] == [{"role": "user", "content": "We live in Lisbon."}]
        assert page.locator("#source-panel .quote").all_inner_texts() == ["Lisbon"]
        expect(row(page, "city").locator(".badge")).to_have_text("check this")
        assert "Lisbon" in bash(copied(page, "Copy as curl"))
        assert "extra_body" not in copied(page, "Copy as Python")

        page.select_option("#examples", index=1)
        expect(page.locator("#model")).to_have_value(MODEL)
        expect(page.locator("#constraint")).to_be_visible()


def test_copied_code_runs_and_keeps_digits_and_the_order_of_keys(page, capsys):
    big = 2**63 + 1
    properties = {"b": {"const": 1.5, "examples": [big]}, "1": {"const": None}, "$'": {"const": "\\`"}}
    schema = {"type": "object", "properties": properties, "required": [*properties], "deprecated": False}
    expected = [("b", 1.5), ("1", None), ("$'", "\\`")]
    fill(page, schema, text="JSON\n$HOME `id` 'é' \\")
    assert run(page)["structured_outputs"]["json"] == schema
    assert page.locator("#record .value").all_inner_texts() == ["1.5", "null", "\\`"]

    reply = json.loads(bash(copied(page, "Copy as curl")))
    assert list(json.loads(reply["choices"][0]["message"]["content"]).items()) == expected
    exec(copied(page, "Copy as Python"), {})
    printed = capsys.readouterr().out
    assert list(json.JSONDecoder().raw_decode(printed)[0].items()) == expected

    page.evaluate("delete Navigator.prototype.clipboard")  # as on a page that is not from this machine
    page.click("#copy-curl")
    assert selection(page).startswith("curl ")


def test_images_are_sent_as_parts_and_work_survives_a_reload(offer_images, page):
    png = page.locator("h1").screenshot()
    url = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    page.set_input_files("#image-file", {"name": "notes.png", "mimeType": "image/png", "buffer": b"words"})
    expect(page.locator("#toast")).to_contain_text("notes.png is not an image")
    page.set_input_files("#image-file", {"name": "chosen.png", "mimeType": "image/png", "buffer": png})
    carrying = """([bytes, name]) => {
        const transfer = new DataTransfer();
        transfer.items.add(new File([new Uint8Array(bytes)], name, {type: "image/png"}));
        return transfer;
    }"""
    dropped, pasted = (
        page.evaluate_handle(carrying, [list(png), name]) for name in ("drop.png", "paste.png")
    )
    page.dispatch_event("#text", "drop", {"dataTransfer": dropped})
    pasted.evaluate("clipboardData => document.dispatchEvent(new ClipboardEvent('paste', {clipboardData}))")
    expect(page.locator("#images img")).to_have_count(3)
    page.get_by_label("Remove drop.png").click()

    fill(page, "[0-9]", kind="Regex", text="", instructions="Read\nit.")
    fill(page, QUOTE)
    page.get_by_role("button", name="Turn quotes off").click()
    assert checked(page).startswith("Served by")
    page.reload()
    expect(page.locator("#images img")).to_have_count(2)
    sent = run(page)
    assert sent["messages"] == [
        {"role": "system", "content": "Read\nit."},
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}] * 2},
    ]
    assert sent["structured_outputs"]["json"] == QUOTE | {"x-quote": False}
    assert page.inner_text("#answer .problem") == "This model reads only text. Remove the images to run it."

    small = page.locator("#images img").first.bounding_box()
    page.get_by_label("Enlarge chosen.png").click()
    assert page.locator("#enlarged img").bounding_box()["height"] > 3 * small["height"]
    page.keyboard.press("Escape")

    for index in range(1, page.locator("#examples option").count()):
        page.select_option("#examples", index=index)
        assert checked(page).startswith("Served by")
    page.get_by_role("button", name="Back to my work").click()
    page.get_by_label("Regex").check()
    assert (page.input_value("#constraint"), page.input_value("#text")) == ("[0-9]", "")


def test_it_asks_for_the_key_works_by_keyboard_and_follows_a_restart_with_another_model(visit):
    key = "sésame"
    with running_server("--api-key", key) as server:
        page = visit(server)
        expect(page.locator("#key")).to_be_focused()
        page.keyboard.press("Escape")
        page.click("#run")
        expect(page.locator("#key")).to_be_focused()
        assert "key" in page.inner_text("#answer .problem")
        page.keyboard.type("wrong\n")
        expect(page.locator("#key-problem")).to_have_text("The server refused this key.")
        page.keyboard.type(f"{key}\n")
        expect(page.locator("#key-dialog")).to_be_hidden()
        assert page.locator("#answer .problem, #answer .state").all_inner_texts() == ["", ""]

        page.reload()
        expect(page.locator("#key-button")).to_be_visible()

        def tab_to(selector):
            for _ in range(30):
                page.keyboard.press("Tab")
                if page.locator(f"{selector}:focus").count():
                    return
            raise AssertionError(f"Tab does not reach {selector}.")

        tab_to("#kind input")
        page.keyboard.press("ArrowRight")
        tab_to("#run")
        page.keyboard.press("Enter")
        expect(page.locator("#answer .state")).to_have_text("Done")
        assert re.fullmatch(r"\d\d:\d\d", page.inner_text("#record .value"))

        assert key not in copied(page, "Copy as Python")
        code = copied(page, "Copy as curl")
        assert key not in code
        assert "choices" in json.loads(bash(code, OPENAI_API_KEY=key))

        expect(page.locator("#add-image")).to_be_hidden()
        expect(page.get_by_role("option", name="Receipt")).to_be_disabled()
        page.set_input_files(
            "#image-file", {"name": "a.png", "mimeType": "image/png", "buffer": page.screenshot()}
        )
        expect(page.locator("#toast")).to_have_text("This model reads only text.")

    page.click("#run")
    expect(page.locator("#answer .problem")).to_have_text("The server cannot be reached.")
    expect(page.locator("#offline")).to_be_visible()
    with running_server("--port", urlsplit(server.url).port, model=VISION_MODEL):
        expect(page.locator("#model")).to_have_value(VISION_MODEL)
        expect(page.locator(".problem:visible")).to_have_count(0)
        expect(page.locator("#add-image")).to_be_visible()
        expect(page.get_by_role("option", name="Receipt")).to_be_enabled()
        assert run(page)["model"] == VISION_MODEL
        assert page.inner_text("#answer .state") == "Done"
