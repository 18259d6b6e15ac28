import json

import pytest

from socore._config import StructuredOutputsConfig
from socore._constraints.decoding.checks.fault import Fault
from socore._constraints.decoding.guide import Guide
from socore._constraints.decoding.token_text import TokenText
from socore._engine.messages import Sampling, Token
from socore._engine.reply.buffer import ReplyBuffer
from socore._engine.reply.stops import StopStrings
from socore.backend import Regex
from tests.engine.simulated import SimulatedRunner, job, run, running

UNIQUE = {"type": "array", "items": {"type": "string"}, "uniqueItems": True}


@pytest.mark.parametrize("backend", ["guidance", "xgrammar", "lm-format-enforcer"])
@pytest.mark.parametrize("stream", [False, True])
def test_a_failed_value_is_drawn_again_at_temperature_0(write, prepare, backend, stream):
    prepared = prepare(UNIQUE, backend=backend)
    written = write('["oak", "oak", "ash"]', '["oak", "oaks"]', constraint=prepared, stream=stream)
    assert (written.text, written.end.repairs) == ('["oak", "oaks"]', 1)


def test_a_repair_rewinds_tokens_and_log_probabilities(write, prepare, vocabulary):
    sampling = Sampling(logprobs=0, frequency_penalty=0.1)
    written = write('["é🦊", "é🦊"]', '["é🦊", "é🦊s"]', constraint=prepare(UNIQUE), sampling=sampling)
    assert written.end.repairs == 1
    assert b"".join(vocabulary.tokens[token.id] for token in written.tokens).decode() == written.text
    assert written.end.completion_tokens == len(written.tokens) + 1


def test_a_repair_backs_out_of_a_place_where_every_value_fails(write, prepare):
    words = [f"{letter} long name" for letter in "abcdefgh"]
    schema = {
        "type": "array",
        "items": {"type": "string", "pattern": "^[a-h] long name$"},
        "uniqueItems": True,
    }
    written = write(json.dumps(words * 2), json.dumps(words), constraint=prepare(schema), max_tokens=200)
    assert json.loads(written.text) == words


def test_when_the_repairs_run_out_the_error_names_keyword_and_place(write, prepare):
    schema = {"type": "object", "properties": {"trees": UNIQUE}, "required": ["trees"]}
    settings = {"structured_outputs_config": StructuredOutputsConfig(max_repairs=0)}
    written = write('{"trees": ["oak", "oak"]}', constraint=prepare(schema), stream=True, settings=settings)
    assert written.error.status == 422
    assert written.error.pointer == "/properties/trees/uniqueItems"
    assert "uniqueItems" in written.error.message
    assert written.text.count("oak") <= 1


def test_a_repair_leaves_cached_blocks_as_they_were(vocabulary, prepare):
    long = "one two three four five six seven eight nine ten"
    texts = [json.dumps([long, long]), json.dumps([long, "one"])]
    with running(SimulatedRunner(vocabulary, texts), vocabulary) as engine:
        first, second = (run(engine, job(vocabulary, constraint=prepare(UNIQUE)))[0] for _ in range(2))
        assert first.end.repairs > 0
        assert second.tokens == first.tokens
        # A later turn that quotes the text which was taken back finds it in the cache, unharmed.
        [quoted] = run(engine, job(vocabulary, max_tokens=len(first.tokens) + 20))
    assert quoted.text == texts[0]


@pytest.mark.parametrize(("pattern", "kept"), [("(Old|New|New York);", b"New"), ("(Old|New) *;", b"")])
def test_whitespace_is_a_way_on_only_where_it_leads_to_another_choice(prepare, vocabulary, pattern, kept):
    guide = Guide(prepare(Regex(pattern)))
    assert all(map(guide.advance, vocabulary.encode("New;")))
    guide.apply_fault(Fault("not", "", "").at(0, excluded=(b"New;",)))
    assert guide.retreat(0)
    assert guide.text == kept


def test_a_stream_holds_what_a_repair_could_turn_into_a_stop_string(vocabulary):
    buffer = ReplyBuffer(TokenText(), 0, 9)
    for data in (b"one", b";", b"two"):
        buffer.append(Token(0), data)
    stops = StopStrings(job(vocabulary, stop=(";;",)), buffer)
    assert [stops.hold(length) for length in (4, 7)] == [3, 7]


def test_a_rollback_forgets_all_that_was_noted_beyond_it():
    buffer = ReplyBuffer(TokenText(), 0, 9)
    for data in (b"one", b";", b"two"):
        buffer.append(Token(0), data)
        buffer.note(data, len(buffer.text))
        buffer.note(len(buffer.text), len(buffer.text))
    buffer.rollback(2)
    assert (buffer.text, buffer.notes(bytes), buffer.notes(int)) == (b"one;", [b"one", b";"], [3, 4])
