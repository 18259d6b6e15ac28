import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from socore._constraints.decoding.scanner import Cursor, Kind, Problem, ScanError, State, advance, scan
from socore._plugins.pointer import as_pointer, joined

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
VALUES = st.recursive(
    SCALARS | st.text(max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)


def by_pointer(value, pointer=""):
    members = value.items() if isinstance(value, dict) else enumerate(value) if type(value) is list else ()
    for step, member in members:
        yield from by_pointer(member, joined(pointer, step))
    yield pointer, value


@settings(derandomize=True, max_examples=150, deadline=None)
@given(VALUES, st.sampled_from([None, 2]), st.booleans())
def test_byte_by_byte_every_value_is_found_at_its_pointer(value, indent, escaped):
    text = json.dumps(value, indent=indent, ensure_ascii=escaped).encode()
    cursor, found = Cursor(), []
    for length in range(1, len(text) + 1):
        for kind, start, end, location, after in scan(text[:length], cursor, final=length == len(text)):
            cursor = after
            if kind is Kind.VALUE:
                found.append((as_pointer(location.path()), json.loads(text[start:end])))
    assert found == list(by_pointer(value))
    assert cursor.state == State.DONE


@pytest.mark.parametrize(
    ("text", "state", "pointer", "start"),
    [
        (b'{"a": [1, 2', State.VALUE, "/a/1", 10),
        (b'{"a": [1, ', State.VALUE, "/a/1", None),
        (b'{"a/b": "x\\', State.IN_VALUE, "/a~1b", 8),
        (b'{"a"', State.COLON, "/a", None),
        (b'[[], "', State.IN_VALUE, "/1", 5),
    ],
)
def test_unfinished_text_has_a_state_and_a_pointer(text, state, pointer, start):
    cursor = advance(text, Cursor())
    assert (cursor.state, as_pointer(cursor.location.path()), cursor.value_start(text)) == (
        state,
        pointer,
        start,
    )


@pytest.mark.parametrize(
    ("text", "position", "problem"),
    [
        (b"[1,]", 3, Problem.NO_VALUE),
        (b'{"a" 1}', 5, Problem.SYNTAX),
        (b"[01]", 2, Problem.SYNTAX),
        (b'"a\nb"', 2, Problem.CONTROL),
        (b'"\\udc00"', 1, Problem.SURROGATE),
        (b'"\xff"', 1, Problem.ENCODING),
    ],
)
def test_what_is_not_json_is_refused_at_its_byte(text, position, problem):
    with pytest.raises(ScanError) as caught:
        advance(text, Cursor())
    assert (caught.value.position, caught.value.problem) == (position, problem)
