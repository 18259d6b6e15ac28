"""By default no value is one that the model did not mean: it is converted, empty, scored or refused."""

import json
import random
from datetime import date
from decimal import Decimal

import pytest
from babel.dates import format_date
from babel.numbers import format_currency, format_decimal

from socore._constraints.decoding.quotes.source import Passage, Source
from socore._values import Conventions
from socore.backend import Choice, Literal, Regex
from tests.engine.reply.intending import IntendingRunner
from tests.engine.reply.test_overrides import DATE, INTEGER, NUMBER, SMALL, STRING, record
from tests.engine.simulated import SimulatedRunner, job, run, running

pytestmark = pytest.mark.slow

BACKENDS = ["guidance", "xgrammar", "outlines", "lm-format-enforcer"]
STATUS = {"enum": ["paid", "unpaid"]}
CODE = {"type": "string", "pattern": r"^[A-Z]{2}-\d{2}$"}
DECIMAL = {"anyOf": [NUMBER, STRING]}


def nullable(schema):
    return {"anyOf": [schema, {"type": "null"}]}


def prompt(text, locale=None):
    return Source([Passage(0, text)], Conventions.of_locale(locale) if locale else Conventions())


def same_in_a_stream(runner, vocabulary, **fields):
    with running(runner, vocabulary) as engine:
        whole, streamed = run(engine, *(job(vocabulary, stream=stream, **fields) for stream in (False, True)))
    if whole.error:
        assert streamed.error.message == whole.error.message
    else:
        assert (streamed.text, streamed.end.documents) == (whole.text, whole.end.documents)
    return whole


@pytest.fixture
def copy(vocabulary, prepare):
    """The model copies a record from its prompt. Return the reply and its report, or the error."""

    def copy(meant, schema, backend=None, text=None, locale=None, **fields):
        text = json.dumps(meant, ensure_ascii=False) if text is None else text
        fields |= {"constraint": prepare(schema, backend=backend), "prompt_text": prompt(text, locale)}
        written = same_in_a_stream(IntendingRunner(vocabulary, meant), vocabulary, max_tokens=120, **fields)
        return written.error or (json.loads(written.text), written.end.documents[0])

    return copy


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("schema", "wrote", "rule"),
    [
        (SMALL, 250, "maximum: 100"),
        (INTEGER, 0.75, "type: integer"),
        ({"type": "integer", "minimum": 0}, -3, "minimum: 0"),
        ({"type": "integer", "not": {"multipleOf": 3}}, 12, "not"),
        (CODE, "QX-118", "pattern"),
        (DATE, "March 12-14, 2024", "format"),
        (DATE, "N/A", "format"),
    ],
)
def test_a_copied_value_that_cannot_fit_is_null_or_refused(copy, backend, schema, wrote, rule):
    error = copy({"v": wrote, "w": 1}, record(v=schema, w=INTEGER), backend)
    assert (error.status, error.code, error.pointer) == (422, "overridden", "/v")
    assert f"the model wrote {wrote}." in error.message
    assert rule in error.message
    assert copy({"v": wrote, "w": 1}, record(v=nullable(schema), w=INTEGER), backend)[0] == {
        "v": None,
        "w": 1,
    }
    reply, report = copy({"v": wrote, "w": 1}, record(v=schema, w=INTEGER), backend, on_override="report")
    assert (reply["w"], report.overridden, report.overrides["/v"]["model_text"]) == (1, ("/v",), str(wrote))


@pytest.mark.parametrize("nothing", ["", None, "unknown"])
def test_no_value_where_one_is_required_is_refused(copy, nothing):
    assert copy({"v": nothing}, record(v=DATE), text="It has no date.").code == "overridden"


def test_a_value_that_the_model_made_up_is_written_again_and_has_no_confidence(copy):
    reply, report = copy({"v": 250}, record(v=SMALL), text="Think of a number.", confidence=True)
    assert reply["v"] <= 100
    assert report.overrides == {"/v": {"reason": "It does not satisfy `maximum: 100`.", "model_text": "250"}}
    assert report.confidence == {"/v": 0}


def test_text_is_cut_to_its_length_and_reported(copy):
    reply, report = copy({"v": "sycamore"}, record(v=nullable(STRING | {"maxLength": 3})))
    assert (reply, report.overridden) == ({"v": "syc"}, ("/v",))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("schema", [DATE, STATUS, INTEGER, {"type": "boolean"}, record(a=INTEGER)])
@pytest.mark.parametrize("nothing", ["N/A", "not specified", "", None])
def test_no_value_is_null_or_absent_and_no_override(copy, backend, schema, nothing):
    meant = {"v": nothing, "w": 1}
    reply, report = copy(meant, record(v=nullable(schema), w=INTEGER), backend)
    assert (reply, report.overridden) == ({"v": None, "w": 1}, ())
    reply, report = copy(meant, record("v", v=schema, w=INTEGER), backend)
    assert (reply, report.overridden) == ({"w": 1}, ())


