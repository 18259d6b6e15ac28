"""A number with its sign, scale word and unit."""

from decimal import Decimal

import regex

from socore._values.conventions import Conventions
from socore._values.lexicon import WORD, in_any_language, is_currency, meanings, meanings_in
from socore._values.number_words import IN_WORDS, value_of
from socore._values.reading import Found, Parsed, Reading
from socore._values.spellings import numbers_by_mark

_GAP = r"[ \xa0\u200e]{0,3}"
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}]"
_CURRENCY = r"\p{Lu}{0,3}\p{Sc}(?:\p{Lu}{1,2}\b)?|[円元원]|S/|(?<!\p{L})\p{L}{1,7}(?:\.\p{L})?(?!\p{L})\.?"
_NUMERAL = regex.compile(
    r"(?P<digits>[1-9]\d{0,2}(?:(?:\xa0\d{3}){1,12}+(?!\d)|(?: \d{3}){1,12}+(?! ?\d|[:/]\d))(?:[.,]\d+)?"
    r"|\.?\d+(?:[.,]\d+|['_]\d{3}(?!\d))*)(?:[eE](?P<exponent>[-+]?\d{1,3})(?!\w))?"
    rf"|(?P<words>{IN_WORDS})"
)
_IN_LIST = regex.compile(r"(?P<digits>\d+(?:\.\d+)*)(?P<exponent>(?!))?")
_PART_OF_MORE = regex.compile(
    r"(?i)\p{No}|(?<=\d)(?::\d\d)+(?!\d)|\s(?:and a half|point \w+)\b(?: \w+illion)?"
    r"|(?<=[a-z])(?:-(?:first|second)|[- ](?:half|third|quarter|(?:four|fif|six|seven|eigh|nin|ten)th)s?)\b"
)
# After a word, a number or a number's unit, a hyphen joins a code or a range.
_SIGN = regex.compile(
    r"(?<=(?P<bracket>\(\u200e*)?"
    rf"(?P<sign>(?:(?<![\w%)\]°+/-]|\d ?\p{{Sc}})|(?<={_UNSPACED})(?<!\d.))[-+]\u200e?"
    r"|\b(?i:minus|negative) (?=[a-z]))?)"
)
_CURRENCY_BEFORE = regex.compile(
    rf"(?<=(?P<unit>{_CURRENCY})(?P<gap>{_GAP})(?P<sign>(?<!\d ?\D{{1,3}})[-+(]|(?<=\s)[-+(])?\u200e?)"
)
_CURRENCY_AFTER = regex.compile(
    rf"(?P<no_cents>[.,]--?(?!\w))?(?:(?<=\p{{L}})\.)?{_GAP}(?P<unit>{_CURRENCY}|\p{{L}}{{1,7}}\b)?"
)
_SCALE = regex.compile(
    rf"{_GAP}(?:(?P<word>[百千万萬億亿兆천만억조])(?![克米瓦])|(?P<word>{WORD})(?![\d²³])\u0970?)"
)
_SMALLER_TERMS = regex.compile(r"(?<=[千万萬億亿兆천만억조])(?:(\d[\d,]*+)([百千万萬億亿천만억]?))+")
_HUNDREDTHS = regex.compile(rf"{_GAP}(?:(?P<percent>%|per ?cent\b)|¢|(?:cents?|ct|pence|(?<=\d)[pc])\b)")
_SIGN_AFTER = regex.compile(r"-(?![\w\p{Sc}(-])| ?[CD]R\b")
_SYMBOL = regex.compile(r"[ \xa0]?\p{Sc}(?! ?\d)")
_LINE_END = regex.compile(r" *(?:[\r\n]|\Z)")
_NOT_AN_AMOUNT = regex.compile(r"(?<=\w)\(\d+\)|\((?:0\d+|1[5-9]\d\d|20\d\d)\)|\(\d{3}\) ?\d{3}-")
_AFTER_WORD = regex.compile(r"(?<=\p{L} ?)")
_CREDIT = "CR was taken to mean a negative amount."


def amount_at(text: str, at: int, conventions: Conventions) -> Parsed:
    """Read the number whose first digit or word is at `at`."""
    values, end = _numeral(text, at, conventions)
    if more := _PART_OF_MORE.match(text, end):
        return Parsed(at, more.end(), Found(at, more.end(), ()))
    has_separator = "." in text[at:end] or "," in text[at:end]

    before = _currency_before(text, at, has_separator=has_separator)
    first = before.start("unit") if before else at
    opening = _SIGN.match(text, before.end("sign") if before and before["sign"] == "(" else first)
    assert opening
    sign = opening["sign"] or (before and before["sign"]) or ""
    start = opening.start("sign") if opening["sign"] else before.start("sign") if before and sign else at
    negative = sign[:1] not in ("", "+", "(")

    values, end = _scaled(values, text, at, end, conventions, is_money=bool(before))
    last, is_money, guess = end, bool(before), None
    if unit := _HUNDREDTHS.match(text, end):
        last, hundredths = unit.end(), [_shifted(value, -2) for value in values]
        values = values + hundredths if unit["percent"] else hundredths + values
    elif text[at - 1 : at] == "%":
        first, values = at - 1, values + [_shifted(value, -2) for value in values]
    elif (after := _CURRENCY_AFTER.match(text, end)) and after["unit"] and is_currency(after["unit"]):
        last, is_money = after.end(), True
    elif after and after["no_cents"]:
        last = after.end("no_cents")
    if is_money and len(values) == 2 and not unit:
        values.sort(reverse=True)  # money seldom has three decimals

    closing = _SIGN_AFTER.match(text, last) if not sign else None
    if closing and (has_separator or is_money or _LINE_END.match(text, closing.end())):
        end = last = closing.end()
        negative, guess = "D" not in closing[0], _CREDIT if "C" in closing[0] else None
    signed = [value.copy_negate() for value in values] if negative else values

    bracket = opening.start("bracket")
    if bracket >= 0 and text.startswith(")", last):
        first, last = min(first, bracket), last + 1
        if sign in ("", "(") and not negative and not _NOT_AN_AMOUNT.match(text, bracket):
            start, end, signed = bracket, last, [value.copy_negate() for value in values]
            # In a sentence, brackets may also hold an aside.
            in_sentence = (is_money or unit) and _AFTER_WORD.match(text, first)
            if last - first < len(text) and (in_sentence or not (has_separator or is_money)):
                signed = values + signed
    readings = tuple(Reading(value, guess) for value in dict.fromkeys(signed))
    return Parsed(min(first, start), last, Found(start, end, readings))


