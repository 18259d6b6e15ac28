"""Cells as spreadsheets write them, read as the values that the schema says they stand for."""

import json
import math
from collections.abc import Iterable
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from socore.app import Conventions, read_value
from socore_extract.files import RowError
from socore_extract.schema import Json, types_of
from socore_extract.sheets import Formula

_TRUE = ("true", "yes", "y", "1", "wahr", "ja", "vrai", "oui", "verdadero", "vero", "waar", "sant")
_FALSE = ("false", "no", "n", "0", "falsch", "nein", "faux", "non", "falso", "onwaar", "falskt")
_BOOLEANS = dict.fromkeys(_TRUE, True) | dict.fromkeys(_FALSE, False)
_MOMENTS = {"date": date, "time": time, "date-time": datetime}
_NUMBERS = {"number", "integer"}


def conventions_in(cells: Iterable[tuple[Any, Json]]) -> Conventions:
    """Return the decimal mark and the order of dates that these cells, each with its subschema, agree on."""
    numbers, dates = [], []
    for cell, subschema in cells:
        if isinstance(cell, str) and types_of(subschema) & _NUMBERS:
            numbers.append(cell)
        elif isinstance(cell, str) and subschema.get("format") in _MOMENTS:
            dates.append(cell)
    return Conventions(
        Conventions.seen_in("\n".join(numbers)).decimal_mark, Conventions.seen_in("\n".join(dates)).date_order
    )


def read_cell(cell: Any, subschema: Json, conventions: Conventions) -> Any:
    """Raise `RowError`, worded to follow "which", for a cell with no reading or with more than one."""
    types = types_of(subschema) - {"null"}
    if isinstance(cell, Formula):
        raise RowError(cell.problem)
    if cell is None or isinstance(cell, dict | list):
        return cell
    if isinstance(cell, float) and not math.isfinite(cell):
        raise RowError("must be a finite number")
    if not isinstance(cell, str):
        if not types or ("boolean" in types if isinstance(cell, bool) else types & _NUMBERS):
            return cell
        cell = json.dumps(cell)
    if not (text := cell.strip()):
        return None
    for option in subschema.get("enum", ()):
        if isinstance(option, str) and _folded(option) == _folded(text):
            return text if text in subschema["enum"] else option
    if kind := _MOMENTS.get(subschema.get("format", "")):
        return _moment(text, kind, conventions)
    if "boolean" in types and text.casefold() in _BOOLEANS and not (text.isdecimal() and types & _NUMBERS):
        return _BOOLEANS[text.casefold()]
    if types & _NUMBERS and (numbers := _numbers(text, "number" not in types, conventions)):
        return _only(numbers)
    if "string" in types or not types:
        return text
    if types & {"array", "object"}:
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            raise RowError("must be JSON") from None
    raise RowError("must be a number" if types & _NUMBERS else "must be true or false")


def _folded(option: str) -> list[str]:
    return option.casefold().replace("_", " ").split()


def _numbers(text: str, whole: bool, conventions: Conventions) -> list[int | float]:
    values = [each.value for each in read_value(text, conventions) if isinstance(each.value, Decimal)]
    numbers = [int(value) if value == value.to_integral_value() else float(value) for value in values]
    return [number for number in numbers if isinstance(number, int) or not whole] or numbers


def _moment(text: str, kind: type[date] | type[time], conventions: Conventions) -> Any:
    values = [each.value for each in read_value(text, conventions)]
    if kind is date:  # A spreadsheet may add a time of day to a date.
        values = [value.date() if isinstance(value, datetime) else value for value in values]
    if not (
        found := [
            value.isoformat()
            for value in values
            if isinstance(value, date | time) and isinstance(value, kind)
        ]
    ):
        raise RowError(f"must be a {'time' if kind is time else 'date'}, such as 2024-12-25 or 15:30")
    return _only(found)


def _only(readings: list[Any]) -> Any:
    first, *others = dict.fromkeys(readings)
    if others:
        raise RowError(f"may be {first} or {others[0]}. Write it unambiguously, or give --locale")
    return first
