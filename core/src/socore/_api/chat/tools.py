"""A request's tools, and which of them the reply may or must call."""

import json
import re
from collections.abc import Mapping
from typing import Any
from typing import Literal as OneOf

from attrs import field, frozen

from socore._api.wire import Json, refuse, structure
from socore._config.suggest import nearest
from socore._constraints.analysis.schema import standardised, validator
from socore._plugins.constraint import JsonSchema, Literal

# Wider than OpenAI's rule, for names such as MCP's. No format has to escape any of these characters.
_NAME = re.compile(r"[\w.:/ -]{1,128}")
_ANNOTATIONS = {"title", "description", "$schema"}
_EMPTY_OBJECT = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}


@frozen
class Tool:
    name: str
    definition: Json
    """The tool as the client wrote it, which is what templates read."""
    arguments: JsonSchema | Literal

    def takes(self, arguments: str) -> bool:
        if isinstance(self.arguments, Literal):
            return arguments == self.arguments.text
        try:
            return bool(validator(self.arguments.schema).is_valid(json.loads(arguments)))
        except (ValueError, RecursionError):
            return False


@frozen(kw_only=True)
class Toolbox:
    listed: tuple[Tool, ...] = ()
    """The tools that the prompt lists."""
    callable: tuple[Tool, ...] = ()
    must_call: bool = False
    parallel: bool = False


@frozen
class _Function:
    name: str
    description: str = ""
    parameters: Json | list[Any] = field(factory=dict)


@frozen
class _Tool:
    function: _Function
    type: OneOf["function"] = "function"


@frozen
class _Allowed:
    mode: OneOf["auto", "required"]
    tools: list[_Tool]


@frozen
class _Choice:
    type: OneOf["function", "allowed_tools"] = "function"
    function: _Function | None = None
    allowed_tools: _Allowed | None = None


@frozen
class _Request:
    tools: list[_Tool] = field(factory=list)
    tool_choice: OneOf["none", "auto", "required"] | _Choice = "auto"


def read_toolbox(wire: list[Json] | None, tool_choice: object, parallel: bool) -> Toolbox:
    request = structure({"tools": wire, "tool_choice": tool_choice}, _Request)
    tools: dict[str, Tool] = {}
    for index, (given, raw) in enumerate(zip(request.tools, wire or (), strict=True)):
        param = f"tools[{index}].function"
        if given.function.name in tools:
            refuse(f"{param}.name", f"repeats the name {given.function.name!r}")
        tools[given.function.name] = _tool(given.function, raw["function"], param)
    listed = allowed = tuple(tools.values())
    match request.tool_choice:
        case "none":
            return Toolbox()
        case "auto" | "required" as mode:
            pass
        case _Choice("function", function=_Function(name)):
            named = _named(name, tools, "tool_choice.function.name")
            return Toolbox(listed=(named,), callable=(named,), must_call=True)
        case _Choice("allowed_tools", allowed_tools=_Allowed(mode, permitted)):
            names = dict.fromkeys(tool.function.name for tool in permitted)
            allowed = tuple(_named(name, tools, "tool_choice.allowed_tools.tools") for name in names)
        case _Choice(kind):
            refuse(f"tool_choice.{kind}", "is required")
    if mode == "required" and not allowed:
        refuse("tool_choice", "requires a call, but there are no tools")
    return Toolbox(listed=listed, callable=allowed, must_call=mode == "required", parallel=parallel)


def _tool(function: _Function, raw: Json, param: str) -> Tool:
    if not _NAME.fullmatch(function.name):
        refuse(f"{param}.name", "must be 1 to 128 letters, digits, spaces or any of `_-.:/`")
    if isinstance(function.parameters, list) and function.parameters:  # PHP writes an empty object as [].
        refuse(f"{param}.parameters", "must be an object, not an array")
    schema = function.parameters if isinstance(function.parameters, dict) else {}
    if raw.get("parameters") is not None:  # Templates loop over `properties` and `required`.
        raw = raw | {"parameters": standardised(schema)}
    definition = {
        "type": "function",
        "function": {key: item for key, item in raw.items() if item is not None},
    }
    return Tool(function.name, definition, _arguments(schema, f"{param}.parameters"))


def _arguments(schema: Json, param: str) -> JsonSchema | Literal:
    standard = standardised(schema)
    kind = standard.get("type", "object")
    if "object" not in (kind if isinstance(kind, list) else [kind]):
        refuse(param, 'must be a schema of type "object"')
    keywords = {key: value for key, value in standard.items() if key not in _ANNOTATIONS}
    # A bare {"type": "object"} takes any keys. With an empty `properties`, or nothing at all, it takes none.
    if keywords != {"type": "object"} and _EMPTY_OBJECT | keywords == _EMPTY_OBJECT:
        return Literal("{}", param=param)
    if "$ref" in schema and "/draft-0" in str(schema.get("$schema")):
        # These dialects pass over whatever stands beside a `$ref`, and would pass over the type.
        kept = {key: value for key, value in schema.items() if key not in ("$ref", "allOf")}
        schema = kept | {"allOf": [{"$ref": schema["$ref"]}]}
    if schema.get("nullable") is True:  # The arguments are an object, whatever else the schema allows.
        schema = schema | {"nullable": False}
    return JsonSchema(
        schema if standard.get("type") == "object" else schema | {"type": "object"}, param=param
    )


def _named(name: str, tools: Mapping[str, Tool], param: str) -> Tool:
    if name not in tools:
        refuse(param, f"names {name[:128]!r}, which is not in `tools`. {nearest(name, tools)}")
    return tools[name]
