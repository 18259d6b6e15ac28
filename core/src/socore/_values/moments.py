"""Dates and times. Nothing is filled in: a date needs its year, and a range is no date."""

from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import regex

from socore._values.conventions import Conventions
from socore._values.lexicon import WORD, meanings, meanings_in
from socore._values.reading import Found, Reading
from socore._values.spellings import dates_by_order

_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|\.?[º°])?"
_MONTH = rf"(?P<name>{WORD})[.\u0970\u05f3]?"
_YEAR = r"(?:(?P<year>[12]\d{3})|(?<![,\n] ?)'?(?P<year>\d\d)(?![\w%]| ?[ap]\.?m\b))(?![.,:]?\d)"
_YEAR_MARK = r"(?:\s?(?:г|р|r)\.)?"  # noqa: RUF001
_DATE = regex.compile(
    r"(?:(?P<part>\d{1,4})\u200e?(?P<mark>[-/]|\. ?)(?P<part>\d\d?)\u200e?(?P=mark)(?P<part>\d{2,4}|\d)"
    r"(?!\d|(?P=mark)(?<! )\d(?!\d{0,3}[-/.]\d\d?[-/.]|\d?:))(?:(?<=\. \d+)\.)?"
    r"|(?P<year>[12]\d{3})(?P<month>[01]\d)(?P<day>[0-3]\d)(?![.,]?\d)"
    r"|(?P<year>\d{4}) ?[年년] ?(?P<month>\d\d?) ?[月월] ?(?P<day>\d\d?) ?[日일号]"
    r"|(?P<day>\d\d?) tháng (?P<month>\d\d?)(?:,| năm) (?P<year>\d{4})"
    rf"|(?P<year>\d{{4}})(?:[-/ ]|\. ){_MONTH}[-/ ]{_DAY}(?![\w:]|,? \d{{4}})"
    rf"|{_DAY}[-/.]?\s?(?:(?:day )?of |de |ב)?{_MONTH}(?:[-/]|,?\s(?:del? )?)?{_YEAR}){_YEAR_MARK}",
    regex.IGNORECASE,
)
_MONTH_FIRST = regex.compile(
    rf"(?<=\b{_MONTH}[-/\s]?(?:the )?){_DAY}(?:[-/]|,?\s|,){_YEAR}", regex.IGNORECASE
)
_DAYS = r"\d\d?(?:st|nd|rd|th)?(?: ?- ?\d\d?(?:st|nd|rd|th)?)?"
_YEARLESS = [
    regex.compile(rf"(?<=\b{_MONTH} ){_DAYS}(?![.,:]?\w)"),
    regex.compile(rf"{_DAYS}\.? (?:of )?(?P<name>{WORD})|\d\d?[月월] ?\d\d?[日일号]"),
]
_WEEKDAY_BEFORE = regex.compile(rf"(?<=\b(?P<name>{WORD}(?:-feira)?)\.?,?\s(?:the |den )?)")
_WEEKDAY_AFTER = regex.compile(rf" ?(?:\((?P<name>{WORD})\)|(?P<name>星期.|.曜日|{WORD}))")

_MORNING, _AFTERNOON = "午前|上午|早上|凌晨|오전", "午後|下午|晚上|오후"
_HALF = r"\s?(?P<half>[aApP])(?:\.\s?[mM]\b\.?|[mM]\b)"
_TIME = regex.compile(
    rf"(?<=(?P<lead>(?:{_MORNING}|{_AFTERNOON}) ?)?)(?P<hour>\d\d?)"
    rf"(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?(?!:?\d)(?:{_HALF}| Uhr| ?h\b)?"
    rf"|(?:\.(?P<minute>\d\d))?(?:{_HALF}| Uhr\b)| ?h ?(?P<minute>\d\d)\b"
    r"|[時时点시](?![間间간])(?: ?(?P<minute>\d\d?)[分분](?: ?(?P<second>\d\d?)[秒초])?)?(?![\d半])"
    r"|(?<=\dT\d\d)(?P<minute>\d\d)(?P<second>\d\d)?(?:\.(?P<fraction>\d+))?(?!\d))"
)
_DATE_TO_TIME = regex.compile(
    rf"(?:T|,?[ \xa0]{{0,3}}(?:(?:at|um|à|a las?|às|alle|om|kl\.|в|-|@) )?"
    rf"(?:(?:{_MORNING}|{_AFTERNOON}) ?)?)(?=\d)"
)
_TIME_TO_DATE = regex.compile(rf",? (?:on )?(?:{WORD}\.?,? ){{0,2}}(?=\d)")