def _currency_before(text: str, at: int, *, has_separator: bool) -> regex.Match[str] | None:
    found = _CURRENCY_BEFORE.match(text, at)
    if not (found and is_currency(found["unit"])):
        return None
    is_code = found["sign"] and found["unit"].isalpha() and not (found["gap"] or has_separator)  # as PHP-7 is
    return None if is_code else found


def _numeral(text: str, at: int, conventions: Conventions) -> tuple[list[Decimal], int]:
    """Return the unsigned values, and where the numeral ends."""
    in_list = at > 1 and text[at - 1] == "," and text[at - 2].isdecimal() and text[at].isdecimal()
    numeral = (_IN_LIST if in_list else _NUMERAL).match(text, at)
    assert numeral
    digits = numeral["digits"]
    if digits is None:
        value = None if text.endswith(("half ", "Half "), 0, at) else value_of(numeral[0])
        return [] if value is None else [Decimal(value)], numeral.end()
    if digits.isdecimal():
        plain = [digits]
    elif not (by_mark := numbers_by_mark(digits)):
        if "," in digits and not in_list and (item := _IN_LIST.match(text, at)):  # a list such as 1.5,2.5
            return [Decimal(item[0])] if item[0].count(".") < 2 else [], item.end()
        return [], numeral.end()
    elif (mark := conventions.decimal_mark or ("." if numeral["exponent"] else "")) in by_mark:
        plain = [by_mark[mark]]
    else:
        plain = list(dict.fromkeys(by_mark.values()))
    return [Decimal(f"{each}e{numeral['exponent'] or 0}") for each in plain], numeral.end()


def _scaled(
    values: list[Decimal], text: str, at: int, end: int, conventions: Conventions, *, is_money: bool
) -> tuple[list[Decimal], int]:
    """Apply the scale words that follow, as in "2.5 million" and "3 mil millones"."""
    numeral, total = text[at:end], 0
    while scale := _SCALE.match(text, end):
        powers = meanings("scale", scale["word"], conventions.language)
        if min(powers, default=0) <= total or not _is_scale(scale, numeral, conventions, is_money=is_money):
            break
        if not conventions.language and len(scale["word"]) > 2 and list(numbers_by_mark(numeral)) == [","]:
            powers = powers | in_any_language("scale", scale["word"])  # a billion is 10**12 in much of Europe
        values = [_shifted(value, power) for value in values for power in sorted(powers)]
        end, total = scale.end(), total + min(powers)
    if total and (terms := _SMALLER_TERMS.match(text, end)):  # as in 1万2000
        for digits, word in zip(terms.captures(1), terms.captures(2), strict=True):
            power = min(meanings("scale", word, None)) if word else 0
            digits = digits.replace(",", "")
            fits = len(digits) + power <= total and (word or len(digits) > 1) and len(numeral) < 9
            values = [value + _shifted(Decimal(digits), power) for value in values if fits]
            total = power
        end = terms.end()
        if text.startswith(tuple("万萬億亿만억"), end):
            return [], end + 1
    return values, end


def _is_scale(scale: regex.Match[str], numeral: str, conventions: Conventions, *, is_money: bool) -> bool:
    """Whether a short word is a scale and not a unit or a label: "$5m" and "4k", but not "5 mm" or "12B"."""
    word, language = scale["word"], conventions.language or "en"
    if (
        not word.isascii()
        or len(word) > 3
        or word.lower() in ("bn", "mil", "mio", "mln", "mld", "mrd", "tsd")
    ):
        return True
    if not meanings_in("scale", word, language, "en"):
        return False
    if _SYMBOL.match(scale.string, scale.end()) or (is_money and (scale[0] == word or len(word) > 1)):
        return word != "CR"
    if scale[0] == word:
        return word in ("k", "K", "M") or (word == "B" and not numeral.isdecimal())
    return language != "en" and word not in ("m", "t", "b") and bool(meanings_in("scale", word, language))


def _shifted(value: Decimal, power: int) -> Decimal:
    """Multiply by a power of ten, which `Decimal.scaleb` would round."""
    sign, digits, exponent = value.as_tuple()
    shifted = Decimal((sign, digits, int(exponent) + power))
    plain = f"{shifted:f}"
    return Decimal(plain.rstrip("0").rstrip(".") if power > 0 and "." in plain else plain)
