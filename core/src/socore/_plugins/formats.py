"""How models write tool calls and thinking."""

from attrs import frozen

CALL_ID = "{id}"


@frozen(kw_only=True)
class ArgumentFormat:
    """The fixed text of arguments that are written key by key, as in XML or a Python call:

    before_key KEY before_value JSON after_value  separator ...
    """

    before_key: str = ""
    before_value: str
    after_value: str = ""
    separator: str = ""
    before_string: str | None = None
    """If strings have no quotes or escapes, what stands around them in place of the text around JSON."""
    after_string: str = ""

    def __attrs_post_init__(self) -> None:
        if not self.before_value or (self.before_string is not None and not self.after_string):
            raise ValueError("An argument format needs before_value, and after_string with before_string.")


@frozen(kw_only=True)
class ToolFormat:
    """The fixed text around the names and arguments of a model's tool calls.

    A reply's calls are written as

        opening  before_name NAME before_arguments ARGUMENTS after_arguments  separator ...  closing

    The core derives the grammar, the streaming reader and the detection in chat templates from these
    parts. The text of one of the model's special tokens stands for that token, and `{id}` for an id or a
    number that the model gives the call.
    """

    name: str
    """What `--tool-call-parser` calls it."""
    marker: str = ""
    """The start of the calls' text that commits the model to calling. No JSON value may begin with it.

    Without a marker, text is a call only once it has run through a tool's name and `before_arguments`.
    """
    opening: str = ""
    before_name: str
    before_arguments: str
    after_arguments: str = ""
    separator: str | None = None
    """None means that the model makes one call in a reply."""
    closing: str = ""
    arguments: ArgumentFormat | None = None
    """None means one JSON object."""
    variants: tuple["ToolFormat", ...] = ()
    """Other spellings under the same name. One is used where the model's chat template writes it."""

    def __attrs_post_init__(self) -> None:
        if not (self.opening + self.before_name).startswith(self.marker):
            raise ValueError(f"Tool format {self.name!r}: opening + before_name must begin with the marker.")
        if self.arguments:
            if not (self.after_arguments and (self.before_arguments or self.arguments.before_key)):
                raise ValueError(f"Tool format {self.name!r}: nothing ends the name, or the arguments.")
        elif not (self.before_name and self.before_arguments):
            raise ValueError(f"Tool format {self.name!r}: before_name and before_arguments cannot be empty.")


@frozen(kw_only=True)
class ReasoningFormat:
    """The markers around a model's thinking."""

    name: str
    """What `--reasoning-parser` calls it."""
    start: str
    end: str
