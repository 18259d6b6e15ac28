"""What a chat template knows about tools, found by rendering a call and looking at the result."""

from collections.abc import Collection, Iterable, Sequence

from attrs import frozen

from socore._api.chat.channels import has_channels
from socore._api.chat.derivation import (
    ARGUMENTS,
    DESCRIPTION,
    NAMES,
    QUESTION,
    TOOLS,
    VALUE,
    calling,
    derive_format,
    rendered_calls,
)
from socore._api.chat.keyed import write_arguments
from socore._api.chat.messages import Message
from socore._api.chat.template import ChatTemplate
from socore._errors import ConfigError
from socore._formats import COMMENTARY
from socore._plugins.formats import ToolFormat

_RESULT = "Probe result"

# For models that were taught no format. Each call stands alone and nothing comes between two, so that after
# one the model chooses between stopping and "<". Given a list or a newline, a small model goes on for ever.
GENERIC = ToolFormat(
    name="generic",
    marker="<tool_call>",
    before_name='<tool_call>{"name": "',
    before_arguments='", "arguments": ',
    after_arguments="}</tool_call>",
    separator="",
)

SHORT_ID = 9
"""The length of call ids for templates that refuse OpenAI's, as Mistral's do."""


@frozen(kw_only=True)
class Dialect:
    format: ToolFormat
    lists_tools: bool = False
    writes_calls: bool = False
    """Whether the template renders past calls, in this format, and their results."""
    calls_need_tools: bool = False
    """Whether it renders them only when it is given tools, as a model with a separate `tool_use` one does."""
    short_ids: bool = False


def detect_dialect(
    template: ChatTemplate, formats: Iterable[ToolFormat], named: ToolFormat | None, ends: Collection[str]
) -> Dialect:
    """`named` is the operator's choice, which leaves only its variant to be found. `ends` end a turn."""
    if has_channels(template):
        if named not in (None, COMMENTARY):
            raise ConfigError(f"With gpt-oss's chat template, --tool-call-parser must be {COMMENTARY.name}.")
        return Dialect(format=COMMENTARY, lists_tools=True, writes_calls=True)
    if named == COMMENTARY:
        raise ConfigError(f"--tool-call-parser {COMMENTARY.name} needs gpt-oss's chat template.")
    listing = template.probe([QUESTION], TOOLS)
    conversation = _conversation("0" * SHORT_ID)
    history = template.probe(conversation, TOOLS)
    candidates = [one for form in ([named] if named else formats) for one in (form, *form.variants)]
    # The longer a format's fixed text, the more a match says: one format's text may lie within another's.
    candidates.sort(key=lambda form: -len(form.opening + form.before_name))
    one, two = (rendered_calls(template, count, ends) for count in (1, 2))
    found = _written(candidates, one) or named or derive_format(one, two)
    if found is None and VALUE not in history:
        found = _announced(candidates, listing)
    if found is None:
        # A template with a format that cannot be described would teach the model what the grammar forbids.
        return Dialect(format=GENERIC)
    return Dialect(
        format=found,
        lists_tools=DESCRIPTION in listing,
        writes_calls=VALUE in history and _RESULT in history,
        calls_need_tools=VALUE not in template.probe(conversation),
        short_ids=not template.probe(_conversation("call_" + "0" * 24), TOOLS),
    )


def _conversation(call_id: str) -> list[Message]:
    result = {"role": "tool", "content": _RESULT, "name": NAMES[0], "tool_call_id": call_id}
    return [QUESTION, calling(1, [call_id]), result]


def _written(candidates: Sequence[ToolFormat], call: str) -> ToolFormat | None:
    """The format that begins as `call` does: exactly if one does, or else up to whitespace."""
    for tidy in (str, lambda text: "".join(text.split())):
        for form in candidates:
            arguments = write_arguments(ARGUMENTS, form.arguments)
            begun = form.opening + form.before_name + NAMES[0] + form.before_arguments + arguments
            if tidy(call).startswith(tidy(begun)):
                return form
    return None


def _announced(candidates: Sequence[ToolFormat], listing: str) -> ToolFormat | None:
    """The format that a template which renders no calls asks for in its instructions."""
    announced = (form for form in candidates if form.marker and form.marker in listing)
    return next(
        (form for form in announced if not form.arguments or form.arguments.before_key.strip() in listing),
        None,
    )
