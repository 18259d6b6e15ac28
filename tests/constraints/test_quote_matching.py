"""A quote is never part of a number or another number, a typed one is found as printed, and masks agree."""

import json
import math
import random
import tracemalloc
from datetime import time
from decimal import Decimal

import pytest

from socore._constraints.analysis.schema.lowering import lower
from socore._constraints.decoding.quotes import masks, values
from socore._constraints.decoding.quotes.claims import Claim, place
from socore._constraints.decoding.quotes.masks import AnySpan, Listed
from socore._constraints.decoding.quotes.matching import is_ambiguous, loss_at, match, may_match, value_at
from socore._constraints.decoding.quotes.source import Passage, Source
from socore._values import Conventions
from tests.values.test_reading import printed


def expecting(**keywords):
    return lower({"type": "string"} | keywords, lambda _: (), close_objects=True).expectation


TEXT, NUMBER = expecting(), expecting(type="number")
DATE, TIME, MOMENT = (expecting(format=name) for name in ("date", "time", "date-time"))
DECIMAL = expecting(pattern=r"^-?\d+(\.\d+)?$")


def source_of(text, locale=None):
    return Source(
        [Passage(0, "first"), Passage(1, text)], Conventions.of_locale(locale) if locale else Conventions()
    )


def found(value, text, expectation=TEXT):
    source = source_of(text)
    return [source[span] for span in match(value, source, expectation)]


def listed(text, expectation):
    mask = Listed(b"", 0, source_of(text), expectation)
    return {json.loads(value.rstrip(b",}] \t\r\n")) for value in mask.values}


@pytest.mark.parametrize(
    ("value", "text"),
    [
        *[
            ("3.5 mm", "a 35 mm lens"),
            ("35 mm", "a 3.5 mm jack"),
            ("$1.50", "150 units"),
            ("C++", "in C only"),
        ],
        *[
            ("C", "in C++ or C#"),
            ("45", "45,50 €"),
            ("5 mg", "Give 2.5 mg"),
            ("3.2%", "by \u22123.2% in May"),
        ],
        *[("-3.2%", "by 3.2%"), ("15%", "15 days"), ("0.15", "15%"), ("€5", "for $5"), ("30", "at 7:30")],
        *[
            ("1,250.50", "Result: (1,250.50)"),
            ("240.00", "240.00-"),
            ("$2.5", "$2.5 million"),
            ("A-", "A+"),
            ("(1.50)", "is 1.50"),
        ],
        *[
            ("five", "twenty-five"),
            ("944,60", "1 944,60"),
            ("-5", "10-5"),
            ("1.2", "v 1.2.3"),
            ("102", "10²"),
        ],
        *[
            ("1012", "10-12"),
            ("<5", ">5"),
            ("12", "on 12/03/2024"),
            ("1.250 mg", "1,250 mg"),
            (".5 mg", "5 mg"),
        ],
    ],
)
def test_a_quote_is_not_part_of_a_number_and_lacks_no_sign(value, text):
    assert found(value, text) == []


@pytest.mark.parametrize(
    ("value", "text", "quote"),
    [
        ("-3.2%", "moved \u22123.2% in May", "\u22123.2%"),
        ("-3.2%", "moved -3.2 % in May", "-3.2 %"),
        (
            "AB-1234",
            "番号\uff21\uff22\uff0d\uff11\uff12\uff13\uff14です",
            "\uff21\uff22\uff0d\uff11\uff12\uff13\uff14",
        ),
        ("חיפה", "גר בחיפה היום", "חיפה"),
        ("القاهرة", "يعمل بالقاهرة", "القاهرة"),
        ("international office", "the inter-\nnational oﬃce", "inter-\nnational oﬃce"),
        ('"Blue"', "the \u201cBlue\u201d book", "\u201cBlue\u201d"),
        ("Acme Corp", "Acme™ Corp", "Acme™ Corp"),
        ("c++", "in C++, mostly", "C++"),
        (
            "Unit A-16, Road 39, 47400 Klang",
            "Unit A--16, Road 39,47400 Klang",
            "Unit A--16, Road 39,47400 Klang",
        ),
        ("1250 mg", "take 1,250 mg", "1,250 mg"),
        ("GB29NWBK60161331926819", "to GB29 NWBK 6016 1331 9268 19.", "GB29 NWBK 6016 1331 9268 19"),
        ("24-07-2017", "on 24/07/2017 12:44", "24/07/2017"),
        ("2017", "on 24/07/2017", "2017"),
        ("27.1", "Total RM27.10", "RM27.10"),
        ("$8.20", "Total 8.20", "8.20"),
        ("5", "for five people", "five"),
        ("4.50", "pens,3,4.50", "4.50"),
        ("100.00", "PENS 2 100.00 200.00", "100.00"),
        ("$5.00", "the fee ($5.00) is due", "$5.00"),
    ],
)
def test_a_harmless_difference_is_overlooked(value, text, quote):
    assert found(value, text) == [quote]


