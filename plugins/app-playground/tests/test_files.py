"""The files of the page, as the server gives them."""

from importlib.resources import files


def test_the_logged_address_is_the_page(server):
    assert f"Playground: {server.url}/playground\n" in server.log()
    page = server.request("/playground")
    assert page.headers["content-type"] == "text/html; charset=utf-8"
    assert server.request("/playground/").text == page.text


def test_every_file_is_served_under_a_strict_policy(server):
    for file in (files("socore_playground") / "static").iterdir():
        answer = server.request("/playground" if file.name == "index.html" else f"/playground/{file.name}")
        assert answer.text == file.read_text(encoding="utf-8")
        policy = dict(part.split(" ", 1) for part in answer.headers["content-security-policy"].split("; "))
        assert policy["default-src"] == policy["frame-ancestors"] == policy["trusted-types"] == "'none'"
        assert policy["script-src"] == policy["style-src"] == policy["connect-src"] == "'self'"
