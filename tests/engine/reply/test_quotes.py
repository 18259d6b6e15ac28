"""Values with `x-quote` are spans of the source, at exact offsets, or else they are left out."""

import json
import random

import numpy as np
import pytest

from socore._constraints.decoding.quotes.source import Passage, Source
from socore._constraints.decoding.quotes.values import Values
from socore._plugins.pointer import steps
from tests.engine.reply.intending import IntendingRunner
from tests.engine.simulated import SimulatedRunner, job, run, running

pytestmark = pytest.mark.slow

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


def test_little_of_a_long_source_is_read_for_a_value_that_is_written_again(quote, monkeypatch):
    read = []
    monkeypatch.setattr(Values, "_read", lambda *args, own=Values._read: read.append(0) or own(*args))
    filler = "Item 12 is 4.50, as it was on the last line.\n" * 25_000
    meant = {"item": "Item 12", "city": "Oslo today please"}
    reply, document = quote([f"{filler}Send it to Oslo today", filler], meant, record(item=QUOTE, city=QUOTE))
    assert (reply, document.overridden) == ({"item": "Item 12", "city": "Oslo today"}, ("/city",))
    assert len(read) < 200  # of 2,200 blocks


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_value_that_must_stay_is_written_again_within_the_source(quote, backend):
    reply, document = quote("Send it to Oslo today", {"city": "Oslo, Norway"}, record(city=QUOTE), backend)
    assert (reply, document.overridden) == ({"city": "Oslo"}, ("/city",))


def test_a_null_leaves_an_optional_quote_out(quote):
    reply, document = quote("x marks the spot", {"a": None, "b": "spot"}, record("a", a=QUOTE, b=QUOTE))
    assert (reply, document.overridden, document.left_out) == ({"b": "spot"}, (), ("/a",))


@pytest.mark.parametrize(
    ("schema", "text", "kept", "left_out"),
    [
        ({"type": "array", "items": QUOTE}, '["Oslo", "Lima in Peru"]', ["Oslo"], ""),
        (
            {"type": "object", "additionalProperties": QUOTE},
            '{"a": "Oslo", "b": "Lima in Peru"}',
            {"a": "Oslo"},
            "/b",
        ),
    ],
)
def test_a_list_or_a_map_ends_where_the_model_ends_it(vocabulary, prepare, schema, text, kept, left_out):
    """A comma after each value that is no quote would have the model go on for ever."""
    fields = {"constraint": prepare(schema), "source": Source([Passage(0, "To Oslo")]), "max_tokens": 60}
    runner = SimulatedRunner(vocabulary, [text])
    with running(runner, vocabulary, enable_speculation=False) as engine:
        [written] = run(engine, job(vocabulary, **fields))
    fed = b"".join(vocabulary.tokens[token] for batch in runner.batches[1:] for token in batch.tokens)
    assert fed.count(b",") == 1
    assert (written.end.reason, json.loads(written.text)) == ("stop", kept)
    assert written.end.documents[0].left_out == (left_out,)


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


DAY = QUOTE | {"format": "date"}


@pytest.mark.parametrize("wrote", ["25 December 2023", "2023-12-25"])
def test_a_typed_quote_is_found_as_printed_and_given_in_the_schemas_form(write, prepare, wrote):
    source = Source([Passage(0, "Dated 25 December 2023.")])
    written = write(json.dumps({"day": wrote}), constraint=prepare(record(day=DAY)), source=source)
    [document] = written.end.documents
    assert (json.loads(written.text), document.overridden) == ({"day": "2023-12-25"}, ())
    assert document.sources["/day"] == {"message": 0, "start": 6, "end": 22}


def test_a_typed_quote_with_two_readings_is_reported(write, prepare):
    source = Source([Passage(0, "Dated 03/04/2024.")])
    written = write('{"day": "2024-03-04"}', constraint=prepare(record(day=DAY)), source=source)
    assert "two readings" in written.end.documents[0].overrides["/day"]["reason"]


def test_the_one_span_that_fits_is_written_however_the_model_would_end_it(quote):
    iban, pattern = "GB29 NWBK 6016 1331 9268 19", r"^GB\d\d( [A-Z0-9]{4}){4} \d\d$"
    assert quote(iban, {"iban": "GB1"}, record(iban=QUOTE | {"pattern": pattern}))[0] == {"iban": iban}


def test_two_fields_that_the_source_names_together_both_keep_their_words(quote):
    meant = {"ship_to": "Oslo", "bill_to": "Oslo"}
    for optional in (meant, ()):
        assert (
            quote("Ship to and bill to Oslo", meant, record(*optional, ship_to=QUOTE, bill_to=QUOTE))[0]
            == meant
        )


@pytest.mark.parametrize(
    ("prefill", "rest", "sources"),
    [
        ('{"song": "', 'Femme Fatale", "artist": "Bonobo"}', ["/song", "/artist"]),
        ('{"song": "femme fatale", "artist": "', 'Bonobo"}', ["/artist"]),
    ],
)
def test_a_quote_goes_on_from_a_prefill_which_stays_as_it_is(write, prepare, prefill, rest, sources):
    fields = {"prefill": prefill, "source": Source([Passage(0, "Play Femme Fatale by Bonobo")])}
    written = write("Zed" + rest, rest, constraint=prepare(record(song=QUOTE, artist=QUOTE)), **fields)
    assert (written.text, list(written.end.documents[0].sources)) == (rest, sources)


def test_a_reply_that_is_cut_short_shows_no_value_that_is_no_quote(vocabulary, prepare):
    schema = record("a", a=QUOTE, b=QUOTE, c={"type": "string"})
    fields = {"constraint": prepare(schema), "source": Source([Passage(0, "Oslo")]), "max_tokens": 24}
    with running(
        IntendingRunner(vocabulary, {"a": "Rome", "b": "Oslo", "c": "on " * 30}), vocabulary
    ) as engine:
        [written] = run(engine, job(vocabulary, **fields))
    assert written.end.reason == "length"
    assert written.text.startswith('{"a": null, "b": "Oslo"')


def test_an_optional_quote_is_streamed_once_it_is_settled(vocabulary, prepare):
    meant = {"song": "femme fatale", "artist": "Bonobo", "note": "one two three four five six"}
    fields = {"source": Source([Passage(0, "Play Femme Fatale by Bonobo")]), "stream": True}
    fields["constraint"] = prepare(record(*meant, song=QUOTE, artist=QUOTE, note={"type": "string"}))
    with running(IntendingRunner(vocabulary, meant), vocabulary, enable_speculation=False) as engine:
        [written] = run(engine, job(vocabulary, **fields))
    texts = [delta.text for delta in written.deltas]
    arrivals = [
        next(n for n in range(len(texts)) if word in "".join(texts[: n + 1]))
        for word in ("Fatale", "Bonobo", "six")
    ]
    assert arrivals == sorted(set(arrivals))
