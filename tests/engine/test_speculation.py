import json
from unittest.mock import Mock

import pytest

from socore._engine.messages import Sampling
from socore._engine.speculation import repeats
from socore._engine.speculation.guess import PRIORS
from socore._engine.speculation.guesser import Guesser
from socore._engine.speculation.history import History
from socore._engine.speculation.layout import Layout
from socore._engine.speculation.precedents import Precedents
from socore._engine.speculation.repeats import string_guesses
from socore._plugins.constraint import Choice, Concat, JsonSchema, Literal
from tests.engine.simulated import SimulatedRunner, job, run, running

pytestmark = pytest.mark.slow

PROMPT = "Parcel id: PX-20931. The courier name is Harbour Freight Ltd. Weight = 12.5\nfragile: true"
PARCEL = {"parcelId": "PX-20931", "courier": {"name": "Harbour Freight Ltd"}, "weight": 12.5, "fragile": True}
SCHEMA = {
    "type": "object",
    "properties": {
        "parcelId": {"type": "string"},
        "courier": {"type": "object", "properties": {"name": {"type": "string"}}},
        "weight": {"type": "number"},
        "fragile": {"type": "boolean"},
    },
}


@pytest.mark.parametrize("backend", ["guidance", "xgrammar"])
@pytest.mark.parametrize(
    "layout", [{"indent": 2}, {"indent": 4}, {"indent": "\t"}, {}, {"separators": (",", ":")}], ids=str
)
def test_drafts_follow_the_layout_that_the_model_uses(write, prepare, backend, layout):
    text = json.dumps(PARCEL, **layout)
    prepared = prepare(SCHEMA, backend=backend)
    drafted = write(text, prompt=PROMPT, constraint=prepared, max_tokens=100)
    plain = write(
        text, prompt=PROMPT, constraint=prepared, max_tokens=100, settings={"enable_speculation": False}
    )
    assert drafted.text == text
    assert drafted.tokens == plain.tokens
    assert drafted.end.forward_passes * 2 <= plain.end.forward_passes


def test_unconstrained_text_is_drafted_where_it_quotes(write):
    quote = "It is a truth that a good draft is worth a great many passes through the model, or so they say."
    written = write(quote, prompt=quote)
    assert written.text == quote
    assert written.end.forward_passes * 2 <= len(written.tokens)


def test_drafts_waste_few_rows_under_load_and_on_text_that_does_not_repeat(vocabulary, prepare):
    def wasted_per_token(jobs, texts):
        runner = SimulatedRunner(vocabulary, texts, sequences=64, tokens=512, logit_rows=512, blocks=2048)
        with running(runner, vocabulary) as engine:
            tokens = sum(len(written.tokens) for written in run(engine, *jobs))
            return (engine.stats().drafted_tokens - engine.stats().accepted_tokens) / tokens

    # A value that begins as in the prompt goes on otherwise, so what the prompt suggests is wrong.
    texts = [
        json.dumps({"parcelId": "PX-7", "courier": {"name": "Harbour Post"}, "weight": 3, "fragile": False})
    ]
    parcels = [job(vocabulary, PROMPT, constraint=prepare(SCHEMA)) for _ in range(48)]
    assert wasted_per_token(parcels, texts) < wasted_per_token(parcels[:1], texts) / 4
    assert wasted_per_token([job(vocabulary, PROMPT, max_tokens=100)], []) < 0.1


@pytest.mark.parametrize("seed", range(6))
def test_drafts_change_no_sampled_token(write, prepare, seed):
    # So hot that the model now and then leaves the text that it likes.
    sampling = Sampling(temperature=70, seed=seed, frequency_penalty=2, repetition_penalty=1.01, logprobs=1)
    fields = {"prompt": PROMPT, "constraint": prepare(SCHEMA), "sampling": sampling}
    text = json.dumps(PARCEL, indent=2)
    assert (
        write(text, **fields).tokens == write(text, settings={"enable_speculation": False}, **fields).tokens
    )


def test_a_layout_reads_text_in_any_pieces():
    text = b'call: {\n\t"a\\"{": [1, {"b": tr'
    piecewise = Layout()
    for byte in text:
        piecewise = piecewise.read(bytes([byte]))
    assert piecewise == Layout().read(text)
    assert (piecewise.key, piecewise.tail, piecewise.margins) == (b"b", b" tr", (b"\n\t", b"", b""))
    assert piecewise.cursor.location.path() == ['a"{', 1, "b"]
    assert Layout().read(b'{"a": []} and on').cursor is None


