"""The flags of both commands."""

import json
import os
import re
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any

_ADDITIONS = ("confidence", "overrides", "sources")
_SCHEMA = "A JSON Schema in a JSON or YAML file, or module:PydanticModel."


def add_extract_flags(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s INPUT... (--schema FILE | --task FOLDER) -o OUT [flags]"
    parser.epilog = (
        "Running it again reads what is new, changed or failed, and keeps what people typed in the output. "
        "The exit status is 1 if any document has an error."
    )
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="Documents, images, tables or folders.")
    add("--schema", metavar="FILE", help=_SCHEMA)
    add("-o", "--output", required=True, type=Path, metavar="OUT", help="A .xlsx, .csv or .jsonl file.")
    add("--rows", metavar="FIELD", help="A row for each item of this list, with the record's other fields.")
    add("--add", nargs="+", action="extend", default=[], choices=_ADDITIONS, help="More about each field.")
    _add_shared_flags(parser)


def add_eval_flags(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s INPUT... [--schema FILE --column NAME] [flags]"
    parser.epilog = (
        "A row's labels are its `expected` record, or its columns that are named like fields. "
        "Without --column, each row brings its own `messages`, and may bring its own `schema`."
    )
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="Labelled rows, or a corrected output.")
    add("--schema", metavar="FILE", help=_SCHEMA)
    add("--precision", type=_share, default=0.9, metavar="P", help="To find a threshold for. (default: 0.9)")
    add("--misses", type=_positive, default=10, metavar="N", help="How many to show. (default: 10)")
    add("--ignore-punctuation", action="store_true", help="Compare texts by their letters and digits.")
    add("--json", action="store_true", help="Print JSON.")
    _add_shared_flags(parser)


def _add_shared_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("Reading").add_argument
    add("--column", metavar="NAME", help="The inputs are tables, and this column has the text.")
    add("--encoding", type=_encoding, metavar="NAME", help="Of text files. Unset, it is detected.")
    add("--locale", type=_locale, metavar="TAG", help="How numbers and dates are written, as in de-DE.")
    add("--limit", type=_positive, metavar="N", help="Take only the first N documents or rows.")
    add("--split-on", type=_pattern, metavar="REGEX", help="Begin a new part wherever this matches.")
    add("--part-size", type=_positive, metavar="N", help="Split texts of more than N characters.")

    add = parser.add_argument_group("Asking").add_argument
    add("--instructions", metavar="TEXT", help="What to tell the model before the schema.")
    add("--quote", action="store_true", help="Make every plain string and number a quote from the text.")
    add(
        "--max-tokens",
        type=_positive,
        metavar="N",
        help="For a reply. Unset, a quarter of the context, up to 4096.",
    )
    add("--extra-body", type=_json_object, default={}, metavar="JSON", help="More fields for every request.")
    add("--url", help="Ask this core server, and load no model.")
    add("--api-key", default=os.environ.get("CORE_API_KEY"), metavar="KEY", help="Also CORE_API_KEY.")
    add("--timeout", type=_seconds, default=600, metavar="SECONDS", help="For --url. (default: 600)")
    add("--retries", type=_count, default=5, metavar="N", help="After a passing fault of --url. (default: 5)")
    add("--concurrency", type=_positive, metavar="N", help="Requests at once. Unset, --max-num-seqs.")

    group = parser.add_argument_group("Choosing among an enum's options")
    add, add_source = group.add_argument, group.add_mutually_exclusive_group().add_argument
    add("--decide", action="store_true", help="Pick the likeliest whole option. Priors imply it.")
    add_source("--priors", type=Path, metavar="FILE", help="Divide by the priors that were saved here.")
    add_source("--estimate-priors", type=_positive, metavar="N", help="Divide by the mean over N texts.")
    add("--priors-from", type=Path, metavar="INPUT", help="Take those texts from here, not from the inputs.")
    add("--shares", type=Path, metavar="FILE", help="How common you expect each option to be. Unset, equal.")
    add("--save-priors", type=Path, metavar="FILE", help="Keep the estimate, as JSON.")


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"must be a whole number of 1 or more, not {text!r}")
    return int(text)


def _count(text: str) -> int:
    return 0 if text == "0" else _positive(text)


def _seconds(text: str) -> float:
    if not re.fullmatch(r"\d*\.?\d+", text) or not float(text):
        raise ArgumentTypeError(f"must be a number of seconds above 0, not {text!r}")
    return float(text)


def _locale(tag: str) -> str:
    from socore.app import Conventions

    try:
        Conventions.of_locale(tag)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None
    return tag


def _share(text: str) -> float:
    if not re.fullmatch(r"\d*\.?\d+", text) or not 0 < float(text) <= 1:
        raise ArgumentTypeError(f"must be above 0 and at most 1, not {text!r}")
    return float(text)


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ArgumentTypeError(f"{name!r} is not a text encoding") from None
    return name


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text, re.MULTILINE)
    except re.error as error:
        raise ArgumentTypeError(f"is not a regular expression: {error}") from None


def _json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError as error:
        raise ArgumentTypeError(f"is not JSON: {error}") from None
    if not isinstance(value, dict) or not isinstance(value.get("structured_outputs", {}), dict):
        raise ArgumentTypeError("must be a JSON object, and so must its `structured_outputs`")
    if value.get("stream"):
        raise ArgumentTypeError("cannot ask for a stream")
    return value
