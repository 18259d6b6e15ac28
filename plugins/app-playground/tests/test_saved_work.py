"""The page never loses what was typed."""

import base64
import json

import pytest
from playwright.sync_api import expect

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("offer_images")]

KEY = "core-playground"
FIRST_FORMAT = {
    "model": "a/model-that-is-gone",
    "temperature": "0.7",
    "maxTokens": "77",
    "compare": True,
    "showSchema": True,
    "constraints": {"grammar": 'root ::= "é"', "choice": "a\nb", "regex": "[0-9]+", "json": '{"type": '},
    "kind": "choice",
    "instructions": "Read\nit.",
    "text": "Mine 🎉",
}
"""What the first release kept in localStorage. Its images are a list under `images` in IndexedDB."""
IN_DATABASE = """([name, key, value]) => new Promise((resolve) => {
    const opening = indexedDB.open(name);
    opening.onupgradeneeded = () => opening.result.createObjectStore(name);
    opening.onsuccess = () => {
        const transaction = opening.result.transaction(name, "readwrite");
        transaction.objectStore(name).put(value, key);
        transaction.oncomplete = () => resolve();
    };
})"""
FILL_LOCAL_STORAGE = """() => {
    for (let size = 1 << 23, key = 0; size; ) {
        try { localStorage.setItem(key++, "x".repeat(size)); } catch { size >>= 1; }
    }
}"""


def ready(page):
    expect(page.locator("#model option")).to_have_count(1)
    return page


def reload(page):
    page.reload()
    ready(page)


def example(page, title):
    page.select_option("#examples", label=title)


def add_image(page, name="mine.png"):
    png = page.locator("h1").screenshot()
    page.set_input_files("#image-file", {"name": name, "mimeType": "image/png", "buffer": png})
    expect(page.get_by_alt_text(name)).to_be_visible()


def type_work(page, text="Mine"):
    page.fill("#constraint", f'{{"const": "{text}"}}')
    page.fill("#text", text)


def expect_work(page, text="Mine", images=()):
    expect(page.locator("#text")).to_have_value(text)
    assert page.input_value("#constraint") == f'{{"const": "{text}"}}'
    assert [image.get_attribute("alt") for image in page.locator("#images img").all()] == [*images]


def go_back(page):
    page.get_by_role("button", name="Back to my work").click()


def open_draft(page, title):
    page.click("#my-work")
    page.locator(".draft", has_text=title).click()
    expect(page.locator("#work-dialog")).to_be_hidden()


def titles(page):
    page.click("#my-work")
    expect(page.locator("#work-dialog")).to_be_visible()
    found = page.locator(".draft span").all_inner_texts()
    page.click("#work-close")
    return found


def holds_back_a_reload(page):
    return not page.evaluate("dispatchEvent(new Event('beforeunload', {cancelable: true}))")


def store(context, server, texts, images):
    """Put data into the browser's storage while the page is not open."""
    with context.new_page() as blank:
        blank.goto(f"{server.url}/health")
        blank.evaluate("([key, texts]) => localStorage.setItem(key, texts)", [KEY, texts])
        blank.evaluate(IN_DATABASE, [KEY, "images", images])


def test_work_outlasts_several_examples(page):
    type_work(page)
    add_image(page)
    example(page, "Receipt, from an image")
    page.check("#compare")
    page.get_by_label("Regex").check()
    example(page, "SQL, by grammar")
    example(page, "Order, with quotes")
    go_back(page)
    expect_work(page, images=["mine.png"])


def test_going_back_passes_through_each_edited_example_to_the_first_work(page):
    type_work(page)
    example(page, "Order, with quotes")
    type_work(page, "Edited")
    example(page, "SQL, by grammar")
    for text in ("Edited", "Mine"):
        go_back(page)
        expect_work(page, text)


def test_work_outlasts_an_example_and_a_reload(page):
    type_work(page)
    add_image(page)
    example(page, "Receipt, from an image")
    reload(page)
    expect_work(page, images=["mine.png"])


def test_an_edited_example_and_the_work_before_it_are_both_kept(page):
    type_work(page)
    example(page, "Receipt, from an image")
    type_work(page, "Edited")
    reload(page)
    expect_work(page, "Edited", ["receipt.png"])
    go_back(page)
    expect_work(page)
    open_draft(page, "Edited")
    expect_work(page, "Edited", ["receipt.png"])
    example(page, "SQL, by grammar")
    go_back(page)
    expect_work(page, "Edited", ["receipt.png"])
    assert titles(page) == ["Edited", "Mine"]


@pytest.mark.parametrize("duplicated", [False, True])
def test_tabs_keep_their_own_work(page, visit, server, context, duplicated):
    type_work(page)
    add_image(page)
    reload(page)
    if duplicated:  # A window that a page opens gets a copy of its session, as a duplicated tab does.
        with context.expect_page() as opened:
            page.evaluate("open(location.href)")
    other = ready(opened.value if duplicated else visit(server))
    expect_work(other, images=["mine.png"])
    type_work(other, "Other")
    other.get_by_label("Remove mine.png").click()
    reload(page)
    expect_work(page, images=["mine.png"])
    type_work(page, "Mine again")
    reload(other)
    expect_work(other, "Other")
    other.close()
    page.close()
    assert titles(ready(visit(server))) == ["Mine again", "Other"]


