"""POST /v1/chat/completions."""

from contextlib import AbstractAsyncContextManager
from functools import partial

from attrs import evolve

from socore._api.chat import CallArguments, CallStart, ChatPrompt, Content, Piece
from socore._api.chat.custom import InputReader
from socore._api.chat.messages import read_images
from socore._api.chat.tools import count_tools
from socore._api.context import Chunks, RequestContext
from socore._api.generation import Generation
from socore._api.images import Images
from socore._api.jobs import check_limit, check_text_length, room_after
from socore._api.logprobs import chat_logprobs
from socore._api.output_spec import OutputSpec, read_output_spec
from socore._api.outputs import JobOutput
from socore._api.requests import ChatRequest
from socore._api.runtime import Runtime
from socore._api.sources import chat_turns
from socore._api.wire import Json, refuse
from socore._plugins.vocabulary import Vocabulary

_LEAST_ROOM = 256


async def chat_completions(context: RequestContext, body: Json) -> Json | Chunks:
    runtime = context.runtime
    if task := runtime.tasks.get(str(body.get("model") or next(iter(runtime.tasks), ""))):
        await context.read(body | {"model": None}, ChatRequest)
        return await task.chat(body, lambda own: chat_completions(context, {"model": runtime.names[0]} | own))
    request = await context.read(body, ChatRequest)
    if request.top_logprobs and not request.logprobs:
        refuse("top_logprobs", "needs `logprobs` to be true")
    if request.budget == 0:
        refuse(request.budget_field, "must be at least 1, or -1 for no limit")
    spec = await context.work(lambda: read_output_spec(request, runtime))
    generation = Generation(context, request, spec, request.top_logprobs if request.logprobs else None)
    if spec.answer is not None and not request.tools:
        await generation.start_compiling(spec.answer)

    async with open_images(runtime, request) as images:
        prepared = await context.work(lambda: chat_prompt(runtime, request, spec, images))
        generation.add(
            prepared.prompt,
            room_after(runtime, prepared.prompt, "messages"),
            thinking=prepared.thinking,
            strip_leading_space=runtime.tokenizer.adds_leading_space and not request.continue_final_message,
            prefill=prepared.prefill,
            call_triggers=prepared.call_triggers,
        )
        await generation.constrain(prepared.constraint, lambda _: chat_turns(request.messages))
        if spans := await images.spans(prepared.image_starts):
            generation.jobs = [evolve(job, images=spans) for job in generation.jobs]
    if prepared.withheld_tools:
        generation.notes["withheld_tools"] = list(prepared.withheld_tools)

    vocabulary = runtime.vocabulary if request.logprobs else None
    choices = [_Choice(index, prepared, vocabulary, request.include_reasoning) for index in range(request.n)]
    generation.origins = lambda index: choices[index].reader.origins
    if request.stream:
        opening = [choice.chunk({"role": "assistant", "content": ""}) for choice in choices]
        return generation.stream(
            "chatcmpl", "chat.completion.chunk", opening, lambda index, new: choices[index].chunks(new)
        )
    return await generation.reply(
        "chatcmpl", "chat.completion", lambda index, all_: choices[index].whole(all_)
    )


def open_images(runtime: Runtime, request: ChatRequest) -> AbstractAsyncContextManager[Images]:
    return runtime.images.open(read_images(request.messages), request.cache_salt)


def chat_prompt(runtime: Runtime, request: ChatRequest, spec: OutputSpec, images: Images) -> ChatPrompt:
    check_limit("tools", count_tools(request.tools or []), runtime.frontend.max_tools, "tools", "--max-tools")
    check_text_length(runtime, _characters([request.messages, request.tools]), "messages")
    variables = request.chat_template_kwargs
    if request.enable_thinking is not None:
        variables = {"enable_thinking": request.enable_thinking} | variables
    if effort := request.reasoning_effort:
        variables = {"reasoning_effort": effort, "enable_thinking": effort != "none"} | variables
    config, new_turn = runtime.args.structured_outputs_config, request.add_generation_prompt
    show_schema = config.show_schema if spec.show_schema is None else spec.show_schema
    prepare = partial(
        runtime.chat.prepare,
        request.messages,
        tools=request.tools,
        tool_choice=request.tool_choice,
        parallel_tool_calls=request.parallel_tool_calls,
        withhold_repeated_tools=request.withhold_repeated_tools,
        answer=spec.answer,
        json_arguments=bool(spec.confidence or spec.decide)
        or (spec.on_override or config.on_override) == "omit",
        template_kwargs=variables,
        add_generation_prompt=not request.continue_final_message if new_turn is None else new_turn,
        continue_final_message=request.continue_final_message,
        thinking_token_budget=request.thinking_token_budget,
        images=images.pieces,
        image_token=runtime.images.token,
    )
    prepared = prepare(show_schema=show_schema)
    needed = request.budget if request.budget and request.budget > 0 else _LEAST_ROOM
    # What is shown unasked must not cost the reply its room.
    is_crowded = (
        show_schema is None and spec.answer and len(prepared.prompt) + needed > runtime.engine.context
    )
    return prepare(show_schema=False) if is_crowded else prepared


