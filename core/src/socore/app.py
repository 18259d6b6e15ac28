"""What a plugin that adds a command is written against. Importing it is cheap."""

from importlib import import_module
from typing import TYPE_CHECKING

from socore._app.output import OutputFile, replacing
from socore._app.scoring import Comparison, comparable, compare, pair_up
from socore._app.window import run_in_order
from socore._cli.flags import add_flags, read_flags
from socore._cli.table import format_table
from socore._config.files import JsonLine, parse_json_lines, read_data, read_json_lines

if TYPE_CHECKING:
    from socore._app.remote import HttpError, Remote
    from socore._constraints.analysis.schema import remarks, standardised, validator
    from socore._constraints.coverage import SchemaWalker
    from socore._values import Conventions, forms
    from socore._values import find as find_values
    from socore._values import read as read_value

__all__ = [
    "Comparison",
    "Conventions",
    "HttpError",
    "JsonLine",
    "OutputFile",
    "Remote",
    "SchemaWalker",
    "add_flags",
    "comparable",
    "compare",
    "find_values",
    "format_table",
    "forms",
    "pair_up",
    "parse_json_lines",
    "read_data",
    "read_flags",
    "read_json_lines",
    "read_value",
    "remarks",
    "replacing",
    "run_in_order",
    "standardised",
    "validator",
]

_LAZY = {
    **dict.fromkeys(("HttpError", "Remote"), "_app.remote"),
    **dict.fromkeys(("remarks", "standardised", "validator"), "_constraints.analysis.schema"),
    **dict.fromkeys(("Conventions", "find_values", "forms", "read_value"), "_values"),
    "SchemaWalker": "_constraints.coverage",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"socore.{_LAZY[name]}"), name.partition("_value")[0])