@pytest.mark.parametrize(
    ("number", "text", "quotes"),
    [
        ("1944.6", "£1,944.60 or 1.944,60 € or 1'944.60", ["1,944.60", "1.944,60", "1'944.60"]),
        ("-1250.5", "Result: (1,250.50)", ["(1,250.50)"]),
        ("1250.5", "Result: (1,250.50)", []),
        ("2500000", "raised $2.5 million", ["2.5 million"]),
        ("12000", "1万2000円", ["1万2000"]),
        ("21", "Twenty-one of \u0662\u0661", ["Twenty-one", "\u0662\u0661"]),
        ("45", "45,50 €", []),
        ("-5", "气温为-5度", ["-5"]),
        ("5", "气温为-5度", []),
        ("12", "12 March 1984", []),
        ("1984", "12 March 1984", ["1984"]),
    ],
)
def test_a_number_is_found_by_its_value(number, text, quotes):
    assert found(Decimal(number), text, NUMBER) == quotes


def test_a_value_is_found_wherever_it_lies_in_a_long_source():
    for offset in range(990, 1030):
        source = source_of("." * offset + " 7:30 or 30, 2.5 million or twenty-one " + "." * 2000)
        assert [span.start - offset for span in match(Decimal(30), source, NUMBER)] == [15]
        assert all(len(match(Decimal(each), source, NUMBER)) == 1 for each in (2_500_000, 21))
        assert not match("5 million", source, TEXT)


@pytest.mark.parametrize(
    ("expectation", "written", "text", "quote", "value", "loss"),
    [
        (DATE, "2023-12-25", "Date: 25 December 2023", "25 December 2023", "2023-12-25", None),
        (DATE, "Dec 25, 2023", "Date: 25/12/2023 12:44", "25/12/2023", "2023-12-25", None),
        (DATE, "2023-12-25", "at 2023-12-25T10:00:00Z", "2023-12-25", "2023-12-25", None),
        (DATE, "2023-12-25", "Date: 25-Dec-23", "25-Dec-23", "2023-12-25", "2023"),
        (TIME, "15:00:00-05:00", "5 March 2024, 3 PM EST", "3 PM EST", "15:00:00-05:00", None),
        (MOMENT, "2024-03-05T20:00:00Z", "3/5/2024 3 PM EST", "3/5/2024 3 PM EST",
         "2024-03-05T15:00:00-05:00", None),
        (MOMENT, "2024-03-05T15:00:00Z", "5 March 2024 15:00", "5 March 2024 15:00",
         "2024-03-05T15:00:00Z", "UTC"),
        (DECIMAL, "1204.9", "Pay $1,204.90 now", "1,204.90", "1204.90", None),
        (DECIMAL, "1.400", "1.400 € und 2,50 €", "1.400", "1400", None),
        (DECIMAL, "01234", "Code 01234", "01234", "01234", None),
    ],
)  # fmt: skip
def test_a_typed_quote_is_found_as_printed(expectation, written, text, quote, value, loss):
    source = source_of(text)
    assert all(may_match(written[:length], source, expectation) for length in range(len(written) + 1))
    [span] = match(written, source, expectation)
    assert (source[span], value_at(span, written, source, expectation)) == (quote, value)
    said = loss_at(span, written, source, expectation)
    assert loss in said if loss else said is None
    assert value in listed(text, expectation)


@pytest.mark.parametrize("locale", ["en_US", "en_IN", "de_DE", "fr_FR", "es_ES", "ru_RU", "ja_JP", "ar_EG"])
def test_a_printed_value_is_found_in_a_source_that_has_not_been_read(locale):
    rng = random.Random(locale)
    for value, text in (each for _ in range(10) for each in printed(rng, locale)):
        source = source_of(f"Entry: {text}; checked", locale)
        assert [source[span] in text for span in source.places_of(value)] == [True], text


def test_only_the_same_moment_is_found_and_only_where_the_schema_wants_one():
    assert not found("2024-03-05T15:00:00Z", "5 March 2024, 3 PM EST", MOMENT)
    assert not found("2023-12-25", "25 December 2023", expecting(maxLength=30))
    assert not may_match("December 25", source_of("25/12/2023"), TEXT)


@pytest.mark.parametrize(
    ("value", "text", "locale", "ambiguous"),
    [
        ("2024-03-04", "03/04/2024", None, [True]),
        ("2024-03-04", "03/04/2024 to 03/18/2024", None, [False]),
        ("2024-03-04", "03/04/2024", "en-US", [False]),
        ("2024-03-04", "03/04/2024", "en-GB", []),
        ("1400", "1.400 €", None, [True]),
        ("50", "50¢", None, [True]),
        ("15", "15%", None, [False]),
    ],
)
def test_conventions_settle_a_spelling_with_two_readings(value, text, locale, ambiguous):
    source = source_of(text, locale)
    spans = match(value, source, DATE if "-" in value else DECIMAL)
    assert [is_ambiguous(span, source) for span in spans] == ambiguous


