"""From a chat request to its prompt, its constraint and the reader of its reply."""

import logging
from collections.abc import Callable, Sequence
from functools import partial

from attrs import evolve, frozen

from socore._api.chat import channels
from socore._api.chat.calls import Calls
from socore._api.chat.control import ControlTokens, unmark
from socore._api.chat.dialect import GENERIC, Dialect, detect_dialect
from socore._api.chat.loops import tools_to_withhold
from socore._api.chat.messages import Message, instruct, read_messages
from socore._api.chat.pictures import Pieces, expand, tokenize
from socore._api.chat.reader import BufferingReader, CallReader, ContentReader
from socore._api.chat.schema_prompt import describe_answer, describe_unseen
from socore._api.chat.template import ChatTemplate, TemplateError
from socore._api.chat.thinking import asks_to_think, declines_to_think, detect_thinking, expected_thinking
from socore._api.chat.tool_prompt import with_tools
from socore._api.chat.tools import Toolbox, read_toolbox
from socore._api.wire import Json, refuse
from socore._config import EngineArgs, StructuredOutputsConfig
from socore._engine.messages import Thinking
from socore._errors import ConfigError, RequestError
from socore._formats import ANALYSIS, COMMENTARY
from socore._models.tokenizer import ModelTokenizer
from socore._plugins.constraint import Concat, Constraint, JsonSchema
from socore._plugins.registry import Registry

logger = logging.getLogger("socore.chat")


@frozen(kw_only=True)
class ChatPrompt:
    prompt: tuple[int, ...]
    constraint: Constraint | None
    thinking: Thinking | None
    reader: Callable[[], ContentReader]
    """Makes the reader for one choice."""
    withheld_tools: tuple[str, ...]
    prefill: str
    image_starts: tuple[int, ...]
    """Where in `prompt` each run of patches starts."""
    call_triggers: tuple[bytes, ...]


