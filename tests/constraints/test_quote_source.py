"""Finding a value in the source: word boundaries, case, whitespace and offsets."""

import random

import pytest

from socore._constraints.decoding.quotes.characters import BLOCK
from socore._constraints.decoding.quotes.source import Passage, Source

FAMILY = "👨\u200d👩\u200d👧"


def source_of(*texts):
    return Source([Passage(index, text) for index, text in enumerate(texts)])


@pytest.mark.parametrize(
    ("text", "value", "found"),
    [
        ("Play ABBA, then abba.", "Abba", ["ABBA", "abba"]),
        ("12 High St\r\n\tLeeds", " high st leeds ", ["High St\r\n\tLeeds"]),
        ("a b", "a\n\nb", ["a b"]),
        ("restart the art class", "art", ["art"]),
        ("Total RM27.10", "RM2", []),
        ("snake_case", "case", []),
        ("Die Straße", "STRASSE", ["Straße"]),
        ("ß ß", "s", []),
        ("ﬁne İzmir", "fine İZMIR", ["ﬁne İzmir"]),
        ("cafe\u0301 noir", "café", ["cafe\u0301"]),
        ("cafe\u0301 noir", "cafe", []),
        ("cafe\u0301s", "s", []),
        ("東京都に行くiPhone", "京都", ["京都"]),
        ("東京都に行くiPhone", "iphone", ["iPhone"]),
        ("서울에서", "서울", ["서울"]),
        ("서울에서", "서우", []),
        ("ไปกรุงเทพวันนี้", "กรุงเทพ", ["กรุงเทพ"]),
        (f"we{FAMILY}are", FAMILY, [FAMILY]),
        (FAMILY, "👩", []),
        ("👍🏽", "👍", []),
        ("🇩🇪🇫🇷", "🇫🇷", ["🇫🇷"]),
        ("🇩🇪🇫🇷", "🇪🇫", []),
        ("a b", " ", []),
        ("", "a", []),
    ],
)
def test_a_value_is_found_between_word_boundaries(text, value, found):
    source = source_of(text)
    assert [source[span] for span in source.words.find(value)] == found


@pytest.mark.parametrize(
    ("text", "value", "found"),
    [
        ("LOT 3\n40300 SHAH ALAM.", "Lot 3, 40300 Shah Alam", ["LOT 3\n40300 SHAH ALAM"]),
        ("BAKERIES (KL) SDN", "Bakeries, (KL)", ["BAKERIES (KL)"]),
        ("Nação Reggae", "Nacao Reggae!", ["Nação Reggae"]),
        ("beryl\u2019s party", "beryl's", ["beryl\u2019s"]),
        ("restart", "art.", []),
        ("a - b", "-", []),
    ],
)
def test_a_near_match_has_the_same_letters_and_digits(text, value, found):
    source = source_of(text)
    assert [source[span] for span in source.near(value)] == found


def test_whitespace_and_folded_characters_keep_their_offsets_across_blocks():
    for lead in range(BLOCK - 12, BLOCK + 2):
        text = "." * lead + "Straße \t\n ﬁve" + " " * 2 * BLOCK + "ﬁve"
        assert list(Source([Passage(0, text)]).exact("strasse five five")) == [(lead, len(text))]


def test_no_quote_runs_from_one_message_into_the_next():
    source = source_of("one two ", "", "three")
    assert not any(source.words.find("two three"))
    assert not any(source.near("two three"))
    assert [source.locate(span) for span in source.words.find("three")] == [
        {"message": 2, "start": 0, "end": 5}
    ]


def test_every_run_of_words_is_found_at_its_own_offsets():
    rng = random.Random(0)
    words = ["Straße", "İz", "ﬁn", FAMILY, "🇩🇪", "東京", 'a"b', "c\\d", "e\u0301", "same", "same", "𝒳1"]  # noqa: RUF001
    for _ in range(200):
        messages = [
            [part for word in rng.choices(words, k=6) for part in (word, rng.choice([" ", "\r\n", "\xa0\t"]))]
            for _ in range(3)
        ]
        source = source_of(*map("".join, messages))
        index, first = rng.randrange(3), rng.randrange(0, 12, 2)
        chosen = messages[index][first : rng.randrange(first, 12, 2) + 1]
        start = len("".join(messages[index][:first]))
        place = {"message": index, "start": start, "end": start + len("".join(chosen))}
        assert place in map(source.locate, source.words.find(" ".join(chosen[::2]).upper()))
