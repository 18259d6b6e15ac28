"""Teaching an encoder to tag the words of copied values."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from peft import LoraConfig, TaskType, get_peft_model
from tokenizers import Tokenizer
from transformers import AutoModelForTokenClassification

from socore_learn.encoders.shape import Shape
from socore_learn.encoders.words import split_words, windows
from socore_learn.learning.examples import Example
from socore_learn.learning.training import Sample, device, fast_dtype
from socore_learn.records import field_of

_RANK = 32


class TaggerLearner:
    learning_rate = 7e-4

    def __init__(self, folder: Path, shape: Shape, examples: Sequence[Example]) -> None:
        self._tags = {leaf.name: 1 + 2 * index for index, leaf in enumerate(shape.copied)}
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        torch.manual_seed(0)
        model = AutoModelForTokenClassification.from_pretrained(
            folder,
            num_labels=1 + 2 * len(self._tags),
            dtype=fast_dtype(),
            attention_probs_dropout_prob=0.0,
            attn_implementation="eager",  # On a CPU its backward pass is the faster.
        )
        # The lowest layers need no teaching, and the backward pass then stops above them.
        layers = model.config.num_hidden_layers
        config = LoraConfig(
            task_type=TaskType.TOKEN_CLS,
            r=_RANK,
            lora_alpha=2 * _RANK,
            target_modules=["query", "key", "value", "dense"],
            layers_to_transform=list(range(layers // 4, layers)),
        )
        # The head starts from how common each tag is. Left to learn that, the encoder may do it by giving
        # every word the same state, from which it does not recover.
        tags = [tag for each in examples for sample in self.samples(each) for tag in sample.targets]
        counts = torch.bincount(torch.tensor(tags), minlength=model.config.num_labels) + 1
        model.classifier.float().bias.data.copy_((counts / counts.sum()).log())
        self.model = get_peft_model(model, config).to(device()).train()
        self.weights = {name: each for name, each in self.model.named_parameters() if each.requires_grad}

    def samples(self, example: Example) -> Iterator[Sample]:
        words = split_words(example.text)
        starts, tags = [word.start for word in words], [0] * len(words)
        for place in example.places:
            first, end = bisect_left(starts, place.start), bisect_left(starts, place.end)
            tag = self._tags[field_of(place.location)]
            tags[first:end] = [tag + (at > first) for at in range(first, end)]
        for window in windows(example.text, words, self._tokenizer):
            yield Sample(window.tokens, window.positions, [tags[at] for at in window.words])

    def logits(self, tokens: torch.Tensor, mask: torch.Tensor, picked: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.model(input_ids=tokens, attention_mask=mask).logits
        return logits.flatten(0, 1)[picked]
