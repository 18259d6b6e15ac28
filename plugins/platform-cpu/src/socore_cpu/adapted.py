"""Other attention architectures: transformers' own definition, with the platform's attention and products."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
import transformers
from attrs import evolve
from torch import Tensor, nn

from socore.platform import Checkpoint, ConfigError

from .adapters import Adapters
from .config import transformers_config
from .model import Attend, Head, Model, Placement, with_images
from .placing import linear_shapes, place
from .toolkit.image_inputs import ImageInputs
from .toolkit.lora import Adapter
from .toolkit.rope import longest_context
from .toolkit.shape import AttentionLayer
from .toolkit.weights import unused_weights
from .vision_families import VISION_FAMILIES

_IMPLEMENTATION = "socore"
_ELSEWHERE = " A GGUF file of it may run on platform-llamacpp."
_PROBE_TOKENS = 8
_PROBE_WINDOW = 3
_HOST = torch.device("cpu")


class _Unsupported(Exception):
    """The reason why an architecture cannot run over a paged cache."""


class AdaptedModel(Model):
    static = False

    def __init__(self, checkpoint: Checkpoint, placement: Placement, adapters: Mapping[str, Adapter]) -> None:
        try:
            whole = _load(checkpoint)
            config = whole.config.get_text_config()
            self._body = whole.base_model
            if family := VISION_FAMILIES.get(whole.config.model_type):
                self._body = getattr(self._body, family.decoder)
            with _in_float32(whole), _narrow_window(whole, config) as window:
                layers = self._probe(whole, config)
            self.layers = tuple(
                evolve(each, window=window) if each.window == _PROBE_WINDOW else each for each in layers
            )
            linears = linear_shapes(whole, self._body)
            place(self._body, placement)  # first, so that a tied head shares the placed embedding
        except Exception as error:  # someone else's model code, run on a config that it may not fit
            config = checkpoint.config
            name = (config.get("architectures") or [config.get("model_type", "an unnamed architecture")])[0]
            reason = str(error).strip().partition("\n")[0].rstrip(".")
            raise ConfigError(
                f"{checkpoint.name} is {name}, which cannot be served: {reason}.{_ELSEWHERE}"
            ) from error
        self.context = _context(config)
        self.vocab_size, self.hidden_size = whole.get_output_embeddings().weight.shape
        self._attach(whole, checkpoint, adapters, linears, placement)
        self._head = _head(whole, config, placement, self.adapters)

    def _attach(
        self,
        whole: Any,
        checkpoint: Checkpoint,
        adapters: Mapping[str, Adapter],
        linears: Mapping[str, tuple[int, ...]],
        placement: Placement,
    ) -> None:
        """Add the adapters' products to those of the placed modules."""
        head = next(name for name, module in whole.named_modules() if module is whole.get_output_embeddings())
        linears = {**linears, head: (self.vocab_size, self.hidden_size)}
        updates = {name: adapter.updates(checkpoint, linears) for name, adapter in adapters.items()}
        for own in updates.values():
            if head in own:
                own["head"] = own.pop(head)
        self.adapters = added = Adapters(updates, placement.device, placement.dtype)
        for name in added.matrices - {"head"}:
            whole.get_submodule(name).register_forward_hook(
                lambda _, given, product, name=name: added.add(name, given[0], product)
            )

    def hidden(
        self, tokens: Tensor, positions: Tensor, attend: Attend, images: ImageInputs | None = None
    ) -> Tensor:
        return self._run(tokens, positions, lambda index, qkv, _: attend(index, qkv), images)

    def _run(
        self, tokens: Tensor, positions: Tensor, attend: Any, images: ImageInputs | None = None
    ) -> Tensor:
        # All the sequences pass as one: only attention mixes tokens, and the platform keeps them apart.
        given = {"input_ids": tokens[None].long()}
        if images:
            given = {"inputs_embeds": with_images(self._body.get_input_embeddings()(tokens), images)[None]}
            if images.rope_positions is not None:
                positions = torch.from_numpy(images.rope_positions).to(positions.device)
        output = self._body(
            **given, position_ids=positions.unsqueeze(-2).long(), use_cache=False, socore_attend=attend
        )
        hidden: Tensor = output.last_hidden_state[0]
        return hidden

    @torch.no_grad()
    def _probe(self, whole: Any, config: Any) -> tuple[AttentionLayer, ...]:
        """Describe the layers, and show that running them in two steps gives the model's own logits."""
        tokens, positions = torch.arange(_PROBE_TOKENS) + 3, torch.arange(_PROBE_TOKENS)
        expected = whole(input_ids=tokens[None], use_cache=False).logits[0].float()
        whole.set_attn_implementation(_IMPLEMENTATION)
        reference = _Reference(config)
        steps = zip(tokens.chunk(2), positions.chunk(2), strict=True)
        hidden = torch.cat([self._run(*step, reference) for step in steps])
        if sorted(reference.layers) != list(range(config.num_hidden_layers)):
            raise _Unsupported("some of its layers are not attention")
        found = _head(whole, config, Placement(device=_HOST, dtype=hidden.dtype))(hidden, None)
        if not (found - expected).norm() <= 1e-3 * expected.norm():
            raise _Unsupported("over a paged cache it does not give the logits that it gives in transformers")
        return tuple(layer for _, layer in sorted(reference.layers.items()))


