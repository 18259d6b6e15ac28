"""How models write tool calls and thinking."""

from attrs import field, frozen


@frozen(kw_only=True)
class ToolFormat:
    """The fixed text around the names and JSON arguments of a model's tool calls.

    A reply's calls are written as

        opening  before_name NAME before_arguments ARGUMENTS after_arguments  separator ...  closing

    The core derives the grammar, the streaming reader and the detection in chat templates from these
    parts. The text of one of the model's special tokens stands for that token.
    """

    name: str
    """What `--tool-call-parser` calls it."""
    marker: str = field(default="")
    """The start of the calls' text that commits the model to calling. No JSON value may begin with it.

    Without a marker, text is a call only once it has run through a tool's name and `before_arguments`.
    """
    opening: str = ""
    before_name: str
    before_arguments: str = field()
    after_arguments: str = ""
    separator: str | None = None
    """None means that the model makes one call in a reply."""
    closing: str = ""
    variants: tuple["ToolFormat", ...] = ()
    """Other spellings under the same name. One is used where the model's chat template writes it."""

    @marker.validator
    def _begins_the_calls(self, _: object, marker: str) -> None:
        if not (self.opening + self.before_name).startswith(marker):
            raise ValueError(f"Tool format {self.name!r}: opening + before_name must begin with the marker.")

    @before_arguments.validator
    def _bounds_the_name(self, _: object, before_arguments: str) -> None:
        if not (self.before_name and before_arguments):
            raise ValueError(f"Tool format {self.name!r}: before_name and before_arguments cannot be empty.")


@frozen(kw_only=True)
class ReasoningFormat:
    """The markers around a model's thinking."""

    name: str
    """What `--reasoning-parser` calls it."""
    start: str
    end: str
