"""The page in Chromium, against a real model."""

import base64
import json
import os
import re
import subprocess
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from socore import EngineArgs
from tests.live import PATIENCE, running_server, wait_until
from tests.support import MODEL

pytestmark = pytest.mark.slow

CHAT = "/v1/chat/completions"
VISION_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
QUOTE = {"type": "string", "x-quote": True}
MARKUP = "<img src=x onerror=alert(1)><b>it's</b>"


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


def row(page, name):
    return page.locator("#record tbody tr").filter(has=page.locator("th", has_text=re.compile(f"^{name}$")))


def checked(page):
    expect(page.locator("#check")).to_have_attribute("aria-busy", "false")
    return page.inner_text("#verdict")


def marked(page, kind):
    return "".join(page.locator(f"#constraint-panel .backdrop .{kind}").all_text_contents())


def selection(page):
    return page.evaluate("getSelection().toString()")


def copied(page, button):
    page.get_by_role("button", name=button).click()
    expect(page.locator("#toast")).to_contain_text(button.replace("Copy", "Copied"))
    return page.evaluate("navigator.clipboard.readText()")


def bash(code, **env):
    options = {"capture_output": True, "text": True, "check": True, "timeout": PATIENCE}
    return subprocess.run(["bash", "-c", code], env=os.environ | env, **options).stdout


def test_it_opens_on_an_example_that_runs_and_fits_any_window(page):
    assert checked(page).startswith("Served by")
    last = run_and_listen(page)
    report, usage = last["structured_output"], last["usage"]
    assert page.inner_text("#answer .state") == "Done"
    assert report["sources"]
    for pointer, confidence in report["confidence"].items():
        shown = row(page, pointer[1:].replace("/", r"\/"))
        assert abs(int(shown.locator(".figure").inner_text()[:-1]) - confidence * 100) <= 0.5
        assert ("overridden" in shown.inner_text()) == (pointer in report["overridden"])
    assert page.locator("#answer .measures span:not(.bar)").all_inner_texts() == [
        f"{usage['completion_tokens']} tokens",
        f"{usage['forward_passes']} forward passes",
    ]

    page.set_viewport_size({"width": 1366, "height": 625})
    row_height = min(each.bounding_box()["height"] for each in page.locator("#record tbody tr").all())
    for compare, rows in ((False, 12), (True, 7)):
        page.set_checked("#compare", compare)
        expect(page.locator("#answer")).to_be_in_viewport(ratio=1)
        assert page.locator("#answer .scroll").bounding_box()["height"] > rows * row_height

    for width in (320, 720, 1000, 1200):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == width
        # A text area that took more lines than its backdrop would scroll.
        for area in page.locator(".editor textarea").all():
            assert area.evaluate("area => area.scrollHeight - area.clientHeight") == 0
    paper = "getComputedStyle(document.documentElement).backgroundColor"
    light = page.evaluate(paper)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(paper) != light


def test_the_first_example_comes_out_clean_with_the_default_model(visit):
    with running_server(model=EngineArgs().model) as server:
        page = visit(server)
        expect(page.locator("#model option")).to_have_count(1)
        run(page)
        values = ["Corner Kitchen", "3", "Copper Kettles", "12", "Linen Napkins", "Lisbon", "2027-03-14"]
        assert page.locator("#record .value").all_inner_texts() == values
        assert page.locator("#record .badge").count() == 0


def test_a_quote_and_its_value_lead_to_each_other_past_astral_characters(page):
    schema = {
        "type": "object",
        "properties": {
            "city": QUOTE | {"pattern": "^L[a-z]+$"},
            "day": {"type": ["string", "null"], "format": "date", "x-quote": True},
            "floor": {"type": "integer", "maximum": 9},
        },
        "required": ["city", "day", "floor"],
    }
    text = '🎉🎉 Copy this JSON exactly: {"city": "Lisbon", "day": "soon", "floor": 250}'
    fill(page, schema, text=text, instructions="")
    page.select_option("#onOverride", "report")
    run(page)
    expect(row(page, "day")).to_contain_text("left empty")
    expect(row(page, "floor")).to_contain_text("overridden")
    mark, city = page.locator("#source-panel .quote"), row(page, "city")
    assert mark.all_inner_texts() == ["Lisbon"]
    active = re.compile("active")

    city.hover()
    expect(mark).to_have_class(active)
    page.hover("h1")
    expect(mark).not_to_have_class(active)
    mark.hover(force=True)  # The text area lies over it.
    expect(city).to_have_class(active)
    page.hover("h1")
    expect(city).not_to_have_class(active)

    city.get_by_role("button").press("Enter")
    assert selection(page) == "Lisbon"
    expect(city).to_have_class(active)
    page.keyboard.press("End")
    expect(city).not_to_have_class(active)
    page.keyboard.type("!")
    expect(mark).to_have_count(0)
    page.keyboard.press("Backspace")
    expect(mark).to_have_text("Lisbon")


def test_fields_that_the_record_lacks_are_listed(page):
    shape = {"type": "object", "properties": {"a/b": QUOTE, "c": {"type": "integer"}}, "maxProperties": 0}
    schema = {"properties": {"inner": {"$ref": "#/$defs/Shape"}}, "required": ["inner"], "type": "object"}
    fill(page, schema | {"$defs": {"Shape": shape}})
    run(page)
    rows = [" ".join(text.split()) for text in page.locator("#record tbody tr").all_inner_texts()]
    assert rows[1:] == [f"inner/{name} left empty The model gave it no value." for name in ("a/b", "c")]


