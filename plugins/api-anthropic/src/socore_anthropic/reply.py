"""A chat reply as a message, whole or as events."""

import secrets
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from typing import Any

import msgspec
from attrs import frozen

from socore_anthropic.errors import relocated
from socore_anthropic.signatures import sign
from socore_anthropic.translation import Translation
from socore_anthropic.wire import Json

_PING_SECONDS = 10.0


@frozen
class Writer:
    translation: Translation
    prompt_tokens: int
    fills_context: bool
    """The context runs out before `max_tokens` does."""

    def whole(self, reply: Json) -> bytes:
        (choice,) = reply["choices"]
        if self._only_caches:
            return msgspec.json.encode(self._message(reply) | self._stop(choice) | self._summary(reply))
        message, blocks = choice["message"], list[Json]()
        if thinking := message.get("reasoning"):
            shown, omitted = ("", thinking) if self._omits_thinking else (thinking, "")
            blocks.append({"type": "thinking", "thinking": shown, "signature": sign(omitted)})
        if message["content"]:
            blocks.append({"type": "text", "text": message["content"]})
        for call in message.get("tool_calls", ()):
            blocks.append(_tool_use(call) | {"input": _input(call["function"]["arguments"])})
        ending = self._stop(choice) | self._summary(reply)
        return msgspec.json.encode(self._message(reply) | {"content": blocks} | ending)

    async def events(self, chunks: AsyncGenerator[Json, None]) -> AsyncGenerator[Json, None]:
        blocks, stop, started = _Blocks(self._omits_thinking), {}, False
        last_sent = time.monotonic()
        with relocated(self.translation.places):
            async with aclosing(chunks):
                async for chunk in chunks:
                    if not started:
                        started = True
                        yield {"type": "message_start", "message": self._message(chunk)}
                    for choice in chunk["choices"]:
                        events = [] if self._only_caches else list(blocks.feed(choice["delta"]))
                        if choice["finish_reason"]:
                            stop = self._stop(choice)
                        elif not events and (
                            not choice["delta"] or time.monotonic() - last_sent > _PING_SECONDS
                        ):
                            events = [
                                {"type": "ping"}
                            ]  # The prompt is being read, or the thinking is omitted.
                        for event in events:
                            yield event
                            last_sent = time.monotonic()
        for event in blocks.close():
            yield event
        yield {"type": "message_delta", "delta": stop} | self._summary(chunk)
        yield {"type": "message_stop"}

    @property
    def _only_caches(self) -> bool:
        return self.translation.request.max_tokens == 0

    @property
    def _omits_thinking(self) -> bool:
        thinking = self.translation.request.thinking
        return thinking is not None and thinking.display == "omitted"

    def _message(self, reply: Json) -> Json:
        return {
            "id": f"msg_{secrets.token_hex(16)}",
            "type": "message",
            "role": "assistant",
            "model": reply["model"],
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": {"input_tokens": self.prompt_tokens, "output_tokens": 0},
            **({"omitted": self.translation.omitted} if self.translation.omitted else {}),
        }

    def _stop(self, choice: Json) -> Json:
        sequence = None
        if choice["finish_reason"] == "length" or self._only_caches:
            reason = "model_context_window_exceeded" if self.fills_context else "max_tokens"
        elif choice["finish_reason"] == "tool_calls":
            reason = "tool_use"
        else:
            sequence = choice.get("stop_reason")
            reason = "stop_sequence" if sequence else "end_turn"
        return {"stop_reason": reason, "stop_sequence": sequence}

    def _summary(self, reply: Json) -> Json:
        usage = reply["usage"]
        cached = usage["prompt_tokens_details"]["cached_tokens"]
        summary: Json = {
            "usage": {
                "input_tokens": usage["prompt_tokens"] - cached,
                "cache_read_input_tokens": cached,
                "cache_creation_input_tokens": 0,
                "output_tokens": 0 if self._only_caches else usage["completion_tokens"],
                "output_tokens_details": {
                    "thinking_tokens": 0
                    if self._only_caches
                    else usage["completion_tokens_details"]["reasoning_tokens"]
                },
                "forward_passes": usage["forward_passes"],
            }
        }
        if (report := reply.get("structured_output")) and not self._only_caches:
            summary["structured_output"] = self._placed(report)
        return summary

    def _placed(self, report: Json) -> Json:
        """Make the report's quotes count the client's messages."""
        placed = dict(report)
        if "documents" in report:
            placed["documents"] = [self._placed(document) for document in report["documents"]]
        if "sources" in report:
            placed["sources"] = {
                pointer: span if span["message"] is None else span | self.translation.origins[span["message"]]
                for pointer, span in report["sources"].items()
            }
        return placed


class _Blocks:
    """Turns chat's deltas into the events of content blocks, of which one is open at a time."""

    def __init__(self, omits_thinking: bool) -> None:
        self._omits_thinking = omits_thinking
        self._omitted = ""
        self._index = -1
        self._open: str | None = None

    def feed(self, delta: Json) -> Iterator[Json]:
        if thinking := delta.get("reasoning"):
            if self._open != "thinking":
                yield from self._start({"type": "thinking", "thinking": "", "signature": ""})
            if self._omits_thinking:
                self._omitted += thinking
            else:
                yield self._delta("thinking_delta", thinking=thinking)
        if text := delta.get("content"):
            if self._open != "text":
                yield from self._start({"type": "text", "text": ""})
            yield self._delta("text_delta", text=text)
        for call in delta.get("tool_calls", ()):
            if "id" in call:
                yield from self._start(_tool_use(call))
            if arguments := call["function"]["arguments"]:
                yield self._delta("input_json_delta", partial_json=arguments)

    def close(self) -> Iterator[Json]:
        if self._open == "thinking":
            yield self._delta("signature_delta", signature=sign(self._omitted))
        if self._open:
            yield {"type": "content_block_stop", "index": self._index}

    def _start(self, block: Json) -> Iterator[Json]:
        yield from self.close()
        self._index, self._open = self._index + 1, block["type"]
        yield {"type": "content_block_start", "index": self._index, "content_block": block}

    def _delta(self, kind: str, **fields: str) -> Json:
        return {"type": "content_block_delta", "index": self._index, "delta": {"type": kind, **fields}}


def _tool_use(call: Json) -> Json:
    return {"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": {}}


def _input(arguments: str) -> Any:
    """The arguments as they were checked, digit for digit. Those of a call that was cut short are empty."""
    try:
        return msgspec.json.decode(arguments, type=msgspec.Raw)
    except msgspec.DecodeError:
        return {}
