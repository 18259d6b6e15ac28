"""What becomes of a value that does not fit as the model wrote it. The rules are tried in order."""

import json
from collections.abc import Iterable
from decimal import Decimal

from socore._engine.reply.actions import EXACT, Actions, Background
from socore._engine.reply.choosing import choose, value_ending
from socore._engine.reply.coercion.forms import (
    denies,
    is_copied,
    json_number,
    literal_forms,
    reading_forms,
    readings_of,
)
from socore._engine.reply.coercion.free_value import WORDS
from socore._engine.reply.coercion.reader import Meant
from socore._engine.reply.finalize.omission import may_be_absent
from socore._engine.reply.overrides import Override
from socore._values import Reading, means_nothing

_EMPTY = ('""', "[]")
_PLACEHOLDERS = (*_EMPTY, "{}", "0", "false")


def coerce(meant: Meant, fault: str | None = None) -> Actions[Override | None]:
    """Write the value in a form that fits, or else return its override, and leave it to the mask.

    `fault` says why a value that the grammar took is invalid all the same.
    """
    yield Background()  # Reading the prompt's values takes a while.
    value, expectation = meant.value, meant.expectation
    readings = readings_of(value, expectation, meant.reply.job.prompt_text) if meant.is_whole else []
    scalar = _scalar(meant, readings)
    if fault and expectation.accepts(scalar):  # Only its context rules it out, as under `not` or `oneOf`.
        return (yield from _substitute(meant, meant.override(fault), readings, fits_alone=True))
    if value.finished and (yield from convert(meant, readings)):
        return None
    override = meant.override(f"It does not satisfy {expectation.broken_rule(scalar).words}.")
    return (yield from _substitute(meant, override, readings, fits_alone=False))


def _substitute(
    meant: Meant, override: Override, readings: list[Reading], *, fits_alone: bool
) -> Actions[Override | None]:
    """No form of the value can stand here. Write nothing, an option or null in its place, if one will do."""
    value, expectation, scalar = meant.value, meant.expectation, _scalar(meant, readings)
    is_prose = not (meant.place.container or value.quoted or readings or means_nothing(value.text))
    if is_prose or is_cut_text(meant):
        return override
    copied = is_copied(meant.whole_text, meant.reply.job.prompt_text, finished=value.finished)
    is_option = len(expectation.listed) > 1 and not (fits_alone or (copied and readings))
    if meant.is_whole and means_nothing(value.text) and not fits_alone:
        said_so = value.quoted or bool(value.text)  # and did not just break off
        left = yield from _leave_empty(meant, override._replace(misleading=said_so, exact_if_omitted=True))
        if left is None or left.omit_from is not None or copied or not is_option:
            return left
    lacks_only_quotes = isinstance(scalar, str) and not value.quoted and expectation.accepts(scalar)
    if lacks_only_quotes or not expectation.kinds - {"object", "array", "null"}:
        return override._replace(may_be_same=True)  # It lacks only quotes, or a container.
    if is_option and (yield from score_options(meant, override)):
        return None
    override = override._replace(misleading=copied)
    if not (readings or fits_alone or meant.mid_string):
        return (yield from _leave_empty(meant, override))
    is_null = copied and not meant.mid_string and (yield from _write_null(meant, override))
    return None if is_null else override


def is_cut_text(meant: Meant) -> bool:
    """Whether the value is text that is only too long."""
    expectation = meant.expectation
    return meant.value.quoted and not expectation.options and expectation.is_only_too_long(meant.whole_text)


def convert(meant: Meant, readings: list[Reading]) -> Actions[bool]:
    """Write the value in another spelling, or else as one of its readings. False if none fits."""
    value, expectation = meant.value, meant.expectation
    if meant.mid_string:
        return (yield from meant.write([(json.dumps(value.text, ensure_ascii=False)[1:], EXACT)]))
    spellings = [] if meant.is_broken else [*literal_forms(value, expectation)]
    is_bare_number = not (value.quoted or readings) and json_number(value.text) is not None
    if is_bare_number and expectation.accepts(value.text):
        spellings.append(f'"{value.text}"')
    respelt = yield from meant.write((spelling, EXACT) for spelling in spellings)
    return respelt or (yield from write_reading(meant, readings))


