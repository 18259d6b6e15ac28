"""The flags of `core learn`."""

import math
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

N = TypeVar("N", int, float)

TAGGER = "FacebookAI/roberta-base"
EMBEDDERS = ["sentence-transformers/all-mpnet-base-v2", "sentence-transformers/all-MiniLM-L12-v2"]


def add(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s INPUT... --schema FILE [--column NAME] -o FOLDER [flags]"
    parser.epilog = (
        "A row's labels are its `expected` record, or its columns that are named like fields. "
        "After a kill, the same command goes on from where it was."
    )
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="Labelled rows, or a corrected output.")
    add("--schema", required=True, metavar="FILE", help="A JSON or YAML file, or module:PydanticModel.")
    add("-o", "--output", required=True, type=Path, metavar="FOLDER", help="Its name is the task's.")
    add(
        "--precision",
        type=_above_zero(float, 1),
        default=0.9,
        metavar="P",
        help="The share of the unmarked values that must be right. (default: 0.9)",
    )
    add("--minutes", type=_above_zero(float), default=15, metavar="N", help="The budget. (default: 15)")
    add("--ignore-punctuation", action="store_true", help="Compare texts by their letters and digits.")

    add = parser.add_argument_group("Reading").add_argument
    add("--column", metavar="NAME", help="The column that has the text.")
    add("--encoding", type=_encoding, metavar="NAME", help="Of text files. Unset, it is detected.")
    add("--locale", type=_locale, metavar="TAG", help="How numbers and dates are written, as in de-DE.")
    add("--limit", type=_above_zero(int), metavar="N", help="Take only the first N rows.")

    add = parser.add_argument_group("Methods").add_argument
    add("--method", choices=("encoders", "adapter"), help="Try only this one against the model as it came.")
    add("--tagger", default=TAGGER, metavar="MODEL", help=f"Finds copied values. (default: {TAGGER})")
    add(
        "--embedders",
        nargs="+",
        default=EMBEDDERS,
        metavar="MODEL",
        help=f"Choose among options. (default: {' '.join(EMBEDDERS)})",
    )


def _above_zero(kind: Callable[[str], N], most: float = math.inf) -> Callable[[str], N]:
    def number(text: str) -> N:
        value = kind(text)
        if not (0 < value <= most and math.isfinite(value)):
            bound = f" and at most {most}" if math.isfinite(most) else ""
            raise ArgumentTypeError(f"must be above 0{bound}, not {text!r}")
        return value

    return number


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ArgumentTypeError(f"{name!r} is not a text encoding") from None
    return name


def _locale(tag: str) -> str:
    from socore.app import Conventions

    try:
        Conventions.of_locale(tag)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None
    return tag
