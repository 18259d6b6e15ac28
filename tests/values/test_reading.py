"""Reading one value, finding values in text, and writing them as JSON."""

import random
from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest
from babel import dates, numbers

from socore._values import Conventions, find, forms, means_nothing, read

LOCALES = (
    "en_US en_GB en_IN de_DE de_CH fr_FR es_ES it_IT pt_BR nl_NL sv_SE pl_PL ru_RU tr_TR ja_JP zh_CN ko_KR"
)
LOCALES += " hi_IN ar_EG he_IL id_ID"

READINGS = {
    "1,944.60": "1944.60", "1.944,60 €": "1944.60", "CHF 1'944.60": "1944.60", "1 944,60": "1944.60",
    "12,34,567": "1234567", "1.400 €": "1400 1.400", "1,944": "1944 1.944", "0.125": "0.125", ".5": "0.5",
    "RM27.10": "27.10", "Rs. 500": "500", "5,- €": "5", "12 dollars": "12", "500円": "500", "5EUR": "5",
    "\u22123.2": "-3.2", "240.00-": "-240.00", "240.00 CR": "-240.00", "(1,250.50)": "-1250.50", "+5": "5",
    "($5.00)": "-5.00", "$(5.00)": "-5.00", "-$5": "-5", "$-5": "-5", "(500)": "-500", "RM -0.02": "-0.02",
    "50¢": "0.50 50", "15%": "15 0.15", "$2.5 million": "2500000", "3 Mio.": "3000000", "4k": "4000",
    "3 Mio. €": "3000000", "$5m": "5000000", "₹2 lakh": "200000", "1.5万": "15000", "1万2000円": "12000",
    "1億2000万": "120000000", "2.5 billion": "2500000000", "2,5 billion": "2500000000 2500000000000",
    "Twenty-one": "21", "two thousand three hundred and five": "2305", "minus five": "-5",
    "a hundred thousand": "100000", "\uff11\uff12": "12", "\u0663\u066b\u0665": "3.5",
    "2e3": "2000", "1.500E-3": "0.001500",
    "1" * 40: "1" * 40, f"{'1' * 30} million": "1" * 30 + "000000", "20250718": "20250718 2025-07-18",
    "03/04/2024": "2024-04-03 2024-03-04", "03/18/2024": "2024-03-18", "2024/3/4": "2024-03-04",
    "25 December 2023": "2023-12-25", "Dec. 25th, 2023": "2023-12-25", "25-DEC-23": "2023-12-25",
    "Monday, 03/04/2024": "2024-03-04", "1er février 2024": "2024-02-01", "2024年3月4日": "2024-03-04",
    "2024-03-05 3:00 PM EST": "2024-03-05T15:00:00-05:00", "20250718T14:00:00": "2025-07-18T14:00:00",
    "20250718T140000Z": "2025-07-18T14:00:00Z", "3 pm on March 5, 2024": "2024-03-05T15:00:00",
    "Tue, 05 Mar 2024 15:00:00 -0500": "2024-03-05T15:00:00-05:00", "12 a.m.": "00:00:00",
    "2024-07-05 09:00 ET": "2024-07-05T09:00:00-04:00", "10:00 UTC+2": "10:00:00+02:00", "14h30": "14:30:00",
    "2024-03-05T09:00-11:00": "2024-03-05T09:00:00-11:00", "午後3時30分": "15:30:00",
}  # fmt: skip
NO_VALUE = [
    *("March 12-14, 2024", "12-14 March 2024", "14:00-16:30", "09:00-11:00", "12 March 2024 09:00-11:00"),
    *("2025-03-24/2025-03-30", "10-12", "March 12", "March 2024", "31 February 2024", "Friday, 4 March 2024"),
    *("N/A", "", "about 5", "5 mm", "5m", "5 mi", "12B", "1.2.3", "1,2,3", "1½", "1/2", "25:00", "3 PM XYZ"),
    *("--5", "PHP-7", "NaN", "half a million", "one hundred and two hundred", "2千5百万", "(5"),
]


def spelled(readings):
    return " ".join(next(forms(reading)).json.strip('"') for reading in readings)


@pytest.mark.parametrize(("text", "expected"), [*READINGS.items(), *((text, "") for text in NO_VALUE)])
def test_every_reading_is_given_likeliest_first(text, expected):
    assert spelled(read(text)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("At 7:30 we expect 30 people.", {"7:30": "07:30:00", "30": "30"}),
        ("Give 2.5 mg on March 12, or 12 March 2024", {"2.5": "2.5", "12 March 2024": "2024-03-12"}),
        ("今天气温为-5度", {"-5": "-5"}),
        ("AB-1234, 10-12, 5%-7%", {"1234": "1234", "10": "10", "12": "12", "5": "5 0.05", "7": "7 0.07"}),
        ("Result (2023): (1,250.50)", {"2023": "2023", "(1,250.50)": "-1250.50"}),
        ("the fee ($5.00) is due", {"($5.00)": "5.00 -5.00"}),
        ("raised $2.5 million, paid RM27.10.", {"2.5 million": "2500000", "27.10": "27.10"}),
        ("a,1.5,2.5,3", {"1.5": "1.5", "2.5": "2.5", "3": "3"}),
        ("2025-03-24/2025-03-30", {"2025-03-24": "2025-03-24", "2025-03-30": "2025-03-30"}),
        ("5€-10€", {"5": "5", "10": "10"}),
        ("on 5 March, 1:100", {"1": "1", "100": "100"}),
        ("14:00-16:30", {"14:00": "14:00:00", "16:30": "16:30:00"}),
        ("someone's twenty-first, v1.2.3", {}),
    ],
)
def test_the_maximal_values_of_a_text_are_found(text, expected):
    assert {text[start:end]: spelled(readings) for start, end, readings in find(text)} == expected


