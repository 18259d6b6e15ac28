"""How models write tool calls and thinking."""

from attrs import frozen


@frozen(kw_only=True)
class ToolFormat:
    """A way of writing tool calls."""

    name: str


@frozen(kw_only=True)
class ReasoningFormat:
    """The markers around a model's thinking."""

    name: str
    start: str
    end: str
