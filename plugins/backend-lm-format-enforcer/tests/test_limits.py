"""What the backend reports, refuses or works around where its library falls short."""

import pytest

from socore.backend import Regex
from tests.backends.installed import Backend


def test_the_enforcer_raises_where_its_library_would_allow_only_the_end(monkeypatch):
    backend = Backend("lm-format-enforcer")
    matcher = backend.compile(Regex("ab+")).matcher()
    assert matcher.accept(ord("a"))
    monkeypatch.setattr("socore_lmfe._parser.Parser.add_character", lambda *_: 1 / 0)
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    with pytest.raises(RuntimeError, match="failed"):
        backend.allowed(matcher)
