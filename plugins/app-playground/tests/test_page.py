"""What the page shows of a schema and a record, in Chromium and against a real model."""

import json
import re

import pytest
from playwright.sync_api import expect

from socore import EngineArgs
from tests.live import running_server, wait_until

from .driving import CHAT, QUOTE, checked, fill, row, run, run_and_listen, selection

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)><b>it's</b>"


def marked(page, kind):
    return "".join(page.locator(f"#constraint-panel .backdrop .{kind}").all_text_contents())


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
