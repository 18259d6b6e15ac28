"""Reads a decoder's shape from its config."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from socore.platform import Checkpoint, ConfigError, weight_paths

from .families import family_of, is_known
from .families.base import Family
from .fusing import EMBEDDING, HEAD, fused_weights, text_prefix
from .rope import longest_context, rotation
from .shape import AttentionLayer, DecoderShape
from .weights import WeightFiles, widened


@frozen(kw_only=True)
class DecoderSpec(DecoderShape):
    """A decoder's shape, with the way to read its weights."""

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> DecoderSpec | None:
        """Describe a checkpoint of one of `DECODER_FAMILIES` or `EXTENDED_FAMILIES`. Any other gives None.

        So does one that is not `is_plain`, unless the platform has its family among its abilities.
        """
        if "gguf_file" in checkpoint.config:
            from .gguf.config import translated

            if (original := translated(checkpoint)) is None:
                return None
            checkpoint = original
        if not is_known(checkpoint.config):
            return None
        try:
            family = family_of(checkpoint.config)
            spec = cls._from_family(checkpoint, family) if family.is_supported() else None
        except KeyError as error:
            raise ConfigError(f"{checkpoint.folder / 'config.json'} has no {error}.") from None
        except IndexError:
            raise ConfigError(
                f"The layer_types in {checkpoint.folder / 'config.json'} do not fit its number of layers."
            ) from None
        declared = f"family:{checkpoint.config['model_type']}" in checkpoint.abilities
        return spec if spec and (spec.is_plain or declared) else None

    @classmethod
    def _from_family(cls, checkpoint: Checkpoint, family: Family) -> DecoderSpec | None:
        config, longest = family.config, family.config["max_position_embeddings"]
        mixers = tuple(map(family.mixer, range(config["num_hidden_layers"])))
        layers = {index: mixer for index, mixer in enumerate(mixers) if isinstance(mixer, AttentionLayer)}
        ropes = [(family.rope(index), layer.head_size) for index, layer in layers.items()]
        distinct = {repr(rope): rotation(*rope, longest) for rope in ropes}
        rotations = tuple(each for rope in ropes if (each := distinct[repr(rope)]))
        if not layers or len(rotations) < len(layers):
            return None
        sizes = tuple(map(family.intermediate_size, range(len(mixers))))
        options = {
            **dict.fromkeys(("qkv_bias", "output_bias", "mlp_bias", "qk_norm"), False),
            "norm_eps": config["rms_norm_eps"],
            "tied_head": config["tie_word_embeddings"],
            "activation": family.activation(),
            **family.options(),
        }
        options["tied_head"] = bool(options["tied_head"]) and not _has_own_head(checkpoint, family)
        return cls(
            checkpoint=checkpoint,
            vocab_size=config["vocab_size"],
            hidden_size=config["hidden_size"],
            intermediate_size=max(sizes),
            intermediate_sizes=sizes,
            context=min((longest_context(rope, longest) for rope, _ in ropes if rope), default=longest),
            layers=tuple(layers.values()),
            mixers=mixers,
            rope_frequencies=rotations[0].frequencies,
            rope_scale=float(rotations[0].scales[0]),
            rotations=rotations,
            **options,
        )

    def weights(self, *, widen: bool = True) -> Iterator[tuple[str, NDArray[Any]]]:
        """Read the fused weights one at a time, in float32 or float16.

        bfloat16 ones are widened to float32, or with `widen` false come as their bits in uint16. Vectors
        and convolutions are always float32. A matrix that a GGUF file has quantized comes as a `Quantized`.

        Matrices are [outputs, inputs]. The names are `embedding`, `norm` and, unless it is tied, `head`;
        and for layer N: `N.attention_norm`, `N.qkv`, `N.output`, `N.mlp_norm`, `N.gate_up` and `N.down`,
        with `N.q_norm`, `N.k_norm`, `N.output_norm`, `N.down_norm` and `N.qkv_bias` (and so on) where
        the model has them. A bias comes before its matrix. A tensor that nothing uses, or that is not
        finite, raises `ConfigError`.

        In `EXTENDED_FAMILIES`, N counts `mixers`, and every mixer has `N.attention_norm`, `N.qkv` and
        `N.output`. The classes in `shape` say what is computed. There are also:

        - for either recurrent mixer, `N.convolution` [channels, width];
        - for `GatedDelta`, the matrix `N.gates`, and `N.decay_rate`, `N.decay_shift` and `N.delta_norm`;
        - with `layer_input_size`, the table `input_embedding`, the matrices `input_projection`,
          `N.input_gate` and `N.input_up`, and `input_projection_norm` and `N.input_norm`;
        - with `layer_scales`, `N.scale` [1].
        """
        return ((name, widened(array) if widen else array) for name, array in fused_weights(self))


def _has_own_head(checkpoint: Checkpoint, family: Family) -> bool:
    """A head that is stored, and differs, counts even where the config calls it tied, as in transformers."""
    if "gguf_file" in checkpoint.config or not all(map(Path.is_file, weight_paths(checkpoint.folder))):
        return False
    files = WeightFiles.of(checkpoint)
    if (shape := files.shape(HEAD)) is None:
        return False
    return not np.array_equal(
        files.read(HEAD, shape), files.read(f"{text_prefix(family, files)}.{EMBEDDING}", shape)
    )