def test_the_check_marks_findings_at_their_place(page):
    properties = {"🎉/~": {"type": "array", "items": {"format": "date"}, "uniqueItems": True, "maxitems": 3}}
    fill(page, json.dumps({"type": "object", "properties": properties}, indent=1, ensure_ascii=False))
    assert checked(page).startswith("Served by")
    assert marked(page, "ignored") == '"maxitems": 3'
    assert marked(page, "checked") == '"uniqueItems": true'
    assert marked(page, "rewritten") == '"format": "date"'
    assert '"type": "array"' in marked(page, "enforced")
    page.locator("#findings li", has_text="Did you mean maxItems?").get_by_text("line 10").press("Enter")
    assert selection(page) == '"maxitems": 3'

    for kind, constraint, place, words in [
        ("Schema", '{"properties": {"a/b": {"type": "strin"}}}', '"type": "strin"', "is not a type"),
        ("Schema", '{"type": "string",\n}', "}", "expected a key"),
        ("Schema", '{"enum": [1', "1", "expected a comma or ]"),
        ("Regex", "🎉🎉a(b", "(", "unclosed"),
        ("Grammar", 'root ::= a\na ::= "🎉🎉" z', "z", "undefined name"),
        ("Choices", "", "", "must not be empty"),
    ]:
        fill(page, constraint, kind=kind)
        assert checked(page) == "Cannot be served"
        assert marked(page, "error") == place
        assert words in page.inner_text("#findings")


def test_the_drawn_text_follows_the_typing(page):
    page.fill("#constraint", "[\n1,\n1,\n1\n]")
    for key in ("ArrowUp", "Enter", "1", "Control+Home", "Delete", "Delete", "Control+z", "Control+a", "x"):
        page.keyboard.press(key)
        drawn = page.locator("#constraint-panel .backdrop > div").all_text_contents()
        assert drawn == page.input_value("#constraint").split("\n")


def test_markup_stays_text_in_the_answers_and_the_exact_prompt(page, server):
    fill(page, f"{MARKUP}\n{MARKUP}?", kind="Choices", text=f"Repeat: {MARKUP}")
    page.fill("#maxTokens", "24")
    page.check("#compare")
    page.select_option("#schemaShown", "all")
    sent = run(page)
    assert page.locator("#record .value").inner_text().startswith(MARKUP)
    assert set(page.locator("#record table").last.locator("tbody th").all_inner_texts()) == {
        MARKUP,
        f"{MARKUP}?",
    }
    free = server.request(CHAT, {"messages": sent["messages"], "temperature": 0, "max_tokens": 24}).json()
    assert page.text_content("#free .content") == free["choices"][0]["message"]["content"]

    page.get_by_label("Prompt", exact=True).check()
    expect(page.locator("#prompt")).to_contain_text("Answer with exactly one of these")
    assert page.text_content("#prompt").endswith(f"Repeat: {MARKUP}<|im_end|>\n<|im_start|>assistant\n")
    assert page.locator("main img, main b").count() == 0


def test_the_record_streams_in_and_stop_ends_the_generation(page, server):
    def dropped():
        return server.log().count(f"{CHAT} 499")

    before = dropped()
    fill(page, {"type": "array", "items": {"type": "integer"}, "minItems": 2000}, text="Count up from 1.")
    page.fill("#maxTokens", "")
    page.click("#run")
    expect(row(page, "1")).to_be_visible()
    assert page.inner_text("#answer .state") == "Running"
    page.click("#stop")
    expect(page.locator("#answer .state")).to_have_text("Stopped")
    wait_until(lambda: dropped() == before + 1)
    expect(row(page, "1")).to_be_visible()
    assert page.inner_text("#answer .caution") == "This answer is unfinished."


def test_an_answer_that_was_cut_short_says_so_at_the_value(page):
    story = {"type": "string", "minLength": 200}
    fill(page, {"properties": {"a": {"const": 1}, "b": story}, "required": ["a", "b"], "type": "object"})
    page.fill("#maxTokens", "20")
    run(page)
    assert "unfinished. Raise Max tokens" in page.inner_text("#answer .caution")
    assert ["cut short" in row(page, name).inner_text() for name in "ab"] == [False, True]


def test_a_value_that_does_not_fit_is_explained_whether_refused_or_marked(page):
    schema = {"type": "object", "properties": {"n": {"type": "integer", "maximum": 100}}, "required": ["n"]}
    fill(page, schema, text='Copy this JSON exactly: {"n": 250}', instructions="")
    page.select_option("#onOverride", "error")
    run(page)
    problem = page.locator("#answer .problem")
    assert problem.inner_text().startswith("Refused: the model's value for n does not fit the constraint.")
    assert "250" in problem.inner_text()
    problem.get_by_role("button").click()
    expect(page.locator("#answer .state")).to_have_text("Done")
    assert (page.input_value("#onOverride"), problem.inner_text()) == ("report", "")
    expect(row(page, "n").locator(".badge")).to_have_text("overridden")
    expect(row(page, "n").locator(".why").last).to_be_visible()


def test_the_reason_and_the_models_text_are_shown_as_text(page):
    overrides = {name: {"reason": f"{name} breaks {MARKUP}", "model_text": MARKUP} for name in ("/a", "/b")}
    report = {"overridden": [*overrides], "overrides": overrides, "unchecked": True}
    choice = {"delta": {"content": '{"a": 25}'}, "finish_reason": "stop"}
    stream = f"data: {json.dumps({'choices': [choice], 'structured_output': report})}\n\ndata: [DONE]\n\n"
    page.route(f"**{CHAT}", lambda route: route.fulfill(body=stream))
    run(page)
    for name in "ab":
        notes = row(page, name).locator(".why").all_inner_texts()
        assert notes == [f"The model wrote {MARKUP}", f"/{name} breaks {MARKUP}."]
    assert "Only the backend vouches" in page.inner_text("#answer .caution")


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
