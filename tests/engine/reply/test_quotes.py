"""Values with `x-quote` are spans of the source, at exact offsets, or else they are left out."""

import json
import random

import numpy as np
import pytest

from socore._constraints.decoding.quotes.source import Passage, Source
from socore._plugins.pointer import steps
from tests.engine.reply.intending import IntendingRunner
from tests.engine.simulated import SimulatedRunner, job, run, running

QUOTE = {"type": "string", "x-quote": True}
NUMBER = {"type": "number", "x-quote": True}
BACKENDS = ["guidance", "xgrammar", "outlines", "lm-format-enforcer"]


def record(*optional, **properties):
    required = [key for key in properties if key not in optional]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


@pytest.fixture
def quote(vocabulary, prepare):
    """Return the reply and its document, which are the same in a stream. Every offset is checked."""

    def quote(texts, meant, schema, backend=None, max_tokens=200, **fields):
        texts = [texts] if isinstance(texts, str) else texts
        fields |= {"constraint": prepare(schema, backend=backend), "max_tokens": max_tokens}
        source = Source([Passage(index, text) for index, text in enumerate(texts)])
        with running(IntendingRunner(vocabulary, meant), vocabulary) as engine:
            whole, streamed = run(
                engine, *(job(vocabulary, source=source, stream=s, **fields) for s in (0, 1))
            )
        if whole.error:
            return whole.error
        assert (streamed.text, streamed.end.documents) == (whole.text, whole.end.documents)
        reply, [document] = json.loads(whole.text), whole.end.documents
        for pointer, place in document.sources.items():
            value = reply
            for step in steps(pointer):
                value = value[int(step) if isinstance(value, list) else step]
            assert (
                not isinstance(value, str) or value == texts[place["message"]][place["start"] : place["end"]]
            )
        return reply, document

    return quote


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_value_gets_the_sources_letters_or_is_left_out(quote, backend):
    schema = record(
        "band", "year", song=QUOTE, band=QUOTE, year=QUOTE, genre=QUOTE | {"type": ["string", "null"]}
    )
    meant = {"song": "dancing queen", "band": "Abba", "year": "in the seventies", "genre": "pop"}
    reply, document = quote("Play Dancing\n Queen by ABBA.", meant, schema, backend)
    assert reply == {"song": "Dancing\n Queen", "band": "ABBA", "genre": None}
    assert document.sources["/band"] == {"message": 0, "start": 23, "end": 27}
    assert (document.left_out, document.overridden) == (("/year", "/genre"), ())


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_value_that_must_stay_is_written_again_within_the_source(quote, backend):
    reply, document = quote("Send it to Oslo today", {"city": "Oslo, Norway"}, record(city=QUOTE), backend)
    assert (reply, document.overridden) == ({"city": "Oslo"}, ("/city",))


def test_a_null_leaves_an_optional_quote_out(quote):
    reply, document = quote("x marks the spot", {"a": None, "b": "spot"}, record("a", a=QUOTE, b=QUOTE))
    assert (reply, document.overridden, document.left_out) == ({"b": "spot"}, (), ("/a",))


def test_part_of_a_word_is_no_quote(quote):
    assert quote("restart", {"a": "art"}, record("a", a=QUOTE))[0] == {}


def test_two_fields_do_not_claim_the_same_words_unless_the_schema_says_so(quote):
    text, meant = "Add it to the Jazz playlist", {"artist": "Jazz", "playlist": "Jazz"}
    assert quote(text, meant, record(*meant, artist=QUOTE, playlist=QUOTE))[0] == {"playlist": "Jazz"}
    assert (
        quote(text, meant, record(*meant, artist=QUOTE | {"x-quote": "shared"}, playlist=QUOTE))[0] == meant
    )
    reply, document = quote(text, meant, record(artist=QUOTE, playlist=QUOTE))
    assert (reply["artist"], document.overridden) == ("Jazz", ("/playlist",))
    assert "Jazz" not in reply["playlist"]


def test_a_repeated_phrase_gives_each_field_its_own_place(quote):
    _, document = quote("from Paris to Paris", {"a": "Paris", "b": "Paris"}, record(a=QUOTE, b=QUOTE))
    assert [place["start"] for place in document.sources.values()] == [5, 14]


