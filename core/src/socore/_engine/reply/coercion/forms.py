"""The ways to write what a model meant that the schema accepts: a date in ISO form, an option, and so on."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal

from socore._constraints.analysis.schema import Expectation
from socore._constraints.decoding.quotes.matching import is_typed, typed_forms
from socore._constraints.decoding.quotes.source import Source
from socore._constraints.decoding.scanner import NUMBER
from socore._engine.reply.coercion.free_value import WORDS, FreeValue
from socore._values import Form, Reading, find, forms, read

_BOOLEANS = {"true": "true", "yes": "true", "1": "true", "false": "false", "no": "false", "0": "false"}
_JOINER = re.compile(r"(?<=[^\W\d_])[ _-]")
_NEGATION = re.compile(r"^(?:not |non ?|un)(?=\w)")
_NOT = "\u00ac"
_UNIT = re.compile(r" ?[^\W\d]+(?: [^\W\d]+)?\.?")


def json_number(text: str) -> Decimal | None:
    """None too for an exponent of over three digits, whose number could take minutes to write out."""
    found = NUMBER.fullmatch(text.encode(errors="replace"))
    return Decimal(text) if found and len(found[3] or b"") <= 3 else None


def literal_forms(value: FreeValue, expectation: Expectation) -> Iterator[str]:
    """Yield the value itself, then the option or boolean that it spells, then the JSON that it holds."""
    text, found = value.text, list[object]()
    if not value.quoted and text in WORDS:
        found.append(json.loads(WORDS[text]))
    elif value.quoted:
        found.append(text)
    found += options_spelt(text, (option for option in expectation.options if isinstance(option, str)))
    if word := _BOOLEANS.get(text.lower()):
        found.append(json.loads(word))
    yield from (json.dumps(each, ensure_ascii=False) for each in found if expectation.accepts(each))
    with suppress(ValueError):
        if text.startswith(("[", "{")):
            json.loads(text)
            yield text


def options_spelt(text: str, options: Iterable[str]) -> list[str]:
    """The one option that is `text` but for case and the way that words are joined or negated, if any is."""
    matching = [option for option in options if folded(option) == folded(text)]
    return matching if len(matching) == 1 else []


def folded(text: str) -> str:
    """Give "Not paid", "non-paid" and "unpaid" one form."""
    return _NEGATION.sub(_NOT, _JOINER.sub(" ", text.casefold()))


def denies(text: str, option: object) -> bool:
    """Whether the model's words rule the option out, as "not paid" does "paid"."""
    return isinstance(option, str) and folded(text) == _NOT + folded(option)


def readings_of(value: FreeValue, expectation: Expectation, prompt: Source) -> list[Reading]:
    """The numbers, dates and times that the value may be, of the kinds that the schema has a use for."""
    text = value.text
    if not ("number" in expectation.kinds or is_typed(expectation)):
        return []
    if not value.quoted and (number := json_number(text)) is not None and not any(prompt.exact(text)):
        return [Reading(number)]  # The model writes JSON, unless it copies another spelling.
    readings = read(text, prompt.conventions)
    first = None if readings else next(find(text, prompt.conventions), None)
    if first and not text[: first.start].strip("$£€¥₹ ") and _UNIT.fullmatch(text, first.end):
        dropped = f"The words after it were dropped: {text[first.end :].strip()}."
        readings = tuple(each._replace(guess=each.guess or dropped) for each in first.readings)
    wants_number = "number" in expectation.kinds
    return [
        reading
        for reading in readings
        if (wants_number and isinstance(reading.value, Decimal)) or any(typed_forms(reading, expectation))
    ]


def reading_forms(reading: Reading, expectation: Expectation) -> list[Form]:
    """The forms of a reading that the schema accepts, the nearest first."""
    numbers = (form for form in forms(reading) if not form.json.startswith('"'))
    fitting = [form for form in numbers if expectation.accepts(json.loads(form.json))]
    return [*fitting, *typed_forms(reading, expectation)]


def is_copied(text: str, prompt: Source, *, finished: bool = True) -> bool:
    """Whether the prompt has these words, or the same number, date or time."""
    if not finished:
        return prompt.words.has_beginning(text) and bool(text.strip())
    own = [] if (number := json_number(text)) is None else [number]
    values = [*own, *(reading.value for reading in read(text, prompt.conventions))]
    return any(prompt.exact(text)) or any(any(prompt.places_of(value)) for value in values)
