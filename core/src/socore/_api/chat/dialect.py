"""What a chat template knows about tools, found by rendering a call and looking at the result."""

import json
from collections.abc import Iterable, Sequence

from attrs import frozen

from socore._api.chat.messages import Message
from socore._api.chat.template import ChatTemplate
from socore._plugins.formats import ToolFormat

_NAME, _DESCRIPTION, _RESULT = "probe_function", "Probe description", "Probe result"
_VALUE = "Probe value"
_ARGUMENTS = {"probe_key": _VALUE}
_PARAMETERS = {
    "type": "object",
    "properties": {"probe_key": {"type": "string", "description": "A key."}},
    "required": ["probe_key"],
}
_TOOLS = [
    {"type": "function", "function": {"name": _NAME, "description": _DESCRIPTION, "parameters": _PARAMETERS}}
]
_QUESTION = {"role": "user", "content": "Hello."}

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
    template: ChatTemplate, formats: Iterable[ToolFormat], named: ToolFormat | None
) -> Dialect:
    """`named` is the operator's choice, which leaves only its variant to be found."""
    listing = template.probe([_QUESTION], _TOOLS)
    conversation = _conversation("0" * SHORT_ID)
    history = template.probe(conversation, _TOOLS)
    candidates = [one for form in ([named] if named else formats) for one in (form, *form.variants)]
    # The longer a format's fixed text, the more a match says: one format's text may lie within another's.
    candidates.sort(key=lambda form: -len(form.opening + form.before_name))
    found = _written(candidates, history) or named
    if found is None and _VALUE not in history:
        found = _announced(candidates, listing)
    if found is None:
        # A template with a format that is unknown here would teach the model what the grammar forbids.
        return Dialect(format=GENERIC)
    return Dialect(
        format=found,
        lists_tools=_DESCRIPTION in listing,
        writes_calls=_VALUE in history and _RESULT in history,
        calls_need_tools=_VALUE not in template.probe(conversation),
        short_ids=not template.probe(_conversation("call_" + "0" * 24), _TOOLS),
    )


def _conversation(call_id: str) -> list[Message]:
    call = {"id": call_id, "type": "function", "function": {"name": _NAME, "arguments": _ARGUMENTS}}
    return [
        _QUESTION,
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": _RESULT, "name": _NAME, "tool_call_id": call_id},
    ]


def _written(candidates: Sequence[ToolFormat], history: str) -> ToolFormat | None:
    """The format of the call in `history`: exact if one is, or else up to whitespace."""
    for tidy in (str, lambda text: "".join(text.split())):
        for form in candidates:
            # Some templates write the call's id between the two.
            parts = form.opening + form.before_name + _NAME, form.before_arguments + json.dumps(_ARGUMENTS)
            if all(tidy(part) in tidy(history) for part in parts):
                return form
    return None


def _announced(candidates: Sequence[ToolFormat], listing: str) -> ToolFormat | None:
    """The format that a template which renders no calls asks for in its instructions."""
    return next((form for form in candidates if form.marker and form.marker in listing), None)