def test_a_number_is_one_that_the_source_has(quote):
    schema = record("tax", total=NUMBER, tax=NUMBER, count=NUMBER | {"type": "integer", "maximum": 9})
    reply, document = quote("Three chairs, £1,944.60", {"total": 1944.6, "tax": 20, "count": 4}, schema)
    assert (reply, document.overridden) == ({"total": 1944.6, "count": 3}, ("/count",))
    assert document.sources["/total"] == {"message": 0, "start": 15, "end": 23}


def test_a_quote_keeps_to_patterns_lengths_and_item_counts(quote):
    code = QUOTE | {"pattern": r"^[A-Z]{2}-\d+$"}
    assert quote("See ab-1 and QX-118.", {"code": "ZZ-9"}, record(code=code))[0] == {"code": "QX-118"}
    names = {"type": "array", "items": {"type": "string", "maxLength": 4}, "x-quote": True, "minItems": 2}
    assert quote("Ana met Bo", ["Ana", "Cy", "bo"], names)[0] == ["Ana", "Bo"]
    assert set(quote("Ana met Bo", ["Ana", "Cy"], names)[0]) < {"Ana", "met", "Bo"}


def test_a_value_that_can_neither_stay_nor_go_is_refused(quote):
    error = quote("No codes here.", {"code": "ZZ-9"}, record(code=QUOTE | {"pattern": r"^[A-Z]{2}-\d$"}))
    assert (error.status, error.code, error.pointer) == (422, "no_quote", "/code")


def test_letters_that_would_break_the_schema_are_not_written(quote):
    names = {"type": "array", "items": QUOTE | {"x-quote": "shared"}, "uniqueItems": True}
    assert quote("ABBA", ["ABBA", "Abba"], names)[0] == ["ABBA"]


@pytest.mark.parametrize("seed", range(12))
def test_every_offset_is_exact(quote, seed):
    rng = random.Random(seed)
    words = ["Straße", "🦊", "👨\u200d👩\u200d👧", "東京都", '"hi"', "c\\d", "e\u0301", "same", "same", "𝒳1"]  # noqa: RUF001
    messages = [rng.choices(words, k=8) for _ in range(3)]
    texts = ["".join(word + rng.choice([" ", "\r\n", "\t "]) for word in message) for message in messages]
    meant = []
    for message in messages:
        first = rng.randrange(7)
        said = rng.choice([str, str.upper])(" ".join(message[first : first + rng.randint(1, 3)]))
        meant.append({"said": said, "more": "never written"})
    schema = {"type": "array", "items": record("more", said=QUOTE, more=QUOTE)}
    reply, document = quote(texts, meant, schema, BACKENDS[seed % 2], max_tokens=400)
    assert [each.keys() for each in reply] == [{"said"}] * 3
    assert [each["said"].casefold().split() for each in reply] == [
        each["said"].casefold().split() for each in meant
    ]
    assert (list(document.sources), document.overridden) == (["/0/said", "/1/said", "/2/said"], ())


@pytest.mark.parametrize(
    ("behind", "on_override", "reply", "overridden"),
    [
        (1, "report", {"city": "Oslo"}, ("/city",)),
        (3, "report", {}, ()),
        (1, "error", {}, ()),
    ],
)
def test_a_likely_second_choice_that_is_a_quote_beats_an_empty_field(
    vocabulary, prepare, behind, on_override, reply, overridden
):
    class Torn(SimulatedRunner):
        def _logits(self, history):
            logits = super()._logits(history)
            best = np.flatnonzero(logits > 990)
            if len(best) and len(others := np.flatnonzero((logits > 900) & (logits < 990))):
                logits[others] += logits[best].max() - logits[others].max() - behind
            return logits

    source = Source([Passage(0, "Send it to Oslo")])
    fields = {"constraint": prepare(record("city", city=QUOTE)), "source": source, "on_override": on_override}
    with running(Torn(vocabulary, ['{"city": "Paris"}', '{"city": "Oslo"}']), vocabulary) as engine:
        [written] = run(engine, job(vocabulary, **fields))
    assert (json.loads(written.text), written.end.documents[0].overridden) == (reply, overridden)
