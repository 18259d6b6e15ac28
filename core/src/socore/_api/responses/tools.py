"""The tools of a Responses request, as chat's tools."""

from collections.abc import Iterable
from itertools import compress
from typing import Any

from attrs import frozen

from socore._api.wire import Json, refuse, structure

TOOL_SEARCH = "tool_search"
"""A client's search for more tools. The model calls it as a function of this name."""

_NOT_RUN = "this server runs no tools itself, and knows only function, custom and namespace tools"


@frozen(kw_only=True)
class Listing:
    tools: list[Json]


@frozen(kw_only=True)
class _Typed:
    type: str


def read_tools(listings: Iterable[tuple[str, list[Json]]], omitted: list[Json]) -> dict[str, Json]:
    """Return chat's tools by their place in the request, and add to `omitted` those that cannot be run.

    `listings` has each list of tools with its place. A later list replaces the tools that it repeats.
    """
    found: list[tuple[str, str, Json]] = []
    for param, listed in listings:
        for index, flat in enumerate(listed):
            place = f"{param}[{index}]"
            if is_client_search(flat):
                described = {key: flat.get(key) for key in ("description", "parameters")}
                found.append((param, place, described | {"type": "function", "name": TOOL_SEARCH}))
            elif (kind := structure(flat, _Typed, place).type) in ("function", "custom", "namespace"):
                found.append((param, place, flat))
            else:
                omitted.append({"param": place, "type": kind, "reason": f"Left out: {_NOT_RUN}."})
    latest = {name: param for param, _, flat in found for name in _names(flat)}
    tools = {}
    for param, place, flat in found:
        kept = [latest[name] == param for name in _names(flat)]
        if all(kept):
            tools[place] = _tool(flat, place)
        elif any(kept):
            tools[place] = _tool(flat | {"tools": list(compress(flat["tools"], kept))}, place)
    return tools


def is_client_search(flat: Json) -> bool:
    return flat.get("type") == TOOL_SEARCH and flat.get("execution") == "client"


def read_tool_choice(choice: str | Json) -> Any:
    if isinstance(choice, str):
        return choice
    if choice.get("type") != "allowed_tools":
        return _tool(choice, "tool_choice")
    listed = structure(choice, Listing, "tool_choice").tools
    tools = list(read_tools([("tool_choice.tools", listed)], []).values())
    return {"type": "allowed_tools", "allowed_tools": {"mode": choice.get("mode"), "tools": tools}}


def without_type(flat: Json) -> Json:
    return {key: value for key, value in flat.items() if key != "type"}


def _tool(flat: Json, param: str) -> Json:
    kind = flat.get("type")
    if kind not in ("function", "custom", "namespace"):
        refuse(f"{param}.type", f"is {kind!r:.80}: {_NOT_RUN}", "unsupported_parameter")
    return flat if kind == "namespace" else {"type": kind, kind: without_type(flat)}


def _names(flat: Json) -> list[str]:
    """The name of a tool, or those of a namespace's tools. What is malformed is refused later, by chat."""
    if not isinstance(members := flat.get("tools"), list):
        return [str(flat.get("name"))]
    return [f"{flat.get('name')}.{one.get('name') if isinstance(one, dict) else one}" for one in members]