def test_words_with_no_reading_are_left_out_with_their_reason(copy):
    reply, report = copy({"v": "next week", "w": 1}, record("v", v=DATE, w=INTEGER))
    assert (reply, report.overridden, report.left_out) == ({"w": 1}, (), ("/v",))
    assert report.overrides["/v"]["model_text"] == "next week"


@pytest.mark.parametrize(
    ("schema", "wrote", "value"),
    [
        (STRING, None, ""),
        ({"type": "array", "items": STRING}, None, []),
        ({"type": "array", "items": STRING}, '["a.py", "b.py"]', ["a.py", "b.py"]),
        ({"enum": ["paid", "unknown"]}, "N/A", "unknown"),
        (STATUS, "Not paid", "unpaid"),
        ({"type": "boolean"}, "yes", True),
        ({"type": "integer", "maximum": 999}, 480.0, 480),
        (INTEGER, "1.400 €", 1400),
        (NUMBER, "(1,250.50)", -1250.5),
        (NUMBER, "240.00-", -240),
        (NUMBER, "$2.5 million", 2500000),
        (DECIMAL, "$1,204.94", 1204.94),
        (DECIMAL, "1204.90", "1204.90"),
        (DECIMAL, "ask us", "ask us"),
        ({"type": "string", "format": "date-time"}, "2024-03-05 3:00 PM EST", "2024-03-05T15:00:00-05:00"),
    ],
)
def test_the_one_reading_that_fits_is_no_override(copy, schema, wrote, value):
    reply, report = copy({"v": wrote}, record(v=schema))
    assert (reply, report.overridden) == ({"v": value}, ())


@pytest.mark.parametrize(
    ("wrote", "is_override"),
    [('{"type": "string"}', False), ('["oak"]', False), ('{"name": "oak"}', True), ('["oak", "ash"]', True)],
)
def test_a_container_around_a_value_is_no_override_if_it_is_seen_to_hold_no_more(
    write, prepare, wrote, is_override
):
    written = write(f'{{"v": {wrote}}}', '{"v": "oak"}', constraint=prepare(record(v=STRING)))
    assert (written.text, written.end.documents[0].overridden) == ('{"v": "oak"}', ("/v",) * is_override)


def test_a_unit_that_is_dropped_is_reported(copy):
    reply, report = copy({"v": "2 weeks"}, record(v=INTEGER))
    assert (reply, report.overrides["/v"]["model_text"]) == ({"v": 2}, "2 weeks")


@pytest.mark.parametrize(
    ("others", "locale", "value"),
    [("", "en-US", "2024-03-04"), ("", "en-GB", "2024-04-03"), ("03/18/2024", None, "2024-03-04")],
)
def test_two_readings_go_by_the_locale_and_then_by_the_prompt(copy, others, locale, value):
    reply, report = copy({"v": "03/04/2024"}, record(v=DATE), text=f"03/04/2024 {others}", locale=locale)
    assert (reply, report.overridden) == ({"v": value}, ())


@pytest.mark.parametrize("likelier", ["2024-03-04", "2024-04-03"])
def test_two_readings_go_at_last_by_the_models_score_and_are_reported(write, prepare, likelier):
    written = write('{"v": "03/04/2024"}', f'{{"v": "{likelier}"}}', constraint=prepare(record(v=DATE)))
    assert (json.loads(written.text), written.end.documents[0].overridden) == ({"v": likelier}, ("/v",))


def test_the_options_are_scored_whole_and_shown_if_the_prompt_lacks_them(vocabulary, prepare):
    options = ["card_arrival", "lost_card", "top_up"]
    hinted = '{"v": "card_stolen", which of "card_arrival", "lost_card", "top_up" is the option "lost_card"'
    runner = SimulatedRunner(vocabulary, ['{"v": "card_stolen"}', hinted])
    written = same_in_a_stream(runner, vocabulary, constraint=prepare(record(v={"enum": options})))
    assert json.loads(written.text) == {"v": "lost_card"}
    assert written.end.documents[0].overrides["/v"]["model_text"] == "card_stolen"


def test_an_option_that_the_model_denies_is_no_candidate(write, prepare):
    schema = record(v={"enum": ["paid", "open"]})
    written = write('{"v": "not paid"}', '{"v": "paid"}', prompt="paid, open", constraint=prepare(schema))
    assert json.loads(written.text) == {"v": "open"}


