"""Choosing among options by the nearest prototype, in a space that plays down how their examples vary."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from socore_learn.encoders.network import Floats, Network

_TOKENS = 256
"""Sentence encoders are trained on no more. A longer text is the mean of its pieces."""
_BATCH_TOKENS = 1024


class Head(NamedTuple):
    centre: Floats  # [width]
    noise: Floats  # [directions, width], scaled by how much of each is taken out
    prototypes: Floats  # [options, width], scaled so that the products are logits
    bias: Floats  # [options]

    def project(self, embeddings: Floats) -> Floats:
        centred = embeddings - self.centre
        return unit(centred - centred @ self.noise.T @ self.noise)

    def logits(self, embeddings: Floats) -> Floats:
        return self.project(embeddings) @ self.prototypes.T + self.bias


def probabilities(logits: Floats, *, several: bool) -> Floats:
    """With `several`, each option is a question of its own, as in a list of labels."""
    total = np.logaddexp(logits, 0) if several else np.logaddexp.reduce(logits, -1, keepdims=True)
    chances: Floats = np.exp(logits - total)
    return chances


def embed(networks: Sequence[Network], texts: Sequence[str]) -> Floats:
    """Return [texts, the networks' widths together]."""
    return np.hstack([_mean_states(network, texts) for network in networks])


def unit(rows: Floats) -> Floats:
    scaled: Floats = rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-9)
    return scaled


def _mean_states(network: Network, texts: Sequence[str]) -> Floats:
    batches: list[list[tuple[int, list[int]]]] = [[]]
    for row, encoding in enumerate(network.tokenizer.encode_batch_fast(list(texts))):
        opening, *tokens, closing = encoding.ids
        for at in range(0, max(len(tokens), 1), _TOKENS):
            if sum(len(piece) for _, piece in batches[-1]) > _BATCH_TOKENS:
                batches.append([])
            batches[-1].append((row, [opening, *tokens[at : at + _TOKENS], closing]))
    sums: dict[int, Floats] = {}
    for batch in batches:
        for (row, _), states in zip(batch, network.states([piece for _, piece in batch]), strict=True):
            sums[row] = states.sum(0) + sums.get(row, 0)
    return unit(np.stack(list(sums.values())))
