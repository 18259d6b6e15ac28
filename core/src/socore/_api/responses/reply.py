"""A chat completion, whole or in chunks, as a response and its events."""

import json
import secrets
import time
from typing import Any

from attrs import define, field

from socore._api.responses.request import Translation
from socore._api.responses.tools import TOOL_SEARCH
from socore._api.wire import Json
from socore._errors import CoreError

# For each kind of output item: the prefix of its id, and the stem of the events that carry its text.
_KINDS = {
    "reasoning": ("rs", "reasoning_text"),
    "message": ("msg", "output_text"),
    "function_call": ("fc", "function_call_arguments"),
    "custom_tool_call": ("ctc", "custom_tool_call_input"),
    "tool_search_call": ("tsc", ""),
}
_CALL_TEXT = {"function_call": "arguments", "custom_tool_call": "input"}


@define
class _Item:
    """The output item that is being written."""

    kind: str
    id: str
    call: Json
    texts: list[str] = field(factory=list)

    def part(self, logprobs: list[Json]) -> Json:
        part = {"type": _KINDS[self.kind][1], "text": "".join(self.texts)}
        return {**part, "annotations": [], "logprobs": logprobs} if self.kind == "message" else part

    def wire(self, status: str, content: list[Json]) -> Json:
        item = {"id": self.id, "type": self.kind, "status": status}
        if self.kind == "tool_search_call":
            arguments = json.loads("".join(self.texts)) if status == "completed" else {}
            return item | {"call_id": self.call["call_id"], "execution": "client", "arguments": arguments}
        if self.call:
            return item | self.call | {_CALL_TEXT[self.kind]: "".join(self.texts)}
        if self.kind == "reasoning":
            return {**item, "summary": [], "content": content}
        return {**item, "role": "assistant", "content": content}