def test_only_deleting_removes_work_and_a_tab_that_has_it_open_saves_it_again(page, visit, server):
    type_work(page)
    add_image(page)
    other = ready(visit(server))
    other.click("#my-work")
    other.get_by_label("Delete Mine").click()  # Playwright answers no.
    other.once("dialog", lambda dialog: dialog.accept())
    other.get_by_label("Delete Mine").click()
    expect(other.locator("#drafts")).to_have_text("You have typed nothing yet.")
    page.wait_for_function("() => localStorage.length === 0")
    type_work(page, "Still here")
    reload(page)
    expect_work(page, "Still here", ["mine.png"])


def test_work_outlasts_full_local_storage(page):
    type_work(page, "A")
    page.evaluate(FILL_LOCAL_STORAGE)
    type_work(page, "Longer than what is stored")
    add_image(page)
    reload(page)
    expect_work(page, "Longer than what is stored", ["mine.png"])


def test_work_that_cannot_be_stored_is_held_in_the_page_and_says_so(page):
    page.evaluate(FILL_LOCAL_STORAGE)
    page.evaluate("""() => {
        window.put = IDBObjectStore.prototype.put;
        IDBObjectStore.prototype.put = () => { throw new DOMException("Full", "QuotaExceededError"); };
    }""")
    type_work(page)
    add_image(page)
    example(page, "SQL, by grammar")
    assert holds_back_a_reload(page)
    expect(page.locator("#unsaved")).to_contain_text("will not store your work")
    go_back(page)
    expect_work(page, images=["mine.png"])

    page.evaluate("() => { IDBObjectStore.prototype.put = window.put; }")
    type_work(page, "Stored")
    expect(page.locator("#unsaved")).to_be_empty()
    assert not holds_back_a_reload(page)
    reload(page)
    expect_work(page, "Stored", ["mine.png"])


def test_the_page_works_with_storage_denied(context, visit, server):
    context.add_init_script("""for (const name of ["localStorage", "sessionStorage", "indexedDB"]) {
        Object.defineProperty(window, name, {get() { throw new DOMException("Denied", "SecurityError"); }});
    }""")
    page = ready(visit(server))
    type_work(page)
    example(page, "SQL, by grammar")
    go_back(page)
    expect_work(page)
    assert holds_back_a_reload(page)


@pytest.mark.parametrize(
    "texts",
    [
        json.dumps(FIRST_FORMAT)[:-9],
        json.dumps(FIRST_FORMAT | {"kind": "xml"}),
        json.dumps(FIRST_FORMAT | {"constraints": None}),
        json.dumps(FIRST_FORMAT | {"text": 5}),
    ],
    ids=["cut", "kind", "constraints", "text"],
)
def test_unreadable_work_is_shown_and_never_overwritten(context, visit, server, texts):
    store(context, server, texts, [])
    page = visit(server)
    expect(page.locator("#text")).to_have_value(texts)
    expect(page.locator("#damage")).to_contain_text("could not be read")
    type_work(page)
    reload(page)
    expect_work(page)
    open_draft(page, "Could not be read")
    expect(page.locator("#text")).to_have_value(texts)


def test_images_that_cannot_be_read_for_once_are_not_overwritten(page):
    type_work(page)
    add_image(page)
    page.add_init_script("if (location.search) IDBObjectStore.prototype.get = () => { throw new Error(); };")
    address = page.url
    page.goto(f"{address}?failing")
    expect_work(page)
    expect(page.locator("#damage")).to_contain_text("could not give back every image")
    type_work(page, "Later")
    page.goto(address)
    open_draft(ready(page), "Mine")
    expect_work(page, images=["mine.png"])


def test_nothing_can_be_typed_that_the_saved_work_would_replace(page):
    held = []
    page.route("**/main.js", lambda route: held.append(route))
    page.reload(wait_until="commit")
    page.focus("#text")
    page.keyboard.type("Too early")
    assert page.input_value("#text") == ""


def test_work_in_the_first_format_opens_whole_and_is_left_as_it_was(context, visit, server):
    with context.new_page() as blank:
        url = f"data:image/png;base64,{base64.b64encode(blank.screenshot()).decode()}"
    store(context, server, json.dumps(FIRST_FORMAT), [{"name": "old.png", "url": url}])
    page = ready(visit(server))
    for _ in range(2):
        assert page.input_value("#kind :checked") == FIRST_FORMAT["kind"]
        for part in ("text", "instructions", "temperature", "maxTokens"):
            assert page.input_value(f"#{part}") == FIRST_FORMAT[part]
        assert page.is_checked("#compare")
        assert page.input_value("#schemaShown") == "all"
        assert page.get_by_alt_text("old.png").get_attribute("src") == url
        for kind in ("json", "regex", "grammar", "choice"):
            page.check(f"#kind [value={kind}]")
            assert page.input_value("#constraint") == FIRST_FORMAT["constraints"][kind]
        reload(page)
    assert json.loads(page.evaluate("key => localStorage.getItem(key)", KEY)) == FIRST_FORMAT


def test_the_first_formats_unticked_box_leaves_the_schema_to_the_server(context, visit, server):
    store(context, server, json.dumps(FIRST_FORMAT | {"showSchema": False}), [])
    page = ready(visit(server))
    assert (page.input_value("#text"), page.input_value("#schemaShown")) == (FIRST_FORMAT["text"], "")
