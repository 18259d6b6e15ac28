"""Custom tools, whose input is text. A model knows only functions, so it sees one of a single string."""

import json
import re
from typing import Literal as OneOf

from attrs import frozen

from socore._api.literals import concat
from socore._api.wire import Json, refuse
from socore._constraints.analysis.grammar import GrammarString
from socore._errors import ConstraintError
from socore._plugins.constraint import Constraint, JsonSchema, Literal
from socore._regex.parser import parse

KEY = "input"

_OPENING = re.compile(rf'\s*\{{\s*"{KEY}"\s*:\s*"')
# Whole characters only: an escape, or a pair of them for a surrogate pair, may be split between two pieces.
_CHARACTERS = re.compile(r'(?:[^"\\]+|\\[^u]|\\u(?![dD][89abAB])\w{4}|\\u\w{4}\\u\w{4})*+')


@frozen(kw_only=True)
class _Grammar:
    syntax: OneOf["lark", "regex"]
    definition: str


@frozen(kw_only=True)
class InputFormat:
    """Chat has the grammar under `grammar`, and Responses beside `type`."""

    type: OneOf["text", "grammar"] = "text"
    grammar: _Grammar | None = None
    syntax: OneOf["lark", "regex"] | None = None
    definition: str | None = None


def as_function(form: InputFormat, param: str) -> tuple[Json, Constraint]:
    """Return the parameters that the model is shown, and the constraint on the arguments."""
    syntax, definition = form.syntax, form.definition
    if form.grammar:
        syntax, definition, param = form.grammar.syntax, form.grammar.definition, f"{param}.grammar"
    if form.type == "text":
        if definition is not None:
            refuse(param, 'has a grammar, so it needs the type "grammar"')
        return _parameters(description="Free text."), JsonSchema(_parameters(), param=param)
    if syntax is None or definition is None:
        refuse(param, "needs a grammar's `syntax` and `definition`")
    param += ".definition"
    if syntax == "lark":
        value = GrammarString(definition, "lark", param=param)
        shown = _parameters(description=f"Text in this Lark grammar:\n{definition}")
        return shown, concat(Literal(f'{{"{KEY}": '), value, Literal("}"))
    try:
        parse(definition)  # Alone, so that no stray bracket can pair with those around it.
    except ConstraintError as error:
        error.param = param
        raise
    shown = _parameters(description=f"Text that matches this regex: {definition}")
    return shown, JsonSchema(_parameters(pattern=f"^(?:{definition})$"), param=param)


def _parameters(**keywords: str) -> Json:
    properties = {KEY: {"type": "string", **keywords}}
    return {"type": "object", "properties": properties, "required": [KEY], "additionalProperties": False}


class InputReader:
    """Takes the input out of a call's arguments as they arrive."""

    def __init__(self) -> None:
        self._held = ""
        self._begun = False

    def feed(self, arguments: str) -> str:
        self._held += arguments
        if not self._begun:
            if not (opening := _OPENING.match(self._held)):
                return ""
            self._held, self._begun = self._held[opening.end() :], True
        whole = match[0] if (match := _CHARACTERS.match(self._held)) else ""
        self._held = self._held[len(whole) :]
        return str(json.loads(f'"{whole}"'))
