"""Teaching the language model the task, with a LoRA adapter."""

import json
from collections.abc import Iterator
from math import inf
from typing import Any

import torch
from peft import LoraConfig, TaskType, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from socore import ConfigError, EngineArgs
from socore_learn.encoders.shape import Shape
from socore_learn.generating import TEMPLATE_VARIABLES, messages
from socore_learn.learning.examples import Example
from socore_learn.learning.training import Sample, device, fast_dtype
from socore_learn.records import Location

SYSTEM = "Extract"
"""A template may put a long message of its own where there is none."""
_RANK = 16
_MOST_TOKENS = 4096


class AdapterLearner:
    learning_rate = 6e-4

    def __init__(self, args: EngineArgs, shape: Shape) -> None:
        self._shape = shape
        source: dict[str, Any] = {"revision": args.revision, "cache_dir": args.download_dir}
        source["trust_remote_code"] = args.trust_remote_code
        torch.manual_seed(0)
        try:
            self._tokenizer: Any = AutoTokenizer.from_pretrained(args.tokenizer or args.model, **source)
            model: Any = AutoModelForCausalLM.from_pretrained(args.model, dtype=fast_dtype(), **source)
            config = LoraConfig(
                task_type=TaskType.CAUSAL_LM, r=_RANK, lora_alpha=2 * _RANK, target_modules="all-linear"
            )
            self.model = get_peft_model(model, config).to(device()).train()
        except (OSError, ValueError) as error:
            raise ConfigError(f"{args.model} cannot be trained: {str(error).splitlines()[0]}") from None
        self.weights = {name: each for name, each in self.model.named_parameters() if each.requires_grad}
        self._head = model.get_output_embeddings()

    def samples(self, example: Example) -> Iterator[Sample]:
        prompt = self._tokenizer.apply_chat_template(
            messages(SYSTEM, example.text),
            add_generation_prompt=True,
            return_dict=False,
            **TEMPLATE_VARIABLES,
        )
        starts = {place.location: place.start for place in reversed(example.places)}
        record = json.dumps(_in_reading_order(example.record, self._shape, starts, ()), ensure_ascii=False)
        answer = [*self._tokenizer.encode(record, add_special_tokens=False), self._tokenizer.eos_token_id]
        if len(tokens := prompt + answer[:-1]) <= _MOST_TOKENS:
            yield Sample(tokens, list(range(len(prompt) - 1, len(tokens))), answer)

    def logits(self, tokens: torch.Tensor, mask: torch.Tensor, picked: torch.Tensor) -> torch.Tensor:
        # The padding is at the end, where causal attention hides it. A hook keeps the model's own scaling.
        with self._head.register_forward_pre_hook(lambda _, states: states[0].flatten(0, 1)[picked][None]):
            logits: torch.Tensor = self.model(input_ids=tokens, use_cache=False).logits
        return logits[0]


def _in_reading_order(value: Any, shape: Shape | None, starts: dict[Location, int], at: Location) -> Any:
    """Put optional keys as the text has them, so that the model need never look ahead to skip one."""
    if isinstance(value, list) and shape:
        return [
            _in_reading_order(item, shape.items, starts, (*at, index)) for index, item in enumerate(value)
        ]
    if not (isinstance(value, dict) and shape and shape.members):
        return value
    members = shape.members

    def rank(key: str) -> float:
        inside = (start for location, start in starts.items() if location[: len(at) + 1] == (*at, key))
        return -1 if key in members and members[key].required else min(inside, default=inf)

    return {
        key: _in_reading_order(value[key], members.get(key), starts, (*at, key))
        for key in sorted(value, key=rank)
    }