_OFFSETS = {
    "Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "MEZ": 1, "CEST": 2, "MESZ": 2,
    "EET": 2, "SAST": 2, "EEST": 3, "MSK": 3, "IST": 5.5, "WIB": 7, "SGT": 8, "HKT": 8, "AWST": 8,
    "JST": 9, "KST": 9, "ACST": 9.5, "AEST": 10, "ACDT": 10.5, "AEDT": 11, "NZST": 12, "NZDT": 13,
    "BRT": -3, "ADT": -3, "AST": -4, "EDT": -4, "EST": -5, "CDT": -5, "CST": -6, "MDT": -6, "MST": -7,
    "PDT": -7, "PST": -8, "AKDT": -8, "AKST": -9, "HST": -10,
}  # fmt: skip
_SHARED_NAMES = {"CST": "US Central", "IST": "India", "BST": "British Summer", "AST": "Atlantic"}
_REGIONS = {
    "ET": "America/New_York",
    "CT": "America/Chicago",
    "MT": "America/Denver",
    "PT": "America/Los_Angeles",
}
# "09:00-11:00" is a range. A bare minus begins an offset only after seconds, or after ISO's T.
_ZONE = regex.compile(
    r"(?: ?(?:UTC|GMT)(?P<sign>[-+])(?P<hours>\d\d?)"
    r"|(?: ?(?P<sign>\+)|(?<=:\d\d:\d\d(?:[.,]\d+)? ?|T[\d:]+)(?P<sign>-)| (?P<sign>-)(?=\d{4})"
    r"|(?<=:\d\d:\d\d(?:[.,]\d+)?) (?P<sign>-))(?P<hours>0\d|1[0-4]))(?::?(?P<minutes>[0-5]\d))?(?!:?\d)"
    rf"|\s?(?P<bracket>\()?(?P<name>(?i:{'|'.join([*_OFFSETS, *_REGIONS])})"
    r"|[A-Z][a-z]+(?:/[A-Z][A-Za-z_]+){1,2})\b(?(bracket)\))"
)


def moment_at(text: str, at: int, conventions: Conventions) -> Found | None:
    """Read the date, the time or both whose first digit is at `at`."""
    if day := _date_at(text, at, conventions):
        joint = _DATE_TO_TIME.match(text, day.end)
        clock = _time_at(text, joint.end()) if joint else None
    elif clock := _time_at(text, at):
        joint = _TIME_TO_DATE.match(text, clock.end)
        day = _date_at(text, joint.end(), conventions) if joint else None
        if day and text[clock.end : day.start].strip(", ") not in ("", "on"):
            day = None
    else:
        for partial in filter(None, (pattern.match(text, at) for pattern in _YEARLESS)):
            if not partial["name"] or _is_surely_month(partial["name"], conventions):
                return Found(at, partial.end(), ())
        return None
    if day and clock and day.readings and clock.readings:
        readings = tuple(_combined(one, clock.readings[0]) for one in day.readings)
        return Found(min(day.start, clock.start), max(day.end, clock.end), readings)
    return min((each for each in (day, clock) if each), key=lambda each: each.start)


def _is_surely_month(name: str, conventions: Conventions) -> bool:
    """With no year beside it, "may" or "set" is more likely another word."""
    known = meanings_in("month", name, "en", conventions.language or "en")
    return bool(known) and (name[0].isupper() or len(name) > 3)