def test_the_masks_keep_to_the_same_boundaries():
    text = "Give 2.5 mg, -3 or 7:30"
    assert listed(text, NUMBER) == {2.5, -3}
    assert listed(text, expecting(pattern=r"^[-\d.:]+$")) >= {"2.5", "-3", "7:30"}
    assert all(found(value, text) for value in listed(text, expecting(maxLength=9)))
    mask = AnySpan(b"", 0, source_of(text))
    assert (b'"', True) in mask.ways(b'"2.5')
    assert (b'"', True) not in mask.ways(b'"2')
    assert not any(way.startswith((b'"5', b'"3')) for way, _ in mask.ways(b""))


def test_a_bracket_that_is_not_closed_takes_no_digit_away():
    numbers = {found.readings[0].value for found in source_of("GARDENIA SDN BHD (139386 X)").values}
    assert numbers == {139386}


def test_a_long_source_is_indexed_in_a_few_bytes_for_each_character():
    text = "Nothing of note is in this line. " * 9000 + "Zoë"
    tracemalloc.start()
    try:
        source = source_of(text)
        assert [source[span] for span in source.near("zoe")] == ["Zoë"]
        assert tracemalloc.get_traced_memory()[1] < 12 * len(text)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("value", "quote"), [(Decimal("27.1"), "27.10"), (Decimal(0), "0.00"), (time(19, 5), "7:05 pm")]
)
def test_a_block_is_not_read_for_digits_of_other_numbers(monkeypatch, value, quote):
    source, read = source_of("12 7.10 or 3271 or 2715. " * 400 + f"Pay {quote}"), []
    monkeypatch.setattr(
        values.Values, "_read", lambda *args, own=values.Values._read: read.append(0) or own(*args)
    )
    assert [source[span] for span in source.places_of(value)] == [quote]
    assert len(read) <= 2  # of 10 blocks, whose margins overlap


def test_passing_over_blocks_loses_no_zero_and_no_time():
    rng, seen = random.Random(0), set()
    numbers = ["0", "00", "000", "5", "05", "7", "12", "19", "30", "2020-01-02", "20200102T0705", "zero"]
    marks = [
        ":",
        ":",
        ".",
        ",",
        " ",
        " pm",
        " a.m.",
        "h",
        " h ",
        " Uhr",
        "時",
        "分",
        " 午後",
        "%",
        "-",
        "e",
        "",
    ]
    for _ in range(3000):
        text = "".join(rng.choice(numbers) + rng.choice(marks) for _ in range(rng.randint(1, 3)))
        for start, end, readings in source_of(text).values:
            for value in (each.value for each in readings if isinstance(each.value, time) or not each.value):
                assert (start, end) in source_of(text).places_of(value), text
                seen.add(value)
    assert {0, time(0), time(12), time(7, 5), time(19, 30)} <= seen


def test_a_required_quote_is_found_at_the_end_of_a_long_source(monkeypatch):
    iban = "GB29 NWBK 6016 1331 9268 19"
    text = "Nothing of note is in this line. " * 7000 + f"Pay {iban} by 25 December 2023"
    pattern = expecting(pattern="^GB[0-9]{2}( [A-Z0-9]{4}){4} [0-9]{2}$")
    assert listed(text, DATE) == {"2023-12-25"}
    assert listed(text, pattern) == {iban}
    monkeypatch.setattr(masks, "_MAX_SPANS_TESTED", 1000)
    assert "1,000 spans" in Listed(b"", 0, source_of(text), pattern).bound


@pytest.mark.parametrize("strength", [-1.0, math.inf])
@pytest.mark.parametrize(
    ("text", "paths", "shared"),
    [
        ("Ship to and bill to Oslo", ["ship_to", "bill_to"], 0),
        ("ship to: Oslo, bill to: Oslo", ["ship_to", "bill_to"], 0),
        ("Ship to: Oslo\nBill to: same", ["shipTo", "billTo"], 0),
        ("Billing and shipping address: Oslo", ["shipping/city", "billing/city"], 0),
        ("She was born and died in Oslo", ["born_in", "died_in"], 0),
        ("Ship to Oslo and bill later", ["ship_to", "bill_to"], 1),
        ("Add this artist to my Oslo playlist", ["artist", "playlist"], 1),
    ],
)
def test_two_fields_keep_the_same_words_if_the_source_names_both(text, paths, shared, strength):
    source = source_of(text)
    claims = [Claim(path.split("/"), "Oslo", match("Oslo", source, TEXT), strength) for path in paths]
    assert sum(each.shared for each in place(claims, source)) == shared
