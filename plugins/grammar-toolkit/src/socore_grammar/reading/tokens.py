"""References to the model's tokens: `<[30]>`, `<think>`, and either of them after `!`."""

from socore.backend import SpecialToken, Vocabulary
from socore.backend.rules import AnyToken, Expression

from .source import Place

REFERENCE = r"!?<(?:\[[0-9]{1,12}\]|[^\s<>\[][^\s<>]*)>"


def read_reference(written: str, place: Place, vocabulary: Vocabulary | None) -> Expression:
    """An ordinary token stands for its text, as everywhere in a constraint."""
    if vocabulary is None:
        return AnyToken(())
    name = written.removeprefix("!")
    token = _find(name, vocabulary)
    if token is None:
        raise place.error(f"{name[:80]}, which is not one of the model's tokens (text needs quotes),")
    if name != written:
        return AnyToken(tuple(sorted({token, *vocabulary.end_ids})))
    if token in vocabulary.end_ids:
        raise place.error(f"the end token {name} (a reply ends where its grammar does)")
    if token in vocabulary.special_ids:
        return SpecialToken(token)
    try:
        return vocabulary.tokens[token].decode()
    except UnicodeDecodeError:
        raise place.error(f"the token {name}, which is only part of a character,") from None


def _find(name: str, vocabulary: Vocabulary) -> int | None:
    tokens = vocabulary.tokens
    if name.startswith("<["):
        token = int(name[2:-2])
        return token if token < len(tokens) and tokens[token] else None
    text = name.encode()
    candidates = [*sorted(vocabulary.special_ids), *vocabulary.starting_with(text)]
    return next((token for token in candidates if tokens[token] == text), None)
