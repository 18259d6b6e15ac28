"""A request's tools, and which of them the reply may or must call."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any
from typing import Literal as OneOf

from attrs import evolve, field, frozen

from socore._api.chat.custom import InputFormat, as_function
from socore._api.wire import Json, refuse, structure
from socore._config.suggest import nearest
from socore._constraints.analysis.schema import standardised, validator
from socore._plugins.constraint import Constraint, JsonSchema, Literal

# Wider than OpenAI's rule, for names such as MCP's. No format has to escape any of these characters.
_NAME = re.compile(r"[\w.:/ -]{1,128}")
_NAME_RULE = "must be 1 to 128 letters, digits, spaces or any of `_-.:/`"
_ANNOTATIONS = {"title", "description", "$schema"}
_EMPTY_OBJECT = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}


@frozen
class Tool:
    name: str
    """As the model writes it, after the namespace and a dot if there is one."""
    definition: Json
    """A function as the client wrote it, which is what templates read."""
    arguments: Constraint
    """A `JsonSchema` or a `Literal`, unless the tool is a custom one with a Lark grammar."""
    custom: bool = False
    namespace: str = ""

    @property
    def own_name(self) -> str:
        return self.name.removeprefix(f"{self.namespace}.") if self.namespace else self.name

    def takes(self, arguments: str) -> bool:
        if not isinstance(self.arguments, JsonSchema):
            return self.arguments == Literal(arguments)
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


@frozen(kw_only=True)
class _Named:
    name: str
    namespace: str = ""


@frozen(kw_only=True)
class _Function:
    name: str
    description: str = ""
    parameters: Json | list[Any] = field(factory=dict)


@frozen(kw_only=True)
class _Custom:
    name: str
    description: str = ""
    format: InputFormat = field(factory=InputFormat)


@frozen(kw_only=True)
class _NamespaceTool:
    """A tool in a namespace. Its other fields stand beside `type`, or under it as in `_Tool`."""

    type: OneOf["function", "custom"]


@frozen(kw_only=True)
class _Namespace:
    name: str
    description: str = ""
    tools: list[Json]


@frozen(kw_only=True)
class _Tool:
    type: OneOf["function", "custom", "namespace"] = "function"
    function: _Function | None = None
    custom: _Custom | None = None


@frozen(kw_only=True)
class _Reference:
    type: OneOf["function", "custom", "namespace"] = "function"
    function: _Named | None = None
    custom: _Named | None = None
    name: str | None = None
    """Of a namespace."""


@frozen
class _Allowed:
    mode: OneOf["auto", "required"]
    tools: list[_Reference]


@frozen
class _Choice:
    type: OneOf["function", "custom", "allowed_tools"] = "function"
    function: _Named | None = None
    custom: _Named | None = None
    allowed_tools: _Allowed | None = None


@frozen
class ToolFields:
    tools: list[_Tool] = field(factory=list)
    tool_choice: OneOf["none", "auto", "required", "any"] | _Choice = "auto"


def count_tools(wire: list[Json]) -> int:
    """Count each tool in a namespace, before any is read."""
    groups = (tool.get("tools") if tool.get("type") == "namespace" else None for tool in wire)
    return sum(max(len(group), 1) if isinstance(group, list) else 1 for group in groups)


def read_toolbox(wire: list[Json] | None, tool_choice: object, parallel: bool) -> Toolbox:
    request = structure({"tools": wire, "tool_choice": tool_choice}, ToolFields)
    tools: dict[str, Tool] = {}
    for index, (given, raw) in enumerate(zip(request.tools, wire or (), strict=True)):
        for tool, param in _tools(given.type, raw, f"tools[{index}]"):
            if not _NAME.fullmatch(tool.own_name):
                refuse(f"{param}.name", _NAME_RULE)
            if tools.setdefault(tool.name, tool) is not tool:
                refuse(f"{param}.name", f"repeats the name {tool.name!r}")
    listed = allowed = tuple(tools.values())
    match request.tool_choice:
        case "none":
            return Toolbox()
        case "auto" | "required" | "any" as mode:
            pass
        case _Choice("function", function=_Named() as name) | _Choice("custom", custom=_Named() as name):
            named = _named(name, tools, f"tool_choice.{request.tool_choice.type}.name")
            return Toolbox(listed=(named,), callable=(named,), must_call=True)
        case _Choice("allowed_tools", allowed_tools=_Allowed(mode, permitted)):
            allowed = tuple({tool.name: tool for one in permitted for tool in _referred(one, tools)}.values())
        case _Choice(kind):
            refuse(f"tool_choice.{kind}", "is required")
    if mode != "auto" and not allowed:
        refuse("tool_choice", "requires a call, but there are no tools")
    return Toolbox(listed=listed, callable=allowed, must_call=mode != "auto", parallel=parallel)


def _tools(kind: str, raw: Json, param: str) -> Iterator[tuple[Tool, str]]:
    """Yield the tools in one item of `tools`, each with its place."""
    if kind != "namespace":
        param = f"{param}.{kind}"
        if raw.get(kind) is None:
            refuse(param, "is required")
        yield _tool(kind, raw[kind], param), param
        return
    namespace = structure(raw, _Namespace, param)
    if not _NAME.fullmatch(namespace.name):
        refuse(f"{param}.name", _NAME_RULE)
    for index, member in enumerate(namespace.tools):
        place = f"{param}.tools[{index}]"
        if member.get(kind := structure(member, _NamespaceTool, place).type) is not None:
            member, place = member[kind], f"{place}.{kind}"
        tool = _tool(kind, member, place)
        # The namespace is described once, with the first of its tools.
        words = ["" if index else namespace.description, member.get("description")]
        name = f"{namespace.name}.{tool.name}"
        function = {key: value for key, value in tool.definition["function"].items() if key != "type"}
        function |= {"name": name, "description": "\n".join(filter(None, words))}
        definition = tool.definition | {"function": function}
        yield evolve(tool, name=name, definition=definition, namespace=namespace.name), place


def _tool(kind: str, raw: Json, param: str) -> Tool:
    if kind == "custom":
        custom = structure(raw, _Custom, param)
        parameters, arguments = as_function(custom.format, f"{param}.format")
        shown = {"name": custom.name, "description": custom.description, "parameters": parameters}
        return Tool(custom.name, {"type": "function", "function": shown}, arguments, custom=True)
    function = structure(raw, _Function, param)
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


def _referred(reference: _Reference, tools: Mapping[str, Tool]) -> list[Tool]:
    param = "tool_choice.allowed_tools.tools"
    if reference.type == "namespace":
        members = [tool for tool in tools.values() if tool.namespace and tool.namespace == reference.name]
        return members or refuse(param, f"names {reference.name!r:.130}, which is no namespace in `tools`")
    named = reference.function if reference.type == "function" else reference.custom
    return [_named(named or refuse(param, f"has an item with no `{reference.type}`"), tools, param)]


def _named(named: _Named, tools: Mapping[str, Tool], param: str) -> Tool:
    """A tool in a namespace answers to its own name too, unless another has the same."""
    name = qualified(named.name, named.namespace)
    found = [tools[name]] if name in tools else [tool for tool in tools.values() if tool.own_name == name]
    if len(found) > 1:
        refuse(param, f"names a tool that is in several namespaces. Write {found[0].name!r} or the like")
    if not found:
        refuse(param, f"names {name[:128]!r}, which is not in `tools`. {nearest(name, tools)}")
    return found[0]


def qualified(name: str, namespace: str) -> str:
    return f"{namespace}.{name}" if namespace else name
