"""The chat request that puts one question to the model.

Each ends in the first words of the answer, so that the model goes on with an option, and does not think.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from attrs import frozen

from socore_decisions.questions import Content, Image, Json, Question, as_text

_SYSTEM = "If the question about the input lists options, choose one. Otherwise answer it with Yes or No."
"""The same for every kind of question, so that they share the input in the prefix cache."""
_LONGEST_LABEL = 80
_LONG_LIST = 500
"""The characters from which a list of options is worth keeping in the prefix cache."""
_END = '".'


@frozen
class Prompt:
    chat: Json
    images: dict[str, str]
    """From each image's place in `chat` to its place in the client's request."""


def labels(question: Question) -> list[str]:
    """What the model writes for each option: its words, or a number if those are too long or not distinct."""
    words = [" ".join(as_text(option.value).replace("_", " ").split()) for option in question.options]
    if len(set(words)) == len(words) and all(0 < len(each) <= _LONGEST_LABEL for each in words):
        return words
    return [str(number) for number in range(1, len(words) + 1)]


def options_go_first(question: Question, content: Content) -> bool:
    """Whether caching the options from input to input saves more than caching the input for questions."""
    listing = [*question.instructions, *_listing(question)]
    if question.kind == "predicate" or any(isinstance(piece, Image) for piece in (*listing, *content)):
        return False
    return _length(listing) > max(_length(content), _LONG_LIST)


def predicate_prompt(question: Question, content: Content) -> Prompt:
    criteria = [
        piece
        for word, option in zip(("Yes", "No"), question.options, strict=True)
        if option.description
        for piece in (f"\n{word} means: ", *option.description)
    ]
    user = ["Input: ", *content, "\n\n", *question.instructions, *criteria]
    return _prompt(_SYSTEM, user, "Answer:", {"max_tokens": 1, "logprobs": True, "top_logprobs": 20})


def choice_prompt(
    question: Question,
    content: Content,
    texts: Sequence[str],
    priors: Sequence[float] = (),
    *,
    options_first: bool,
) -> Prompt:
    """All options are listed, and those among `texts` are scored."""
    options: Json = {"choice": texts, "decide": True, "confidence": True, "show_schema": False}
    options |= {"on_override": "report", "finish_within_budget": False}  # whatever the server's defaults are
    if priors:
        options["priors"] = {"": dict(zip(texts, priors, strict=True))}
    listing = ["\nOptions:", *_listing(question), "\n"]
    system, user = _SYSTEM, ["Input: ", *content, "\n\n", *question.instructions]
    if options_first:
        system = "".join(map(str, [*question.instructions, *listing, "Reply with one of the options."]))
    user += [" "] if options_first else listing
    user.append("Which option fits the input best?")
    return _prompt(system, user, 'The best option is "', {"structured_outputs": options})


def choice_texts(question: Question) -> list[str]:
    return [label + _END for label in labels(question)]


def _listing(question: Question) -> Iterator[str | Image]:
    written = labels(question)
    numbered = written == [str(number) for number in range(1, len(written) + 1)]
    for label, option in zip(written, question.options, strict=True):
        yield f"\n- {label}"
        if numbered and option.value not in ("", label):
            yield f": {as_text([option.value])[1:-1]}"
        if option.description:
            yield from (": ", *option.description)


def _length(pieces: Iterable[str | Image]) -> int:
    return sum(len(piece) for piece in pieces if isinstance(piece, str))


def _prompt(system: str, user: Iterable[str | Image], begun: str, fields: Json) -> Prompt:
    parts: list[Json] = []
    images = {}
    for is_text, pieces in groupby(user, lambda piece: isinstance(piece, str)):
        if is_text:
            parts.append({"type": "text", "text": "".join(map(str, pieces))})
        for image in (piece for piece in pieces if isinstance(piece, Image)):
            images[f"messages[1].content[{len(parts)}]"] = image.param
            parts.append({"type": "image_url", "image_url": {"url": image.url, "detail": image.detail}})
    chat = {
        "messages": [
            {"role": "system", "content": system},
            {"role": "user", "content": parts},
            {"role": "assistant", "content": begun},
        ],
        "continue_final_message": True,
        "chat_template_kwargs": {"enable_thinking": False},
        "temperature": 0,
        "repetition_penalty": 1,
    }
    return Prompt(chat | fields, images)