def _characters(value: object) -> int:
    if isinstance(value, dict) and value.get("type") == "image_url":
        return 0
    if isinstance(value, dict | list):
        return sum(map(_characters, value.values() if isinstance(value, dict) else value))
    return len(value) if isinstance(value, str) else 0


class _Choice:
    """Writes one choice, whole or as chunks. With a vocabulary, it writes log-probabilities too."""

    def __init__(
        self, index: int, prepared: ChatPrompt, vocabulary: Vocabulary | None, with_reasoning: bool
    ) -> None:
        self._index = index
        self.reader = prepared.reader()
        self._vocabulary = vocabulary
        self._with_reasoning = with_reasoning
        self._input: InputReader | None = None  # while the latest call is to a custom tool

    def whole(self, output: JobOutput) -> Json:
        content = ""
        calls: list[Json] = []
        for piece in self._read(output):
            match piece:
                case Content(text):
                    content += text
                case CallStart():
                    calls.append(self._call(piece))
                case CallArguments(index, text):
                    kind, key, text = self._arguments(text)
                    calls[index][kind][key] += text
        message: Json = {"role": "assistant", "content": content, "refusal": None, **self._reasoning(output)}
        if calls:
            message |= {"content": content or None, "tool_calls": calls}
        return {
            "index": self._index,
            "message": message,
            "logprobs": self._vocabulary and chat_logprobs(output.tokens, self._vocabulary),
            **self._ending(output),
        }

    def chunks(self, new: JobOutput) -> list[Json]:
        deltas = [self._reasoning(new), *map(self._delta, self._read(new))]
        chunks = [self.chunk(delta) for delta in deltas if delta]
        if self._vocabulary and new.tokens:
            chunks = chunks or [self.chunk({})]
            chunks[-1]["logprobs"] = chat_logprobs(new.tokens, self._vocabulary)
        if new.finished:
            chunks.append(self.chunk({}) | self._ending(new))
        return chunks

    def chunk(self, delta: Json) -> Json:
        return {"index": self._index, "delta": delta, "logprobs": None, "finish_reason": None}

    def _read(self, output: JobOutput) -> list[Piece]:
        return self.reader.feed(output.text) + (self.reader.finish() if output.finished else [])

    def _ending(self, output: JobOutput) -> Json:
        reason, stop = (output.finished.reason, output.finished.stop) if output.finished else (None, None)
        ending = {"finish_reason": "tool_calls" if reason == "stop" and self.reader.called else reason}
        return ending | ({"stop_reason": stop} if stop else {})

    def _reasoning(self, output: JobOutput) -> Json:
        listed = self._with_reasoning and output.reasoning
        return dict.fromkeys(("reasoning", "reasoning_content"), listed) if listed else {}

    def _call(self, start: CallStart) -> Json:
        tool = start.tool
        self._input = InputReader() if tool.custom else None
        kind, key, _ = self._arguments("")
        namespace = {"namespace": tool.namespace} if tool.namespace else {}
        return {"id": start.id, "type": kind, kind: {"name": tool.own_name, **namespace, key: ""}}

    def _arguments(self, text: str) -> tuple[str, str, str]:
        """Return the latest call's type, the key of its text, and what `text` adds to that."""
        return ("custom", "input", self._input.feed(text)) if self._input else ("function", "arguments", text)

    def _delta(self, piece: Piece) -> Json:
        match piece:
            case Content(text):
                return {"content": text}
            case CallStart(index):
                return {"tool_calls": [{"index": index, **self._call(piece)}]}
            case CallArguments(index, text):
                kind, key, text = self._arguments(text)
                return {"tool_calls": [{"index": index, kind: {key: text}}]} if text else {}
