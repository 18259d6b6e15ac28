"""GET /openapi.json. Request bodies are described from the classes that read them."""

import math
from collections.abc import Iterable
from typing import Annotated, Any, Literal

import attrs

from socore._api.chat.messages import Conversation
from socore._api.chat.tools import ToolFields
from socore._api.requests import (
    ChatRequest,
    CheckRequest,
    CompletionRequest,
    DetokenizeRequest,
    TokenizeRequest,
)
from socore._api.responses.request import CHAT_ONLY, ResponsesRequest
from socore._api.wire import Closed, Json, options_by_kind
from socore._plugins.route import Route

_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}
_BODIES: dict[str, type] = {
    "/v1/chat/completions": ChatRequest,
    "/v1/completions": CompletionRequest,
    "/v1/responses": ResponsesRequest,
    "/v1/responses/input_tokens": ResponsesRequest,
    "/v1/structured_outputs/check": CheckRequest,
    "/tokenize": TokenizeRequest,
    "/detokenize": DetokenizeRequest,
}
# A chat request holds these as plain JSON, and they are read when its prompt is made.
_READ_LATER = {one.name: one.type for cls in (Conversation, ToolFields) for one in attrs.fields(cls)}
_TEXT, _TEXT_OR_NULL = {"type": "string"}, {"type": ["string", "null"]}
_DETAILS = {"message": _TEXT, "type": _TEXT, "param": _TEXT_OR_NULL, "code": _TEXT_OR_NULL, "pointer": _TEXT}
_ERROR = {"type": "object", "properties": {"error": {"type": "object", "properties": _DETAILS}}}


def describe_api(version: str, routes: Iterable[Route], *, keyed: bool) -> Json:
    """`keyed` says whether the server needs an API key."""
    schemas, paths = _Schemas(), {}
    for route in routes:
        security: Json = {"security": [{"key": []}]} if keyed and not route.open else {}
        paths[route.path] = {route.method.lower(): _operation(route.path, schemas) | security}
    return {
        "openapi": "3.1.0",
        "info": {"title": "core", "version": version},
        "paths": paths,
        "components": {
            "schemas": schemas.named | {"Error": _ERROR},
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(path: str, schemas: "_Schemas") -> Json:
    reply: Json = {"text/plain": {"schema": _TEXT}} if path == "/metrics" else _json({"type": "object"})
    operation: Json = {"operationId": path.removeprefix("/v1").strip("/").replace("/", "_").replace(".", "_")}
    if body := _BODIES.get(path):
        operation["requestBody"] = {"required": True, "content": _json(schemas.of(body))}
        if path.endswith(("completions", "responses")):
            reply["text/event-stream"] = {"schema": _TEXT}
    return operation | {
        "responses": {
            "200": {"description": "The reply.", "content": reply},
            "default": {"description": "An error.", "content": _json(_reference("Error"))},
        }
    }


def _json(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}


def _reference(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


class _Schemas:
    """Turns the annotations that `wire.structure` reads into JSON Schema."""

    def __init__(self) -> None:
        self.named: Json = {}
        self._names: dict[type, str] = {}

    def of(self, annotation: Any) -> Json:
        if annotation is Any:
            return {}
        options = [self._option(kind, *option) for kind, option in options_by_kind(annotation).items()]
        return {"anyOf": options} if len(options) > 1 else options[0]

    def _option(self, kind: type, origin: Any, arguments: tuple[Any, ...]) -> Json:
        if origin is Annotated:
            highest = {"maximum": arguments[1].high} if arguments[1].high < math.inf else {}
            return {"type": _TYPES[kind], "minimum": arguments[1].low} | highest
        if origin is Literal:
            return {"type": "string", "enum": list(arguments)}
        if origin is list:
            return {"type": "array", "items": self.of(arguments[0])}
        if origin is dict:
            return {"type": "object", "additionalProperties": self.of(arguments[1])}
        return (
            _reference(self._names.get(origin) or self._add(origin))
            if kind is dict
            else {"type": _TYPES[kind]}
        )

    def _add(self, cls: Any) -> str:
        name = cls.__name__
        if name.startswith("_"):  # Such a name is unique only within its module.
            name = cls.__module__.rpartition(".")[2].title() + name[1:]
        self._names[cls] = name
        fields = attrs.fields_dict(cls)
        if cls is ResponsesRequest:
            passed = attrs.fields_dict(ChatRequest)
            fields = {key: one for key, one in passed.items() if key not in CHAT_ONLY} | fields
        types = {key: one.type for key, one in fields.items()}
        if issubclass(cls, ChatRequest):
            types |= _READ_LATER
        required = [key for key, one in fields.items() if one.default is attrs.NOTHING]
        properties = {key: self._field(types[key], one.default) for key, one in fields.items()}
        closed = {"additionalProperties": False} if issubclass(cls, Closed) else {}
        self.named[name] = {"type": "object", "properties": properties, "required": required, **closed}
        return str(name)

    def _field(self, annotation: Any, default: object) -> Json:
        """A null stands for a field left out."""
        schema = self.of(annotation)
        if default is attrs.NOTHING:
            return schema
        shown = {"default": default} if type(default) in _TYPES else {}
        return {"anyOf": [*schema.get("anyOf", [schema]), {"type": "null"}], **shown}
