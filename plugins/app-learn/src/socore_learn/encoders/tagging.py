"""Finding the copied values of texts with a trained tagger."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from attrs import frozen

from socore.app import Conventions
from socore_learn.encoders.assembly import Found
from socore_learn.encoders.network import Floats, Network
from socore_learn.encoders.shape import Shape
from socore_learn.encoders.spans import likely_spans
from socore_learn.encoders.words import Word, split_words, windows

_WINDOWS_AT_ONCE = 16


@frozen
class Tagger:
    _network: Network
    _leaves: Sequence[Shape]
    _conventions: Conventions

    def find(self, texts: Sequence[str]) -> list[list[Found]]:
        words = [split_words(text) for text in texts]
        waiting = (
            (row, window)
            for row, text in enumerate(texts)
            for window in windows(text, words[row], self._network.tokenizer)
        )
        logits: list[list[Floats]] = [[] for _ in texts]
        while batch := list(islice(waiting, _WINDOWS_AT_ONCE)):
            states = self._network.states([window.tokens for _, window in batch])
            for (row, window), each in zip(batch, states, strict=True):
                logits[row].append(self._network.linear(each[window.positions], "classifier"))
        return [list(self._values(*each)) for each in zip(texts, words, logits, strict=True)]

    def _values(self, text: str, words: list[Word], logits: list[Floats]) -> Iterator[Found]:
        longest = [leaf.most_words for leaf in self._leaves]
        for field, first, last, probability in likely_spans(np.vstack(logits), longest) if words else ():
            leaf, start, end = self._leaves[field], words[first].start, words[last].end
            if values := leaf.read(text[start:end], self._conventions):
                yield Found(leaf.name, values[0], probability / len(values), start, end)
