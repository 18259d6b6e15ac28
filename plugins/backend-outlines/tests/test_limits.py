"""What the backend reports, refuses or works around where its library falls short."""

import pytest

from socore.backend import JsonSchema, Regex
from tests.backends.installed import Backend


def test_outlines_refuses_deep_arrays_before_it_runs_out_of_memory():
    schema = {"type": "null"}
    for _ in range(25):
        schema = {"type": "array", "items": schema}
    with pytest.raises(ValueError, match="max_states"):
        Backend("outlines").compile(JsonSchema(schema))


def test_outlines_reports_counts_above_its_limit():
    constraint = JsonSchema({"type": "string", "maxLength": 30})
    assert [finding.pointer for finding in Backend("outlines").findings(constraint)] == ["/maxLength"]
    assert not Backend("outlines", max_count=30).findings(constraint)


def test_outlines_rolls_back_further_than_its_guide_remembers():
    backend = Backend("outlines", max_rollback=2)
    matcher = backend.compile(Regex("a{5}b")).matcher()
    assert all(map(matcher.accept, b"aaaaab"))
    matcher.rollback(4)
    assert matcher.test_tokens(b"aaab") == 4