class Chat:
    """One model's way of holding a conversation. It has no changing state, so any thread may use it."""

    def __init__(self, tokenizer: ModelTokenizer, args: EngineArgs, registry: Registry) -> None:
        config = args.structured_outputs_config
        self._tokenizer = tokenizer
        self._template = ChatTemplate(tokenizer, args.chat_template)
        formats, parser = registry.tool_formats(), args.tool_call_parser
        vocabulary = tokenizer.vocabulary
        ends = [vocabulary.tokens[token].decode(errors="replace") for token in vocabulary.end_ids]
        self.dialect = detect_dialect(
            self._template, formats.values(), formats[parser] if parser else None, [*filter(None, ends)]
        )
        self._has_channels = self.dialect.format == COMMENTARY
        if config.reasoning_parser == ANALYSIS.name and not self._has_channels:
            raise ConfigError(f"--reasoning-parser {config.reasoning_parser} needs gpt-oss's chat template.")
        reasoning = {name: one for name, one in registry.reasoning_formats().items() if one != ANALYSIS}
        self._always_thinks = config.reasoning_parser is not None
        self._reasoning = reasoning.get(config.reasoning_parser or "") or detect_thinking(
            self._template, reasoning.values()
        )
        self._constrains_thinking = config.enable_in_reasoning
        self._may_choose = args.enable_auto_tool_choice
        self._composes = _composes(registry, config)
        forms = [*reasoning.values(), *filter(None, [self._reasoning])]
        markers = {marker for form in forms for marker in (form.start, form.end)}
        self._control = ControlTokens(tokenizer.backend, tokenizer.vocabulary, self._template.source, markers)
        if self._has_channels:
            self._reasoning, self._always_thinks = ANALYSIS, True
        self._variables = args.default_chat_template_kwargs
        try:
            self._template.check_variables(self._variables)
        except RequestError as error:
            raise ConfigError(f"--default-chat-template-kwargs: {error.message}") from None
        if self._template.source:
            logger.info("Tool calls are written in the %s format.", self.dialect.format.name)
        if self._reasoning:
            logger.info("Thinking is written between %s and %s.", self._reasoning.start, self._reasoning.end)

    def prepare(
        self,
        messages: list[Json],
        *,
        tools: list[Json] | None = None,
        tool_choice: object = None,
        parallel_tool_calls: bool = True,
        withhold_repeated_tools: bool = True,
        answer: Constraint | None = None,
        json_arguments: bool = False,
        show_schema: bool | None = False,
        template_kwargs: Json | None = None,
        add_generation_prompt: bool = True,
        continue_final_message: bool = False,
        thinking_token_budget: int | None = None,
        images: Sequence[Pieces] = (),
        image_token: int = 0,
    ) -> ChatPrompt:
        """`answer` is the constraint on a reply that makes no call.

        `json_arguments` says that the request has options which need each call's arguments as one JSON value.
        """
        conversation = read_messages(messages)
        # One call satisfies any request, and is all that a backend of single leaves can do.
        toolbox = read_toolbox(tools, tool_choice, parallel_tool_calls and self._composes)
        if toolbox.callable and not (toolbox.must_call or self._may_choose):
            refuse("tool_choice", 'cannot be "auto", because of the server\'s --no-enable-auto-tool-choice')
        variables = {**self._variables, **(template_kwargs or {})}
        self._template.check_variables(variables)
        if continue_final_message and add_generation_prompt:
            refuse("continue_final_message", "needs `add_generation_prompt` to be false")
        # With no parser a constraint starts at once, and so keeps to any budget.
        at_once = answer is not None or toolbox.must_call
        asked = self._always_thinks or thinking_token_budget is not None or asks_to_think(variables)
        reasoning = self._reasoning if asked else None
        if thinking_token_budget is not None and reasoning is None and not at_once:
            refuse("thinking_token_budget", "needs a template that marks thinking, or --reasoning-parser")
        if answer and show_schema is not False and not toolbox.must_call:
            written = "\n".join(message["content"] for message in conversation)
            words = describe_answer(answer) if show_schema else describe_unseen(answer, written)
            conversation = instruct(conversation, words) if words else conversation
        ending = {
            "add_generation_prompt": add_generation_prompt,
            "continue_final_message": continue_final_message,
        }
        dialect = self._dialect_for(toolbox, answer, json_arguments)
        withheld: tuple[str, ...] = ()
        if withhold_repeated_tools and toolbox.must_call and dialect.format is GENERIC:
            withheld = tools_to_withhold(toolbox, conversation)
            toolbox = evolve(
                toolbox, callable=tuple(one for one in toolbox.callable if one.name not in withheld)
            )
        text = expand(self._render(conversation, toolbox, dialect, variables | ending), images)

        thinking, prefill = None, ""
        may_think = not (self._constrains_thinking and (answer is not None or toolbox.callable))
        if self._has_channels and add_generation_prompt:
            thinks = may_think and not declines_to_think(variables)
            header, thinking = self._open_channel(toolbox, thinks, thinking_token_budget)
            text += header
        elif self._has_channels and toolbox.callable:
            refuse("tools", "cannot be called by this model unless `add_generation_prompt` is true")
        else:
            begun = conversation[-1]["content"] if continue_final_message else ""
            if reasoning and may_think and not self._has_channels:
                thinking = expected_thinking(reasoning, unmark(text), begun, variables, thinking_token_budget)
            prefill = "" if thinking or answer is None else self._prefill(begun, unmark(text), answer)

        constraint, triggers = answer, tuple[str, ...]()
        reader: Callable[[], ContentReader] = ContentReader
        if toolbox.callable:
            before_answer = channels.FINAL if self._has_channels else ""
            calls = Calls(format=dialect.format, toolbox=toolbox, answer=answer, before_answer=before_answer)
            written, constraint, reader = self._reply_with_calls(calls, thinking)
            text += written
            if answer is None or toolbox.must_call or self._has_channels:
                prefill = ""
            elif any(trigger.startswith(prefill[: len(trigger)]) for trigger in calls.triggers):
                # A model that was never taught tools always begins with prose, so that says little before a
                # result.
                is_telling = dialect.format is not GENERIC or conversation[-1]["role"] == "tool"
                prefill, triggers = "", calls.triggers if is_telling else ()
        prompt, image_starts = tokenize(text, self._control.encode, images, image_token)
        return ChatPrompt(
            prompt=prompt,
            constraint=constraint,
            thinking=thinking,
            reader=reader,
            withheld_tools=withheld,
            prefill=prefill,
            image_starts=image_starts,
            call_triggers=tuple(map(str.encode, triggers)),
        )

    def _prefill(self, begun: str, text: str, answer: Constraint) -> str:
        """The part of the answer that the prompt's `text` ends in. A template may have trimmed it."""
        if self._reasoning and not self._constrains_thinking and self._reasoning.end in begun:
            begun = begun.rpartition(self._reasoning.end)[2].lstrip()
        begun = begun.lstrip() if isinstance(answer, JsonSchema) else begun
        return next((form for form in (begun, begun.rstrip(), begun.strip()) if text.endswith(form)), "")

    def _dialect_for(self, toolbox: Toolbox, answer: Constraint | None, json_arguments: bool) -> Dialect:
        own = self.dialect
        if self._has_channels:
            return own
        writable = Calls(format=own.format, toolbox=toolbox, answer=answer).is_writable
        if toolbox.callable and not (
            writable and (not own.format.arguments or (self._composes and not json_arguments))
        ):
            return Dialect(format=GENERIC)
        return Dialect(format=own.format) if own.calls_need_tools and not toolbox.listed else own

    def _render(
        self, messages: Sequence[Message], toolbox: Toolbox, dialect: Dialect, variables: Json
    ) -> str:
        """Return the prompt's text, with the request's own strings marked."""
        tools = [tool.definition for tool in toolbox.listed]
        if self._has_channels:
            messages, tools = channels.with_analysis(messages), channels.with_descriptions(tools)
        tools, variables = self._control.mark([tools, variables])
        # A role is one of a few known words, and templates do build control tokens from it.
        messages = [self._control.mark(message) | {"role": message["role"]} for message in messages]

        def render(chosen: Dialect) -> str:
            listed = tools if chosen.lists_tools else []
            return self._template.render(with_tools(messages, tools, chosen), listed, variables)

        try:
            return render(dialect)
        except TemplateError:
            # Templates that walk a tool's schema fail on much that is valid, such as a `$ref`.
            return render(Dialect(format=dialect.format, writes_calls=self._has_channels))

    def _open_channel(
        self, toolbox: Toolbox, thinks: bool, budget: int | None
    ) -> tuple[str, Thinking | None]:
        """Return the header of the reply's first message, and the thinking that it opens."""
        header = channels.CHANNEL + ("" if toolbox.callable else channels.FINAL)
        if not thinks:
            return header, None
        start, end = ANALYSIS.start, ANALYSIS.end
        following = tuple(self._control.encode(channels.TURN + header))
        return start, Thinking(start=start, end=end, opened=True, budget=budget, before_answer=following)

    def _reply_with_calls(
        self, calls: Calls, thinking: Thinking | None
    ) -> tuple[str, Constraint, Callable[[], ContentReader]]:
        """Return what of the reply goes into the prompt, the constraint on the rest, and its reader."""
        if calls.only_tool and thinking is None:
            # All but the arguments is known, so it goes into the prompt and leaves a single leaf. Its last
            # space stays out: tokens carry a space at their start, and a model seldom sees one alone.
            written = calls.format.opening + calls.head(calls.only_tool)
            return written.rstrip(" "), calls.only_tool.arguments, partial(CallReader, calls, written)
        constraint = calls.constraint(self._tokenizer.vocabulary)
        if not calls.answer_may_resemble_call:
            strips = self._tokenizer.adds_leading_space
            return "", constraint, partial(CallReader, calls, strip_leading_space=strips)
        if any(isinstance(tool.arguments, Concat) for tool in calls.toolbox.callable):
            refuse("tools", "has a Lark grammar, so the answer beside it can only be free text or JSON")
        return "", constraint, partial(BufferingReader, calls)


def _composes(registry: Registry, config: StructuredOutputsConfig) -> bool:
    pinned = config.disable_fallback and config.backend != "auto"
    backends = [registry.backend(config.backend)] if pinned else registry.backends()
    return any("compose" in backend.description.abilities for backend in backends)