@pytest.mark.parametrize(
    ("wrote", "text", "is_override"),
    [("neutral", "positive", True), ("**Negative**", "negative", False), ("not negative", "positive", True)],
)
def test_a_choice_is_never_the_models_beginning_with_the_masks_ending(
    vocabulary, prepare, wrote, text, is_override
):
    runner = SimulatedRunner(vocabulary, [wrote, "positive"])
    choice = prepare(Choice((Literal("positive"), Literal("negative"))))
    written = same_in_a_stream(runner, vocabulary, constraint=choice)
    assert (written.text, written.end.documents[0].overridden if is_override else ("",)) == (text, ("",))
    assert bool(written.end.documents) == is_override


def test_a_copied_answer_that_a_regex_would_cut_is_refused(write, prepare):
    error = write("250", constraint=prepare(Regex(r"\d\d")), prompt_text=prompt("We have 250 chairs.")).error
    assert (error.code, "the model wrote 250." in error.message) == ("overridden", True)


@pytest.mark.parametrize(
    ("wrote", "text", "value"),
    [
        (r'"C:\temp\new\Work.txt"', r"It is in C:\temp\new\Work.txt now.", r"C:\temp\new\Work.txt"),
        (r'"C:\temp\new"', r'{"v": "C:\temp\new"}', r"C:\temp\new"),
        (r'"x \times \beta"', r"Solve x \times \beta", r"x \times \beta"),
        (r'"one\ntwo"', r'Copy {"v": "one\ntwo"}', "one\ntwo"),
        ('"The "Blue" Notebook"', "", 'The "Blue" Notebook'),
        ('"a 12" nail"', "", 'a 12" nail'),
        ('"He said "no", then left"', "", 'He said "no", then left'),
    ],
)
def test_bare_backslashes_and_inner_quotation_marks_are_kept(vocabulary, prepare, wrote, text, value):
    escaped = json.dumps(value)[1:-1].split("\\\\")
    # Once the server has doubled a backslash, the model goes on as it began.
    texts = [
        '{"v": "' + "\\\\".join(escaped[:n]) + "".join("\\" + one for one in escaped[n:]) for n in range(1, 5)
    ]
    runner = SimulatedRunner(vocabulary, ['{"v": ' + wrote + "}", *(each + '"}' for each in texts)])
    written = same_in_a_stream(
        runner, vocabulary, constraint=prepare(record(v=STRING)), prompt_text=prompt(text)
    )
    assert (json.loads(written.text), written.end.documents[0].overridden) == ({"v": value}, ())


def test_a_repeated_item_that_was_copied_is_dropped_and_not_bent(write, prepare):
    unique = prepare({"type": "array", "items": STRING, "uniqueItems": True})
    written = write('["oak", "oak"]', '["oak", "oaks"]', constraint=unique, prompt_text=prompt("oak, oak"))
    assert written.text == '["oak"]'


def test_usage_counts_only_the_tokens_of_the_reply(write, prepare):
    written = write(
        '{"v": null, "w": 1}', '{"v": "", "w": 1}', constraint=prepare(record("v", v=STRING, w=INTEGER))
    )
    assert (written.text, written.end.completion_tokens) == ('{"w": 1}', len(written.tokens) + 1)


def test_a_stop_string_does_not_cut_the_option_that_was_decided_on(write, prepare):
    choice = prepare(Choice(tuple(map(Literal, ["a", "ab", "abc"]))))
    assert write("ab", constraint=choice, decide=True, stop=("b",)).text == "ab"


LOCALES = "en_US en_GB en_IN de_DE de_CH fr_FR es_ES it_IT pt_BR nl_NL pl_PL sv_SE ru_RU ja_JP zh_CN".split()  # noqa: SIM905


@pytest.mark.parametrize("locale", LOCALES)
def test_a_value_in_any_spelling_is_never_different_in_silence(vocabulary, prepare, locale):
    rng, kept = random.Random(locale), 0
    for index in range(8):
        number = Decimal(rng.randrange(-(10 ** rng.randint(2, 8)), 10**7)).scaleb(-rng.choice([0, 2, 3]))
        day = date(rng.randint(1990, 2040), rng.randint(1, 12), rng.randint(1, 28))
        schema, printed, value = [
            (NUMBER, format_decimal(number, locale=locale), float(number)),
            (NUMBER, format_currency(round(number, 2), "EUR", locale=locale), float(round(number, 2))),
            (DATE, format_date(day, "short", locale), str(day)),
            (DATE, format_date(day, rng.choice(["medium", "long"]), locale), str(day)),
        ][index % 4]
        fields = {"constraint": prepare(record(v=rng.choice([schema, nullable(schema)])))}
        fields["prompt_text"] = prompt(printed, locale if index < 4 else None)
        with running(IntendingRunner(vocabulary, {"v": printed}), vocabulary) as engine:
            [written] = run(engine, job(vocabulary, **fields))
        if written.error:
            assert written.error.code == "overridden"
            continue
        kept += (given := json.loads(written.text)["v"]) == value
        assert given in (value, None) or written.end.documents[0].overridden, printed
    assert kept >= 5
