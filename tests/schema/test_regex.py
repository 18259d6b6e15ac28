"""ECMA patterns keep their meaning in the portable dialect."""

import itertools
import random
import re

import pytest

from socore._constraints.analysis import regex
from socore._errors import ConstraintError
from socore._regex.printer import to_pattern
from socore._regex.tree import NOTHING

PORTABLE = re.compile(
    r"""(?x)( \\[nrt] | \\x[0-9a-f]{2} | \\[^\w<>] | [^\\.^$\[\](){}|*+?\x00-\x1f] | [(|](?![?*+{]) | \)
    | \[\^? (\\[nrt] | \\x[0-9a-f]{2} | \\[^\w<>] | [^\\\[\]^&~\x00-\x1f])+ \]
    | ([*+?] | \{\d+(,\d*)?\})(?![*+?{]) )*"""
)
TEXTS = ["".join(letters) for length in range(5) for letters in itertools.product("ab-", repeat=length)]

CASES = {
    r"\d\w": (["1_"], ["٣a", "1é"]),
    r"\s": ([" ", "\ufeff", "\u2003"], ["\x85", "\x1c"]),
    ".": (["a", "🦊"], ["\n", "\r", "\u2028"]),
    "a$": (["a"], ["a\n"]),
    "[^]": (["\n"], [""]),
    r"[\w-.][a-][\b]": (["--\b", ".a\b"], [",a\b"]),
    "[a&&b~~[]": (["&", "~", "["], ["c"]),
    r"a{b}{,2}": (["a{b", "a{b}}"], ["ab"]),
    r"\x41\u0042\u{43}\cJ\0\ud83e\udd8a": (["ABC\n\0🦊"], ["ABC"]),
    r"\p{Lu}\P{L}\p{Script=Greek}": (["É1λ"], ["e1λ", "É1a"]),
    r"(?:a|ab)+?c": (["abac"], ["c"]),
    r"\A(?P<n>a)(?#note)\!\<\/\Z": (["a!</"], ["a"]),
    "(?i)[a-c]é[^x]": (["BÉy"], ["BÉX"]),
    "(?i)[^\u03c3]k": (["aK"], ["ςk", "Σk", "a\u212a"]),
    "(?i:a)b(?s:.)": (["Ab\n"], ["AB\n"]),
    "(^a|b)c$|^$": (["ac", "bc", ""], ["a"]),
    r"(?![.]*$)\d{0,2}[.]?\d?": (["1.", ".5"], ["", "."]),
}


@pytest.mark.parametrize("pattern", CASES)
def test_a_pattern_has_its_ecma_meaning(pattern):
    matching, other = CASES[pattern]
    portable, exact = regex.portable(pattern)
    assert exact
    assert PORTABLE.fullmatch(portable)
    assert [text for text in matching + other if re.fullmatch(portable, text)] == matching
    assert [text for text in matching + other if regex.matches(pattern, text)] == matching


@pytest.mark.parametrize(
    ("pattern", "matching", "other"),
    [
        (r"(?<q>[ab])-\k<q>", "a-a", "a-b"),
        (r"(?!.*(.)\1)[ab]+", "aba", "abb"),
        (r"(?i)(a)\1", "aA", "a"),
        (r"[ab](?<!a)c", "bc", "ac"),
        (r".\b.", "a-", "ab"),
        ("(?m)a\n?^b", "a\nb", "ab"),
    ],
)
def test_what_has_no_grammar_is_loosened_and_left_to_the_check(pattern, matching, other):
    portable, exact = regex.portable(pattern)
    assert not exact
    assert re.fullmatch(portable, matching)
    assert regex.matches(pattern, matching)
    assert not regex.matches(pattern, other)


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ("ab(c", "unclosed '(' at position 2"),
        ("a)", "unmatched ')'"),
        ("[a", "unclosed '['"),
        ("[a-\\", "unknown escape"),
        ("*a", "nothing to repeat"),
        ("a++", "nothing to repeat"),
        ("a{3,2}", "out of order"),
        ("[z-a]", "out of order"),
        ("a\\", "unknown escape"),
        (r"\q", "unknown escape"),
        (r"(a)\2", "no group 2"),
        (r"\p{Nope}", "unknown Unicode property"),
        (r"\p{L=}", "unknown escape"),
        (r"(a)\k<" + "1" * 5000 + ">", "unknown escape"),
        (r"(?=(a+?))\1b", "from outside its look-around"),
        (r"(?=(?=(ab|a))\1)abc", "from outside its look-around"),
        ("(?>a)", "not supported"),
        ("(" * 50_000, "nested more than"),
        ("a^b", "No text can match"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_pattern_is_refused_with_the_cause(pattern, words):
    with pytest.raises(ConstraintError, match=re.escape(words)):
        regex.portable(pattern)


def test_matching_gives_up_on_endless_backtracking():
    assert not regex.matches(r"(?=(a+)+\1b)a*", "a" * 60)


def random_pattern(rng, depth):
    if not depth or rng.random() < 0.15:
        plain, asserting = (
            ["a", "b", "-", ".", "[ab]", "[^a]", r"\w", ""],
            ["^", "$", "^", "$", r"\b", "(?<!a)"],
        )
        return rng.choice(asserting if rng.random() < 0.2 else plain)
    first, second = random_pattern(rng, depth - 1), random_pattern(rng, depth - 1)
    quantifier = rng.choice(["*", "+", "?", "{2}", "{0,2}", "{2,}"])
    joined = [first + second] * 3
    return rng.choice(
        [*joined, f"({first}|{second})", f"({first}){quantifier}", f"(?{rng.choice('=!')}{first}){second}"]
    )


@pytest.mark.parametrize("search", [False, True])
def test_random_patterns_agree_with_another_engine(search):
    rng, exact = random.Random(search), 0
    for _ in range(400):
        pattern = random_pattern(rng, 4)
        expected = set(filter(re.compile(pattern).search if search else re.compile(pattern).fullmatch, TEXTS))
        translated = regex.language(pattern, search=search)
        if translated.expr == NOTHING:
            assert not expected, pattern
            continue
        portable = to_pattern(translated.expr)
        found = set(filter(re.compile(portable).fullmatch, TEXTS))
        assert PORTABLE.fullmatch(portable), pattern
        assert found == expected if translated.exact else found >= expected, pattern
        exact += translated.exact
    assert exact > 100