@contextmanager
def _in_float32(whole: nn.Module) -> Iterator[None]:
    """Widen each module's own parameters while it runs, so that the model is never held twice."""
    stored: dict[nn.Module, list[Tensor]] = {}

    def widen(module: nn.Module, _: Any) -> None:
        stored[module] = [parameter.data for parameter in module.parameters(recurse=False)]
        for parameter in module.parameters(recurse=False):
            parameter.data = parameter.data.float()

    def restore(module: nn.Module, *_: Any) -> None:
        for parameter, data in zip(module.parameters(recurse=False), stored.pop(module), strict=True):
            parameter.data = data

    with ExitStack() as hooks:
        for module in whole.modules():
            hooks.enter_context(module.register_forward_pre_hook(widen))
            hooks.enter_context(module.register_forward_hook(restore))
        yield


@contextmanager
def _narrow_window(whole: nn.Module, config: Any) -> Iterator[int | None]:
    """Make the window shorter than the probe, which then shows which layers have it. Yield its real size."""
    window = getattr(config, "sliding_window", None)
    holders = [
        each
        for each in (config, *whole.modules())
        if window and getattr(each, "sliding_window", None) == window
    ]
    for each in holders:
        each.sliding_window = _PROBE_WINDOW
    yield window or _PROBE_WINDOW
    for each in holders:
        each.sliding_window = window