def test_what_is_supplied_or_dropped_is_said():
    assert "2023" in read("25 Dec 23")[0].guess
    assert "CST" in read("3 PM CST")[0].guess
    assert read("3 PM EST")[0].guess is None
    assert [form.json for form in forms(*read("$1,204.90"))] == ["1204.90", "1204.9", '"1204.90"', '"1204.9"']
    losses = dict(forms(*read("5 March 2024, 3 pm")))
    assert losses['"2024-03-05T15:00:00"'] is None
    assert "UTC" in losses['"2024-03-05T15:00:00Z"']
    assert "time of day" in losses['"2024-03-05"']
    assert "midnight" in dict(forms(*read("2024-03-05")))['"2024-03-05T00:00:00Z"']
    assert all(form.loss for text in ("25 Dec 23", "3 pm ET") for form in forms(*read(text)))


def test_conventions_come_from_a_locale_or_from_the_text():
    assert Conventions.of_locale("de-DE") == Conventions(",", "DMY", "de")
    assert Conventions.seen_in("due 03/18/2024, 1.944,60 €") == Conventions(",", "MDY")
    assert Conventions.seen_in("03/18/2024 18/03/2024 1,5 2.5") == Conventions()
    assert Conventions.seen_in("2024-03-18, 03/04/2024, 1.400 €, 12.30 Uhr, § 2.1, 1.20.10") == Conventions()
    assert Conventions(".") | Conventions.of_locale("fr") == Conventions(".", "DMY", "fr")
    assert spelled(read("1.5", Conventions.of_locale("de"))) == "1.5"
    for tag in ("", "xx-YY", "german!"):
        with pytest.raises(ValueError, match="not a known locale"):
            Conventions.of_locale(tag)


def test_the_ways_to_say_nothing():
    assert all(map(means_nothing, ["", " N/A ", "None", "not specified.", "-", "TBD", "k. A.", "不明"]))
    assert not any(map(means_nothing, ["0", "no", "not paid", "Nancy", "unknown artist"]))


def printed(rng, locale):
    """Yield values, each with a spelling of it."""
    value = Decimal(rng.randrange(-(10 ** rng.randrange(1, 11)), 10 ** rng.randrange(1, 11))).scaleb(-2)
    style = {"locale": locale, "numbering_system": rng.choice(["latn", "default"])}
    yield value / 10, numbers.format_decimal(value / 10, **style)
    currency, kind = rng.choice(["USD", "EUR", "CHF", "INR"]), rng.choice(["standard", "accounting"])
    yield value, numbers.format_currency(value, currency, format_type=kind, **style)
    large = Decimal(rng.randrange(11, 99)).scaleb(rng.randrange(3, 9))
    yield large, numbers.format_compact_decimal(large, format_type="long", fraction_digits=1, locale=locale)
    day = date(1970, 1, 1) + timedelta(rng.randrange(30_000))
    for width in ("short", "medium", "long", *(["full"] if locale != "he_IL" else [])):
        yield day, dates.format_date(day, width, locale)
    moment = datetime.combine(day, datetime.min.time()) + timedelta(minutes=rng.randrange(1440))
    if locale not in ("ar_EG", "id_ID"):
        yield moment, dates.format_datetime(moment, "medium", locale=locale)


@pytest.mark.parametrize("locale", LOCALES.split())
def test_a_printed_value_is_read_back(locale):
    rng, conventions = random.Random(locale), Conventions.of_locale(locale)
    for value, text in (each for _ in range(25) for each in printed(rng, locale)):
        assert [reading.value for reading in read(text, conventions)] == [value], text
        unaided = [reading.value for reading in read(text)]
        assert value in unaided or (not unaided and " bin" in text), text  # "bin" is a scale only in Turkish
        (found,) = find(f"Entry: {text}; checked", conventions)
        assert [reading.value for reading in found.readings] == [value], text


def test_no_text_raises_and_spans_are_in_order():
    rng = random.Random(0)
    pieces = [
        *"0123456789" * 2,
        *"-+.,:/()$%'T eE万千年月日時\u0130\u017f\ud800",
        "2024",
        "May",
        "pm",
        "UTC",
        "one",
        "k",
    ]
    for _ in range(3000):
        text = "".join(rng.choices(pieces, k=rng.randrange(14)))
        end = 0
        for found in find(text):
            assert end <= found.start < found.end <= len(text), text
            assert all(list(forms(reading)) for reading in (*found.readings, *read(text)))
            end = found.end