class ResponseBuilder:
    """Each method returns the events that its input gives rise to. The last event holds the response."""

    def __init__(self, translation: Translation) -> None:
        self._origins, self._searches = translation.origins, translation.searches
        self._response: Json = {
            "id": f"resp_{secrets.token_hex(16)}",
            "object": "response",
            "created_at": int(time.time()),
            "model": "",
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "output": [],
            "previous_response_id": None,
            "store": False,
            "usage": None,
            **translation.settings,
            **({"omitted": translation.omitted} if translation.omitted else {}),
        }
        self._events: list[Json] = []
        self._count = 0
        self._item: _Item | None = None
        self._logprobs: list[Json] = []
        self._cut_short = False

    def add(self, chunk: Json) -> list[Json]:
        self._begin(chunk["model"])
        for choice in chunk["choices"]:
            self._add_delta(choice.get("message") or choice["delta"], choice.get("logprobs") or {})
            self._cut_short = self._cut_short or choice.get("finish_reason") == "length"
            if choice.get("delta") == {} and not (choice.get("finish_reason") or choice.get("logprobs")):
                self._emit("in_progress", response=dict(self._response))  # It keeps the stream alive.
        if usage := chunk.get("usage"):
            self._response["usage"] = _usage(usage)
        if "structured_output" in chunk:
            self._response["structured_output"] = report = chunk["structured_output"]
            for document in (report, *report.get("documents", ())):
                for pointer, place in document.get("sources", {}).items():
                    if place["message"] is not None:
                        document["sources"][pointer] = place | {"message": self._origins[place["message"]]}
        return self._take()

    def finish(self) -> list[Json]:
        status = "incomplete" if self._cut_short else "completed"
        if not self._cut_short and (self._item is None or self._item.kind == "reasoning"):
            self._open("message")  # The answer is the empty text.
        self._close(status)
        details = {"reason": "max_output_tokens"} if self._cut_short else None
        self._response |= {"status": status, "incomplete_details": details}
        self._emit(status, response=self._response)
        return self._take()

    def fail(self, error: CoreError) -> list[Json]:
        self._begin("")
        details = {"code": error.code, "message": error.message, "param": error.param}
        # SDKs raise on the key `error`; clients that follow the events' types wait for `response.failed`.
        self._emit("", **details, error=details, type="error")
        # A response's own code comes from a fixed list, on which the SDKs' types insist.
        listed = details | {"code": "server_error" if error.status >= 500 else "invalid_prompt"}
        self._emit("failed", response=self._response | {"status": "failed", "error": listed})
        return self._take()

    def _begin(self, model: str) -> None:
        if not self._count:
            self._response["model"] = model
            self._emit("created", response=dict(self._response))
            self._emit("in_progress", response=dict(self._response))

    def _add_delta(self, delta: Json, logprobs: Json) -> None:
        scored = logprobs.get("content") or []
        self._logprobs += scored
        if reasoning := delta.get("reasoning"):
            self._write("reasoning", reasoning)
        if content := delta.get("content"):
            self._write("message", content, logprobs=scored)
        for call in delta.get("tool_calls") or ():
            kind = "custom_tool_call" if "custom" in call else "function_call"
            given = dict(call.get("custom") or call["function"])
            text = given.pop(_CALL_TEXT[kind], "")
            if call.get("id"):
                searches = self._searches and given == {"name": TOOL_SEARCH}
                self._open("tool_search_call" if searches else kind, call_id=call["id"], **given)
            if self._item and self._item.kind == "tool_search_call":
                self._item.texts.append(text)  # The API has no events for its arguments.
            elif text:
                self._write(kind, text)

    def _open(self, kind: str, **call: str) -> _Item:
        self._close("completed")
        item = self._item = _Item(kind, f"{_KINDS[kind][0]}_{secrets.token_hex(16)}", call)
        self._emit("output_item.added", output_index=self._index, item=item.wire("in_progress", []))
        if not call:
            self._emit("content_part.added", **self._within(item), part=item.part([]))
        return item

    def _write(self, kind: str, text: str, **more: Any) -> None:
        item = self._item if self._item and self._item.kind == kind else self._open(kind)
        item.texts.append(text)
        self._emit(f"{_KINDS[kind][1]}.delta", **self._within(item), delta=text, **more)

    def _close(self, status: str) -> None:
        item, self._item = self._item, None
        if item is None:
            return
        part, done, within = item.part(self._logprobs), f"{_KINDS[item.kind][1]}.done", self._within(item)
        if item.kind == "function_call":
            self._emit(done, **within, name=item.call["name"], arguments=part["text"])
        elif item.kind == "custom_tool_call":
            self._emit(done, **within, input=part["text"])
        elif not item.call:
            self._emit(done, **within, **{key: part[key] for key in ("text", "logprobs") if key in part})
            self._emit("content_part.done", **within, part=part)
        finished = item.wire(status, [part])
        self._emit("output_item.done", output_index=self._index, item=finished)
        self._response["output"] = [*self._response["output"], finished]  # Earlier events keep their list.

    @property
    def _index(self) -> int:
        return len(self._response["output"])

    def _within(self, item: _Item) -> Json:
        place = {"item_id": item.id, "output_index": self._index}
        return place if item.call else place | {"content_index": 0}

    def _emit(self, event: str, /, **fields: Any) -> None:
        self._events.append({"type": f"response.{event}", "sequence_number": self._count, **fields})
        self._count += 1

    def _take(self) -> list[Json]:
        events, self._events = self._events, []
        return events


def _usage(chat: Json) -> Json:
    cached = (chat.get("prompt_tokens_details") or {}).get("cached_tokens", 0)
    reasoning = (chat.get("completion_tokens_details") or {}).get("reasoning_tokens", 0)
    return {
        "input_tokens": chat["prompt_tokens"],
        "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
        "output_tokens": chat["completion_tokens"],
        "output_tokens_details": {"reasoning_tokens": reasoning},
        "total_tokens": chat["total_tokens"],
    }
