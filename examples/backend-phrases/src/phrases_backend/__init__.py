"""A backend that makes the reply one of a list of phrases."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from socore import backend
from socore.backend import Choice, Constraint, Literal, Unsupported, Vocabulary, hookimpl


@hookimpl
def describe() -> backend.Description:
    return backend.Description(summary="One of a list of phrases", abilities={"choice"})


@hookimpl
def options_schema() -> Mapping[str, Any]:
    limit = {"type": "integer", "default": 1000, "description": "The most phrases in one request."}
    return {"type": "object", "properties": {"max_phrases": limit}}


@hookimpl
def validate_grammar(constraint: Constraint, options: Mapping[str, Any]) -> list[Unsupported]:
    phrases = constraint.options if isinstance(constraint, Choice) else (constraint,)
    if len(phrases) > options["max_phrases"]:
        return [Unsupported("choice", reason=f"there are over {options['max_phrases']} phrases")]
    return [Unsupported(type(node).__name__) for node in phrases if not isinstance(node, Literal)]


@hookimpl
def compile(constraint: Constraint, vocabulary: Vocabulary) -> backend.CompiledGrammar:
    texts = [node.text.encode() for node in backend.nodes(constraint) if isinstance(node, Literal)]
    return Phrases(texts, vocabulary)


class Phrases(backend.CompiledGrammar):
    def __init__(self, texts: list[bytes], vocabulary: Vocabulary) -> None:
        self.texts, self.vocabulary = texts, vocabulary

    def matcher(self) -> backend.Matcher:
        return PhraseMatcher(self.texts, self.vocabulary)


class PhraseMatcher(backend.Matcher):
    def __init__(self, rests: list[bytes], vocabulary: Vocabulary) -> None:
        self.rests = rests  # what is left of each phrase that is still possible
        self.vocabulary = vocabulary

    def fill_mask(self, row: NDArray[np.int32]) -> None:
        allowed = np.zeros(len(row) * 32, bool)
        allowed[list(self.vocabulary.end_ids)] = b"" in self.rests
        for first in {rest[:1] for rest in self.rests if rest}:
            for token in self.vocabulary.starting_with(first):
                allowed[token] = bool(self._after(token))
        row[:] = np.packbits(allowed, bitorder="little").view(np.int32)

    def accept(self, token: int) -> bool:
        rests = self._after(token)
        self.rests = rests or self.rests
        return bool(rests)

    def _after(self, token: int) -> list[bytes]:
        data = self.vocabulary.tokens[token]
        return [rest[len(data) :] for rest in self.rests if rest.startswith(data)]
