"""Character classes with their ECMA meaning."""

from functools import cache, lru_cache

from socore._regex.tree import LAST_CHARACTER, Chars, chars


def _of(*spans: str) -> Chars:
    return chars((ord(span[0]), ord(span[-1])) for span in spans)


LINE_END = _of("\n", "\r", "\u2028\u2029")
WORD = _of("09", "AZ", "_", "az")
_DIGIT = _of("09")
_SPACE = _of(
    "\t\r", " ", "\xa0", "\u1680", "\u2000\u200a", "\u2028\u2029", "\u202f", "\u205f", "\u3000", "\ufeff"
)
SHORTHANDS = {
    "d": _DIGIT,
    "D": _DIGIT.inverse(),
    "s": _SPACE,
    "S": _SPACE.inverse(),
    "w": WORD,
    "W": WORD.inverse(),
}
POSIX = {
    "alnum": _of("09", "AZ", "az"),
    "alpha": _of("AZ", "az"),
    "ascii": _of("\x00\x7f"),
    "blank": _of(" ", "\t"),
    "cntrl": _of("\x00\x1f", "\x7f"),
    "digit": _DIGIT,
    "graph": _of("!~"),
    "lower": _of("az"),
    "print": _of(" ~"),
    "punct": _of("!/", ":@", "[`", "{~"),
    "space": _of("\t\r", " "),
    "upper": _of("AZ"),
    "word": WORD,
    "xdigit": _of("09", "AF", "af"),
}
"""ASCII only, as in PCRE, RE2 and Rust."""


@lru_cache(maxsize=64)
def unicode_property(name: str) -> Chars | None:
    """Return the characters of `\\p{name}`, or None if there is no such property."""
    import regex

    try:
        runs = regex.compile(rf"\p{{{name}}}+")
    except regex.error:
        return None
    every_character = "".join(map(chr, range(LAST_CHARACTER + 1)))
    return chars((run.start(), run.end() - 1) for run in runs.finditer(every_character))


@cache
def unicode_shorthand(letter: str) -> Chars:
    """Return a class such as `\\w` as Python has it."""
    names = {"d": ["Nd"], "s": ["White_Space"], "w": ["L", "N", "Pc"]}[letter.lower()]
    members = chars(span for each in map(unicode_property, names) if each for span in each.ranges)
    return members if letter.islower() else members.inverse()


@lru_cache(maxsize=256)
def in_any_case(given: Chars) -> Chars:
    cases = _cases()
    if sum(high - low for low, high in given.ranges) < 256:
        codes = [code for low, high in given.ranges for code in range(low, high + 1)]
    else:
        codes = [code for code in cases if code in given]
    return chars([*given.ranges, *((other, other) for code in codes for other in cases.get(code, ()))])


@cache
def _cases() -> dict[int, list[int]]:
    """Group the characters that share a capital. As in ECMA, no other character joins those of ASCII."""
    groups: dict[str, list[int]] = {}
    for letter in map(chr, range(0x20000)):
        capital = letter.upper()
        if capital != letter and len(capital) == 1 and capital.isascii() == letter.isascii():
            groups.setdefault(capital, [ord(capital)]).append(ord(letter))
    return {code: group for group in groups.values() for code in group}
