"""The constraint under which a reply makes its tool calls."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property

from attrs import evolve, frozen

from socore._api.chat.keyed import Argument, keyed_arguments, keyed_constraint
from socore._api.chat.tools import Tool, Toolbox
from socore._api.literals import concat, fixed_text
from socore._plugins.constraint import Choice, Constraint, FreeText, JsonSchema, Regex, Repeat
from socore._plugins.formats import CALL_ID, ToolFormat
from socore._plugins.vocabulary import Vocabulary

MAX_CALLS = 16
"""A small model may go on repeating a call, so a reply's calls are bounded."""
_ID = "[A-Za-z0-9_-]{1,32}"


@frozen(kw_only=True, slots=False)
class Calls:
    """The calls that one reply may make. Its grammar and its reader both follow from this."""

    format: ToolFormat
    toolbox: Toolbox
    answer: Constraint | None
    """What the reply must be if it makes no call. With one, the format has a marker."""
    before_answer: str = ""
    """The fixed text with which a reply says that it makes no call, for a model that has such."""

    @cached_property
    def members(self) -> Mapping[str, Sequence[Argument]]:
        """Where arguments are written key by key, those of each tool whose schema allows that."""
        form = self.format.arguments
        found = {tool.name: keyed_arguments(tool, form) for tool in self.toolbox.callable} if form else {}
        return {name: members for name, members in found.items() if members is not None}

    @property
    def is_plain(self) -> bool:
        """Whether a call is fixed text and then a JSON object."""
        form = self.format
        return (
            not form.arguments
            and CALL_ID not in form.before_name + form.before_arguments + form.after_arguments
        )

    @property
    def is_writable(self) -> bool:
        """Whether the format can express these calls, and a reader can tell them from the answer."""
        if self.format.arguments and len(self.members) < len(self.toolbox.callable):
            return False
        if self.answer is not None and not (self.toolbox.must_call or self.format.marker):
            return False  # Nothing would tell a bare call from a JSON answer until it was too late.
        return self.is_plain or not self.answer_may_resemble_call

    @property
    def several(self) -> bool:
        return self.toolbox.parallel and self.format.separator is not None

    @property
    def only_tool(self) -> Tool | None:
        """The tool, if the reply can only be one call to it, and all but its arguments is known."""
        first, *others = self.toolbox.callable
        return first if self.toolbox.must_call and not others and not self.several and self.is_plain else None

    @property
    def triggers(self) -> tuple[str, ...]:
        """The texts with which content ends and the calls begin."""
        if self.format.marker:
            return (self.format.marker,)
        return tuple(self.format.opening + self.head(tool) for tool in self.toolbox.callable)

    @property
    def answer_may_resemble_call(self) -> bool:
        """Whether an answer could begin like a call."""
        if self.toolbox.must_call or self.before_answer:
            return False
        return not (self.answer is None or isinstance(self.answer, JsonSchema))

    def are_all_of(self, text: str, made: Sequence[tuple[str, str]]) -> bool:
        """Whether `text` is these calls, by name and arguments, and nothing else, and all are valid."""
        form, tools = self.format, {tool.name: tool for tool in self.toolbox.callable}
        if not made or not all(tools[name].takes(arguments) for name, arguments in made):
            return False
        calls = [self.head(tools[name]) + arguments for name, arguments in made]
        if not self.several:
            bare = form.opening + calls[0]
            return text in (bare, bare + form.after_arguments + form.closing)
        after = f"{re.escape(form.after_arguments)}(?:{re.escape(form.separator or '')})?"
        body = "".join(re.escape(call) + after for call in calls)
        return re.fullmatch(re.escape(form.opening) + body + re.escape(form.closing), text) is not None

    def head(self, tool: Tool) -> str:
        """A call's text up to its arguments."""
        return self.format.before_name + tool.name + self.format.before_arguments

    def head_pattern(self) -> re.Pattern[str]:
        """Matches a call's whole `head`, and no less, with the tool's name as its group."""
        form, names = self.format, "|".join(re.escape(tool.name) for tool in self.toolbox.callable)
        before, after = (
            _ID.join(map(re.escape, text.split(CALL_ID)))
            for text in (form.before_name, form.before_arguments)
        )
        following = "{" if not form.arguments else form.arguments.before_key[:1] + form.after_arguments[:1]
        bounded = "" if form.arguments and form.before_arguments else f"(?=[{re.escape(following)}])"
        return re.compile(f"{before}({names}){after}{bounded}")

    def constraint(self, vocabulary: Vocabulary) -> Constraint:
        reply = calls = self._calls(vocabulary)
        if not self.toolbox.must_call and self.before_answer:
            answer = concat(fixed_text(self.before_answer, vocabulary), self.answer or FreeText())
            reply = Choice((calls, answer))
        elif not self.toolbox.must_call and self.answer is not None:
            reply = Choice((calls, self.answer))
        elif not self.toolbox.must_call:
            reply = concat(FreeText(self.triggers), Repeat(calls, 0, 1))
        return evolve(reply, param="tools")

    def _calls(self, vocabulary: Vocabulary) -> Constraint:
        form = self.format
        options = [
            concat(_text(self.head(tool), vocabulary), self._arguments(tool, vocabulary))
            for tool in self.toolbox.callable
        ]
        call = Choice(tuple(options)) if len(options) > 1 else options[0]
        opening = fixed_text(form.opening, vocabulary)
        if not self.several:
            # Nothing can follow the arguments, so no tokens are spent on closing the call.
            return concat(opening, call)
        # The separator is optional after each call, so that every schema stands in the tree once.
        separator = [Repeat(fixed_text(form.separator, vocabulary), 0, 1)] if form.separator else []
        call = concat(call, _text("" if form.arguments else form.after_arguments, vocabulary), *separator)
        return concat(opening, Repeat(call, 1, MAX_CALLS), fixed_text(form.closing, vocabulary))

    def _arguments(self, tool: Tool, vocabulary: Vocabulary) -> Constraint:
        if not (form := self.format.arguments):
            return tool.arguments
        end = fixed_text(self.format.after_arguments, vocabulary)
        return concat(keyed_constraint(self.members[tool.name], form, vocabulary), end)


def _text(text: str, vocabulary: Vocabulary) -> Constraint:
    first, *others = (fixed_text(part, vocabulary) for part in text.split(CALL_ID))
    return concat(first, *(each for part in others for each in (Regex(_ID), part)))
