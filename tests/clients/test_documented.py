"""Every snippet in docs/clients.md gets a valid ticket from a live server."""

import re

import pytest

from tests.support import MODEL, ROOT

PAGE = (ROOT / "docs" / "clients.md").read_text()
SHARED, *SNIPPETS = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize("snippet", SNIPPETS, ids=lambda snippet: re.search(r"ticket = ([\w.]+)", snippet)[1])
def test_the_snippet_gives_a_ticket(server, snippet):
    names = {}
    exec(compile(SHARED, "clients.md", "exec", dont_inherit=True), names)
    names |= {"URL": f"{server.url}/v1", "MODEL": MODEL}
    exec(snippet, names)
    assert isinstance(names["ticket"], names["Ticket"])
