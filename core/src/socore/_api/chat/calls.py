"""The constraint under which a reply makes its tool calls."""

import re
from collections.abc import Sequence

from attrs import evolve, frozen

from socore._api.chat.tools import Tool, Toolbox
from socore._api.literals import concat, fixed_text
from socore._plugins.constraint import Choice, Constraint, FreeText, JsonSchema, Repeat
from socore._plugins.formats import ToolFormat
from socore._plugins.vocabulary import Vocabulary

MAX_CALLS = 16
"""A small model may go on repeating a call, so a reply's calls are bounded."""


@frozen(kw_only=True)
class Calls:
    """The calls that one reply may make. Its grammar and its reader both follow from this."""

    format: ToolFormat
    toolbox: Toolbox
    answer: Constraint | None
    """What the reply must be if it makes no call. With one, the format has a marker."""

    @property
    def several(self) -> bool:
        return self.toolbox.parallel and self.format.separator is not None

    @property
    def certain(self) -> Tool | None:
        """The tool, if the reply can only be one call to it."""
        first, *others = self.toolbox.callable
        return first if self.toolbox.must_call and not others and not self.several else None

    @property
    def triggers(self) -> tuple[str, ...]:
        """The texts with which content ends and the calls begin."""
        if self.format.marker:
            return (self.format.marker,)
        return tuple(self.format.opening + self.head(tool) for tool in self.toolbox.callable)

    @property
    def mistakable(self) -> bool:
        """Whether an answer could begin like a call."""
        return not (self.toolbox.must_call or self.answer is None or isinstance(self.answer, JsonSchema))

    def explain(self, text: str, made: Sequence[tuple[str, str]]) -> bool:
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

    def constraint(self, vocabulary: Vocabulary) -> Constraint:
        reply = calls = self._calls(vocabulary)
        if not self.toolbox.must_call and self.answer is not None:
            reply = Choice((calls, self.answer))
        elif not self.toolbox.must_call:
            reply = concat(FreeText(self.triggers), Repeat(calls, 0, 1))
        return evolve(reply, param="tools")

    def _calls(self, vocabulary: Vocabulary) -> Constraint:
        form = self.format
        options = [
            concat(fixed_text(self.head(tool), vocabulary), tool.arguments) for tool in self.toolbox.callable
        ]
        call = Choice(tuple(options)) if len(options) > 1 else options[0]
        opening = fixed_text(form.opening, vocabulary)
        if not self.several:
            # Nothing can follow the arguments, so no tokens are spent on closing the call.
            return concat(opening, call)
        # The separator is optional after each call, so that every schema stands in the tree once.
        separator = [Repeat(fixed_text(form.separator, vocabulary), 0, 1)] if form.separator else []
        call = concat(call, fixed_text(form.after_arguments, vocabulary), *separator)
        return concat(opening, Repeat(call, 1, MAX_CALLS), fixed_text(form.closing, vocabulary))