def _load(checkpoint: Checkpoint) -> Any:
    remote = checkpoint.trust_remote_code
    if checkpoint.config.get("model_type") not in transformers.CONFIG_MAPPING and not remote:
        hint = (
            ", and its own code runs only with --trust-remote-code" if "auto_map" in checkpoint.config else ""
        )
        raise _Unsupported(f"transformers {transformers.__version__} does not know it{hint}")
    config = transformers_config(checkpoint)
    text_only = remote or type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    if config.is_encoder_decoder or not (
        text_only or type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    ):
        raise _Unsupported("it is not a decoder-only language model")
    kinds = set(getattr(config.get_text_config(), "layer_types", None) or ())
    if others := kinds - {"full_attention", "sliding_attention"}:
        raise _Unsupported(f"it has {' and '.join(sorted(others))} layers")
    loader: Any = transformers.AutoModelForCausalLM if text_only else transformers.AutoModelForImageTextToText
    whole, report = loader.from_pretrained(
        checkpoint.folder,
        config=config,
        dtype="auto",
        attn_implementation="eager",
        experts_implementation="eager",
        use_safetensors=True,
        trust_remote_code=remote,
        output_loading_info=True,
    )
    if report["missing_keys"]:
        raise _Unsupported(f"its weights have no {min(report['missing_keys'])}")
    if reason := unused_weights(report["unexpected_keys"]):
        raise _Unsupported(reason)
    for name, parameter in whole.named_parameters():
        if not torch.stack(parameter.data.aminmax()).isfinite().all():
            raise _Unsupported(f"{name} holds NaN or infinity, so its file is damaged")
    if not whole.is_backend_compatible():
        raise _Unsupported("its layers do not use transformers' AttentionInterface")
    return whole.requires_grad_(False)


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **given: Any
) -> tuple[Tensor, None]:
    """What transformers calls in each layer, with [1, heads, tokens, head_size]."""
    if "socore_attend" not in given:
        raise _Unsupported("its layers do not pass their arguments on to AttentionInterface")
    if not getattr(module, "is_causal", True):
        raise _Unsupported("its attention is not causal")
    if attention_mask is not None or any(given.get(name) is not None for name in ("s_aux", "position_bias")):
        raise _Unsupported("its attention has sinks, biases or masks of its own")
    _, heads, count, size = query.shape
    if value.shape[3] != size:
        raise _Unsupported("its keys and values differ in size")
    layer = AttentionLayer(
        heads=heads,
        kv_heads=key.shape[1],
        head_size=size,
        scale=given.get("scaling") or size**-0.5,
        window=given.get("sliding_window"),
        soft_cap=given.get("softcap"),
    )
    qkv = torch.cat([part[0].transpose(0, 1) for part in (query, key, value)], 1).contiguous()
    return given["socore_attend"](module.layer_idx, qkv, layer).view(1, count, heads, size), None


transformers.AttentionInterface.register(_IMPLEMENTATION, _attention)


class _Reference:
    """Plain attention over one sequence, which notes each layer's shape as it is called."""

    def __init__(self, config: Any) -> None:
        self._config = config
        self._history: dict[int, Tensor] = {}
        self.layers: dict[int, AttentionLayer] = {}

    def __call__(self, index: int, qkv: Tensor, layer: AttentionLayer) -> Tensor:
        # Some models tell their window only to the mask, which is not built here.
        kinds = getattr(self._config, "layer_types", None)
        if layer.window is None and (not kinds or kinds[index] == "sliding_attention"):
            layer = evolve(layer, window=getattr(self._config, "sliding_window", None) or None)
        self.layers[index] = layer
        history = self._history[index] = torch.cat([self._history.get(index, qkv[:0]), qkv])
        stored = history[:, layer.heads :].float().repeat_interleave(layer.heads // layer.kv_heads, 1)
        keys, values = stored.chunk(2, 1)
        scores = torch.einsum("qhd,khd->hqk", qkv[:, : layer.heads].float(), keys) * layer.scale
        if layer.soft_cap:
            scores = torch.tanh(scores / layer.soft_cap) * layer.soft_cap
        back = torch.arange(len(history))[-len(qkv) :, None] - torch.arange(len(history))
        weights = scores.masked_fill(
            (back < 0) | (back >= (layer.window or len(history))), -torch.inf
        ).softmax(2)
        return torch.einsum("hqk,khd->qhd", weights, values).flatten(1).to(qkv.dtype)


def _context(config: Any) -> int:
    original = {"original_max_position_embeddings": getattr(config, "original_max_position_embeddings", None)}
    return longest_context(
        original | (getattr(config, "rope_parameters", None) or {}), config.max_position_embeddings
    )


def _head(whole: Any, config: Any, placement: Placement, adapters: Adapters | None = None) -> Head:
    head = whole.get_output_embeddings()
    scale = (getattr(config, "logit_scale", None) or 1) / (getattr(config, "logits_scaling", None) or 1)
    soft_cap = getattr(config, "final_logit_softcapping", None)
    return Head(
        placement.table(head.weight.data), head.bias, placement, adapters, scale=scale, soft_cap=soft_cap
    )