def write_reading(meant: Meant, readings: list[Reading]) -> Actions[bool]:
    """Write the one reading that fits. Of several, write the model's likeliest, and report it."""
    expectation = meant.expectation
    writable = [
        [form for form in reading_forms(each, expectation) if meant.text_with(form.json)] for each in readings
    ]
    fitting = {forms[0].json: forms[0] for forms in writable if forms}
    if len(fitting) > 1:
        best = yield from _likeliest(meant, fitting)
        reason = (
            f"It can be read as {' or '.join(fitting)}, and the model found the one in the reply likelier."
        )
        return (yield from meant.write([(best, meant.override(reason))]))
    if not fitting:
        return False
    ((form, loss),) = fitting.values()
    if not writable[0] and (rule := expectation.broken_rule(_scalar(meant, readings))).keyword != "type":
        loss = f"Its likeliest reading does not satisfy {rule.words}."
    return (yield from meant.write([(form, meant.override(loss) if loss else EXACT)]))


def _scalar(meant: Meant, readings: list[Reading]) -> str | float | bool | None:
    """The value as JSON would have it, to ask the schema about."""
    value = meant.value
    number = None if value.quoted else json_number(value.text)
    if readings and "number" in meant.expectation.kinds and isinstance(readings[0].value, Decimal):
        number = readings[0].value
    if number is not None:
        return int(number) if number == number.to_integral_value() else float(number)
    scalar: str | bool | None = (
        meant.whole_text if value.quoted or value.text not in WORDS else json.loads(WORDS[value.text])
    )
    return scalar


def _write_null(meant: Meant, change: Override) -> Actions[bool]:
    exact = change.exact_if_omitted
    nulls = [("null", EXACT if exact else change._replace(misleading=False))]
    return (yield from meant.write(nulls if meant.expectation.accepts(None) else []))


def _leave_empty(meant: Meant, override: Override) -> Actions[Override | None]:
    """Make the value null, or else have it left out. If the model meant nothing, it may be empty too."""
    if (yield from _write_null(meant, override)):
        return None
    expectation = meant.expectation

    def accepted(forms: tuple[str, ...]) -> list[str]:
        return [form for form in forms if form in ("[]", "{}") or expectation.accepts(json.loads(form))]

    if meant.omit_from is not None and may_be_absent(meant.path, meant.place.rules.expectation):
        # The model goes on best from a record that has the member, so that is left out only at the end.
        override = override._replace(omit_from=meant.omit_from)
        placeholders = ((form, override) for form in accepted(_PLACEHOLDERS))
        return None if (yield from meant.write(placeholders)) else override
    if expectation.quote:
        return override._replace(misleading=False, exact_if_omitted=False)  # The source may yet have a value.
    if override.exact_if_omitted:
        nothing = (
            option for option in expectation.options if isinstance(option, str) and means_nothing(option)
        )
        empty = [*(json.dumps(option, ensure_ascii=False) for option in nothing), *accepted(_EMPTY)]
        if (yield from meant.write((form, EXACT) for form in empty)):
            return None
    return override._replace(exact_if_omitted=False)


def score_options(meant: Meant, override: Override) -> Actions[bool]:
    """An option that the model's own words deny is no candidate."""
    options = (each for each in meant.expectation.listed if not denies(meant.value.text, each))
    forms = [form for each in options if meant.text_with(form := json.dumps(each, ensure_ascii=False))]
    if not forms or meant.mid_string:
        return False
    best = yield from _likeliest(meant, forms, json.dumps(meant.whole_text, ensure_ascii=False))
    return (yield from meant.write([(best, override._replace(reason="It is none of the options."))]))


def _likeliest(meant: Meant, forms: Iterable[str], said: str = "") -> Actions[str]:
    head = meant.reply.text[: meant.start]
    head += b" " * head.endswith(b":")
    texts = {form: head + form.encode() for form in forms}
    return (yield from choose(meant.reply, meant.start, texts, value_ending, said))