def _date_at(text: str, at: int, conventions: Conventions) -> Found | None:
    for pattern in (_MONTH_FIRST, _DATE):
        if (found := pattern.match(text, at)) and (dates := _dates(found, conventions)) is not None:
            break
    else:
        return None
    start, end = found.start("name") if pattern is _MONTH_FIRST else at, found.end()
    for weekday in (_WEEKDAY_BEFORE.match(text, start), _WEEKDAY_AFTER.match(text, end)):
        days = meanings("weekday", weekday["name"], conventions.language) if weekday else ()
        if weekday and (agreeing := [each for each in dates if each.weekday() in days]):
            start, end = min(start, weekday.start("name")), max(end, weekday.end())
            dates = agreeing if len(weekday["name"]) > 2 else dates
    has_century = any(len(part) == 4 for part in found.captures("year") or found.captures("part"))
    readings = [
        Reading(each, None if has_century else f"The year was taken to be {each.year}.") for each in dates
    ]
    return Found(start, end, tuple(readings))


def _dates(found: regex.Match[str], conventions: Conventions) -> list[date] | None:
    """None if this is not a date's spelling. Empty if there is no such day."""
    if not found["year"]:
        by_order = dates_by_order(*found.captures("part"))
        if conventions.date_order in by_order:
            return [by_order[conventions.date_order]]
        return list(dict.fromkeys(by_order.values())) or None
    months = (
        meanings("month", found["name"], conventions.language) if found["name"] else {int(found["month"])}
    )
    orders = (dates_by_order(found["day"], str(month), found["year"]) for month in sorted(months))
    dates = [each["DMY"] for each in orders if "DMY" in each]
    return dates if dates or (months and not found[0].isdecimal()) else None


def _time_at(text: str, at: int) -> Found | None:
    if not (found := _TIME.match(text, at)):
        return None
    start, end = found.start("lead") if found["lead"] else at, found.end()
    hour, minute, second = (int(found[part] or 0) for part in ("hour", "minute", "second"))
    half, fraction = (found["half"] or found["lead"] or "").strip().lower(), found["fraction"] or ""
    afternoon = half in ("p", *_AFTERNOON.split("|"))
    if hour > 23 or minute > 59 or second > 59 or (half and hour > 12 and not afternoon):
        return Found(start, end, ()) if found["minute"] else None
    if half and hour <= 12:
        hour = hour % 12 + 12 * afternoon
    guess = "Digits past the microsecond were dropped." if fraction[6:].strip("0") else None
    zone = None
    if (named := _ZONE.match(text, end)) and (zone := _zone(named)):
        end = named.end()
        if place := _SHARED_NAMES.get(name := (named["name"] or "").upper()):
            guess = f"Several time zones are called {name}. It was taken to be {place} time."
    value = time(hour, minute, second, int(fraction[:6].ljust(6, "0")), zone)
    return Found(start, end, (Reading(value, guess),))


def _zone(found: regex.Match[str]) -> tzinfo | None:
    name = found["name"]
    if not name:
        offset = timedelta(hours=int(found["hours"]), minutes=int(found["minutes"] or 0))
        return timezone(-offset if found["sign"] == "-" else offset) if offset.days == 0 else None
    if name.upper() in _OFFSETS and (name.isupper() or name in ("z", "utc", "gmt")):
        return timezone(timedelta(hours=_OFFSETS[name.upper()]))
    with suppress(ZoneInfoNotFoundError, OSError, ValueError):
        return ZoneInfo(_REGIONS.get(name, name)) if name in _REGIONS or "/" in name else None
    return None


def _combined(day: Reading, clock: Reading) -> Reading:
    assert isinstance(day.value, date) and isinstance(clock.value, time)
    value, guesses = datetime.combine(day.value, clock.value), [day.guess, clock.guess]
    if value.utcoffset() != value.replace(fold=1).utcoffset():
        guesses.append("The clocks change at that time. The earlier offset was taken.")
    return Reading(value, " ".join(filter(None, guesses)) or None)
