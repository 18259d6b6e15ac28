"""The words of values in each language, from CLDR. They are loaded when first needed."""

import re
import unicodedata
from collections import defaultdict
from functools import cache, lru_cache
from typing import Literal

from babel import Locale

WORD = r"[\p{L}\p{M}]{1,20}+"
_LANGUAGES = "en de fr es it pt nl sv da nb fi pl cs ro hu el tr ru uk id ms hi ar he ja zh zh_Hant ko"

Table = Literal["month", "weekday", "scale"]
"""A word gives a month from 1, a weekday from 0, or a power of ten."""

_BESIDES_CLDR: dict[Table, dict[str, set[int]]] = {
    "month": {"sept": {9}},
    "weekday": {"tues": {1}, "thur": {3}, "thurs": {3}},
    "scale": {
        "hundred": {2}, "lakh": {5}, "lakhs": {5}, "lac": {5}, "crore": {7}, "crores": {7}, "cr": {7},
        "tsd": {3}, "mil": {3, 6}, "mn": {6}, "mm": {6}, "bn": {9}, "tn": {12}, "百": {2}, "千": {3},
    },
}  # fmt: skip
_CURRENCIES = "RM RMB Rs Rp R S/ Fr SFr TL Ksh 円 元 원 руб грн"  # noqa: RUF001
_CURRENCY_NAMES = re.compile(r"(?i)(?:dollar|euro|pound|rupee|franc|peso)s?|yen|yuan")


def meanings(table: Table, word: str, language: str | None) -> set[int]:
    """Look a word up in the language, or else in English, or else in all the major languages."""
    return meanings_in(table, word, language or "en") or meanings_in(table, word, "en", _LANGUAGES)


@lru_cache(maxsize=2**12)
def meanings_in(table: Table, word: str, *choices: str) -> set[int]:
    """Look a word up in the first of `choices` that has it. Each is some languages, with spaces between."""
    key = _key(word)
    return next((found for each in choices if (found := _tables(each)[table].get(key))), set())


def in_any_language(table: Table, word: str) -> set[int]:
    return meanings_in(table, word, _LANGUAGES)


@lru_cache(maxsize=2**12)
def is_currency(word: str) -> bool:
    has_symbol = any(unicodedata.category(character) == "Sc" for character in word)
    return has_symbol or word.rstrip(".") in _currencies() or bool(_CURRENCY_NAMES.fullmatch(word))


def _key(word: str) -> str:
    """Drop case, accents and the mark of an abbreviation."""
    return re.sub("[\u0300-\u036f.\u0970\u05f3\u200f]", "", unicodedata.normalize("NFKD", word.casefold()))


@cache
def _currencies() -> set[str]:
    symbols = (symbol for each in _LANGUAGES.split() for symbol in Locale(each).currency_symbols.values())
    return {*Locale("en").currencies, *_CURRENCIES.split(), *(each.rstrip(".\u200f") for each in symbols)}


@cache
def _tables(languages: str) -> dict[Table, dict[str, set[int]]]:
    tables: dict[Table, dict[str, set[int]]] = {table: defaultdict(set) for table in _BESIDES_CLDR}
    for locale in map(Locale.parse, languages.split()):
        for table, names in zip(tables, (locale.months, locale.days), strict=False):
            for context in ("format", "stand-alone"):
                for number, name in (*names[context]["wide"].items(), *names[context]["abbreviated"].items()):
                    tables[table][_key(name)].add(number)
        for plurals in locale.compact_decimal_formats.values():
            for magnitude, pattern in (item for patterns in plurals.values() for item in patterns.items()):
                if zeros := pattern.pattern.count("0"):
                    word = re.sub(r"[0'\s]", "", pattern.pattern)
                    tables["scale"][_key(word)].add(len(magnitude) - zeros)
    if languages == "en":
        for table, words in _BESIDES_CLDR.items():
            tables[table].update(words)
    return tables
