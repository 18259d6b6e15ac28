"""What a platform hands to the engine.

A runner ignores a field that it has never heard of. So a field that is added to `Batch` or `Draw` has a
default and names a feature in its metadata, and the engine sets it only for runners that declare it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attrs import field, frozen

from socore._plugins.images import ImageSpan, Vision

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@frozen
class Checkpoint:
    """A model's files on this machine."""

    name: str
    folder: Path
    config: Mapping[str, Any] = field(repr=False)
    """The contents of config.json."""
    trust_remote_code: bool = False
    abilities: frozenset[str] = field(default=frozenset(), kw_only=True, repr=False)
    """Those of the platform that is given it. `DecoderSpec` and `load_model` keep within them."""


@frozen(kw_only=True)
class Limits:
    """The bounds that the scheduler keeps every batch within."""

    blocks: int
    """KV blocks, numbered from 0. A runner that pads keeps its spare slots outside them."""
    block_size: int
    context: int
    """Tokens in one sequence."""
    sequences: int
    tokens: int
    logit_rows: int
    free_rows: int | None = 8
    """About how many rows a step can take before it costs much more than with one.

    Drafts and the chunks of a prompt are sized by it. With None, the engine times a few steps as it starts.
    """
    rewind: int | None = None
    """For a recurrent model, how many tokens of its last step a sequence can take back at no cost.

    A step that has a draft brings at most one more. A repair or a shared prefix may go back further, and the
    runner then has to compute some tokens again. None means any number.
    """


@frozen(kw_only=True)
class Batch:
    """One ragged step: each sequence brings one or more consecutive tokens."""

    tokens: NDArray[np.int32]  # [tokens]
    positions: NDArray[np.int32]  # [tokens]
    slots: NDArray[np.int32]  # [tokens], block * block_size + offset: where each token's KV is written
    query_offsets: NDArray[np.int32]  # [sequences + 1], sequence i has tokens offsets[i]:offsets[i + 1]
    context_lengths: NDArray[np.int32]  # [sequences], with this step's tokens
    block_tables: NDArray[np.int32]  # [sequences, blocks], padded with 0
    logit_rows: NDArray[np.int32]  # [rows], ascending indices into `tokens`; may be empty
    adapters: Sequence[str | None] = field(default=(), metadata={"feature": "lora"})
    """For each sequence, its name in `EngineArgs.adapters`. Empty if no sequence has an adapter."""
    images: Sequence[Sequence[ImageSpan]] = field(default=(), metadata={"feature": "images"})
    """For each sequence, all of its spans in order, in this step or not. Empty if no sequence has one."""
    copies: Sequence[tuple[int, int]] = field(default=(), metadata={"feature": "copies"})
    """Pairs of blocks. Before anything else, and in this order, the KV of each first goes to its second."""


@frozen(kw_only=True)
class Draw:
    """How to pick one token from one row of logits.

    In order: mask, `repetition_penalty`, `bias`, log-probabilities, `temperature`, `min_p`, `top_k`,
    `top_p`. The pick is the first token, in id order, at which the running share of what is left
    exceeds `uniform`. At temperature 0 it is the likeliest token. Tokens that tie at the edge of
    `top_k` or `top_p` are all kept.
    """

    temperature: float = 0.0
    uniform: float = 0.0
    top_k: int = 0
    """0 keeps every token."""
    top_p: float = 1.0
    min_p: float = 0.0
    repetition_penalty: float = 1.0
    """Divides the positive logits of `repeated`, and multiplies the negative ones."""
    repeated: Collection[int] = ()
    bias: Mapping[int, float] = field(factory=dict)
    logprobs: int | None = None
    """How many of the likeliest tokens to report. None asks for no log-probability at all."""
    token: int | None = None
    """Pick this token whatever the logits say, in order to learn its log-probability."""


@frozen
class Pick:
    """The outcome of a draw."""

    token: int
    logprob: float | None = None
    """NaN, whether or not it was asked for, says that the logits were not finite. That fails the request."""
    top: tuple[tuple[int, float], ...] = ()
    """The likeliest tokens, best first. Masked ones are left out."""


class Runner(ABC):
    """A loaded model with its KV cache. One thread calls `forward` and then `sample`, step after step."""

    limits: Limits
    features: frozenset[str] = frozenset()
    """What it can do beyond the plain contract. The engine asks for nothing that is not named here.

    `resample`: until the next `forward`, `sample` may be called again on one handle with other masks and
    draws, and answers as if that call were the first.

    `lora`: it applies `Batch.adapters`. Its platform declares the ability of the same name.

    `images`: it has a `vision`, and applies `Batch.images`.

    `copies`: it applies `Batch.copies`, so that sequences can part in the middle of a block.
    """
    vision: Vision | None = None

    @abstractmethod
    def forward(self, batch: Batch) -> object:
        """Write the batch's KV and return a handle for `sample`. It may return before the device is done."""

    @abstractmethod
    def sample(self, handle: Any, masks: NDArray[np.int32] | None, draws: Sequence[Draw]) -> list[Pick]:
        """Pick a token for each logit row. It is not called for a batch that has none.

        `masks` is [rows, words], packed as `Vocabulary.mask_words` says, with at least one token set in
        each row. A row with no constraint has every bit set; None means that no row has one.
        """

    def close(self) -> None:  # noqa: B027
        """Release the device."""
