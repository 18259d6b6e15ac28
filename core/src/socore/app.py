"""What a plugin that adds a command is written against. Importing it is cheap."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from socore._app.output import OutputFile, replacing
from socore._app.window import run_in_order
from socore._cli.flags import add_flags, read_flags
from socore._cli.table import format_table
from socore._config.files import JsonLine, parse_json_lines, read_data, read_json_lines

if TYPE_CHECKING:
    from socore._constraints.analysis.schema import remarks, standardised, validator
    from socore._constraints.coverage import SchemaWalker
    from socore._values import Conventions, forms
    from socore._values import find as find_values
    from socore._values import read as read_value

__all__ = [
    "Conventions",
    "JsonLine",
    "OutputFile",
    "SchemaWalker",
    "add_flags",
    "find_values",
    "format_table",
    "forms",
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
    **{name: f"_constraints.analysis.schema:{name}" for name in ("remarks", "standardised", "validator")},
    "SchemaWalker": "_constraints.coverage:SchemaWalker",
    "Conventions": "_values:Conventions",
    "find_values": "_values:find",
    "forms": "_values:forms",
    "read_value": "_values:read",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return resolve_name(f"socore.{_LAZY[name]}")