def test_earlier_replies_are_drafted_under_the_same_schema_and_salt_only(vocabulary, prepare):
    text = json.dumps({"parcelId": "none given in this text", "courier": {"name": "Unknown Courier Company"}})
    prepared = prepare(SCHEMA)

    def passes(salts, **settings):
        with running(SimulatedRunner(vocabulary, [text]), vocabulary, **settings) as engine:
            written = [
                run(engine, job(vocabulary, constraint=prepared, cache_salt=salt))[0] for salt in salts
            ]
        assert {one.text for one in written} == {text}
        return [one.end.forward_passes for one in written]

    first, *_, fourth, stranger = passes("aaaab")
    assert fourth * 2 <= first == stranger
    assert passes("aaaa", enable_prefix_caching=False) == [first] * 4


def test_a_prediction_is_followed_past_an_edit_and_changes_nothing(write):
    text = (
        "def area(width, height):\n    result = width * height\n    print('Area:', result)\n    return result"
    )
    plain = write(text)
    exact = write(text, prediction=text)
    edited = write(text, prediction=text.replace("width * height", "0"))
    wrong = write(text, prediction="Something else altogether.")
    assert plain.tokens == exact.tokens == edited.tokens == wrong.tokens
    assert exact.end.forward_passes < edited.end.forward_passes < plain.end.forward_passes * 0.6
    assert exact.end.predicted[0] > edited.end.predicted[0] > wrong.end.predicted[0] == 0
    assert exact.end.predicted[1] < edited.end.predicted[1]


@pytest.mark.parametrize(
    ("written", "guessed"),
    [
        (b"4", b"5/QZ/17"),  # where a word begins, though a later 4 lies inside one
        (b"Unit 7,", b" Quay Yard,"),
        (b"Unit 7, Quay Yard, Leit", b"h"),
        (b"Quay Yard, Leith", b'"'),
        (b"45/QZ/17", b'"'),  # a name or a number seldom goes on in small letters
        (b"by", b" noon"),
        (b"by noon", b'"'),
        (b"Glasgow", b'"'),
        (b"Glasgow-", None),
        (b"", None),
    ],
)
def test_a_string_is_guessed_to_go_on_as_in_the_prompt_or_to_end(vocabulary, written, guessed):
    source = History(
        vocabulary.encode("Code 45/QZ/17 of box 345\nUnit 7,\nQuay Yard,\nLeith\nby noon."), vocabulary
    )
    source.set_reply(0, b'{"to": "' + written)
    guesses = string_guesses(source, written, lambda kind: PRIORS[kind][0], quotes=False)
    assert next((guess.text for guess in guesses), None) == guessed


def test_only_the_end_of_a_long_word_is_searched_for_boundaries(vocabulary, monkeypatch):
    """The search takes quadratic time on such a word, and every other reply would wait for it."""
    monkeypatch.setattr(repeats, "_BOUNDARIES", boundaries := Mock(wraps=repeats._BOUNDARIES))
    history, written = History((), vocabulary), b"1.2." * 500
    history.set_reply(0, written)
    assert list(string_guesses(history, written, lambda kind: PRIORS[kind][0], quotes=False))
    assert len(boundaries.finditer.call_args.args[0]) < 200


def test_the_text_around_json_is_guessed(vocabulary, prepare):
    calls = Choice(tuple(Concat((Literal(f"<call>{name} "), JsonSchema(SCHEMA))) for name in "ab"))
    framed = job(vocabulary, constraint=prepare(Concat((calls, Literal("\n</call>")))))

    def best(written):
        guesser = Guesser(framed, History((), vocabulary), Precedents(), guided=True)
        guesses = guesser.guesses(guesser.follow(written), b"", lambda kind: 0.5)
        return next((guess.text for guess in guesses), None)

    assert [best(text) for text in (b"", b"<call>b {}", b"<call>b {}\n<")] == [
        b"<call>a ",
        b"\n</call>",
        b"/call>",
    ]
    assert best(b"<call>b {}\n</call> and") is None


def test_a_stray_space_before_a_line_break_does_not_stop_the_draft(vocabulary, prepare):
    """Models write one after a quote that was cut short."""
    guided = job(vocabulary, constraint=prepare(SCHEMA))
    guesser = Guesser(guided, History([], vocabulary), Precedents(), guided=True)
    layout = guesser.follow(b'{\n  "parcelId": "PX", \n')
    assert b'  "' in [guess.text for guess in guesser.guesses(layout, b"", lambda _: 0.5)]
    layout = guesser.follow(b'{\n  "parcelId": "PX", \n  "weight": 1,')
    assert next(guesser.guesses(layout, b"", lambda _: 0.5)).text == b" \n  "
