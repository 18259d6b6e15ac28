"""transformers' own image processor and vision tower, apart from the text model."""

import logging
import threading
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from PIL import Image
from transformers.models.auto.image_processing_auto import AutoImageProcessor

from socore.platform import Checkpoint, ConfigError, Patches, Picture, Vision

from .config import transformers_config
from .model import Placement
from .placing import place
from .toolkit.weights import unused_weights
from .vision_families import VisionFamily


class Tower(Vision):
    def __init__(
        self, checkpoint: Checkpoint, family: VisionFamily, options: Mapping[str, Any], placement: Placement
    ) -> None:
        self._family, self._placement = family, placement
        self._lock = threading.Lock()  # A tokenizer cannot be shared between threads.
        device = placement.device
        self._stream = (
            torch.Stream(device) if device.type == "cuda" else None
        )  # Steps do not queue behind it.
        try:
            self._processor = _processor(checkpoint, family, options)
            self._model = _tower(checkpoint, family)
            self.token = self._model.config.image_token_id
            self.read(Image.new("RGB", (64, 64)))
        except ConfigError:
            raise
        except Exception as error:  # someone else's code, run on files that it may not fit
            reason = str(error).strip().partition("\n")[0].rstrip(".")
            raise ConfigError(
                f"Cannot load what {checkpoint.name} needs for images: {reason}. "
                "To serve text alone, give --limit-mm-per-prompt '{\"image\": 0}'."
            ) from error
        place(self._model, placement)

    def read(self, image: Image.Image) -> Picture:
        pieces: list[str | Patches] = []
        with self._lock:
            given = self._processor(
                text=[self._family.frame], images=[[image]], add_special_tokens=False, return_tensors="pt"
            )
            for is_patch, run in groupby(given["input_ids"][0].tolist(), self.token.__eq__):
                ids = list(run)
                pieces.append(
                    Patches(len(ids), self._family.bidirectional, self._offsets(given))
                    if is_patch
                    else self._processor.tokenizer.decode(ids, clean_up_tokenization_spaces=False)
                )
        return Picture(pieces, partial(self._encode, given))

    def _offsets(self, given: Any) -> NDArray[np.int32] | None:
        if "image_grid_thw" not in given:
            return None
        frames, height, width = given["image_grid_thw"][0].tolist()
        merged = self._processor.image_processor.merge_size
        return np.indices((frames, height // merged, width // merged), np.int32).reshape(3, -1)

    def _encode(self, given: Any) -> Iterator[NDArray[np.float32]]:
        """Tile by tile, which bounds the memory, and the work that is done for a client who has left."""
        pixels = given["pixel_values"]
        if "image_grid_thw" in given:
            yield self._run(pixels, given["image_grid_thw"])
        elif "pixel_attention_mask" in given:
            for tile, mask in zip(pixels.split(1, 1), given["pixel_attention_mask"].split(1, 1), strict=True):
                yield self._run(tile, mask)
        else:
            yield from map(self._run, pixels.split(1, pixels.ndim - 4))

    @torch.inference_mode()
    def _run(self, pixels: torch.Tensor, *layout: torch.Tensor) -> NDArray[np.float32]:
        with torch.cuda.stream(self._stream):  # type: ignore[arg-type]
            placed = [each.to(self._placement.device) for each in layout]
            output = self._model.get_image_features(self._placement.place(pixels), *placed, return_dict=True)
            return torch.cat(list(output.pooler_output)).float().cpu().numpy()


def _processor(checkpoint: Checkpoint, family: VisionFamily, options: Mapping[str, Any]) -> Any:
    images: Any = AutoImageProcessor.from_pretrained(checkpoint.folder, **options)
    known = images.valid_kwargs.__annotations__
    for name in options.keys() - known.keys():
        valid = ", ".join(sorted(known))
        raise ConfigError(f"--mm-processor-kwargs: the processor has no `{name}`. Valid names: {valid}.")
    whole: Any = getattr(transformers, family.processor)
    # The part for videos would need torchvision.
    without_video = type(
        whole.__name__, (whole,), {"get_attributes": classmethod(lambda _: ["image_processor", "tokenizer"])}
    )
    stored, _ = whole.get_processor_dict(checkpoint.folder)
    lengths = {name: value for name, value in stored.items() if name.startswith("image_seq_len")}
    return without_video(images, transformers.AutoTokenizer.from_pretrained(checkpoint.folder), **lengths)


def _tower(checkpoint: Checkpoint, family: VisionFamily) -> Any:
    """Load the base model with none of its text layers."""
    config = transformers_config(checkpoint)
    config.text_config.num_hidden_layers = 0
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity(logging.ERROR)  # It would list the text layers as unused.
    loader: Any = transformers.AutoModelForImageTextToText
    try:
        whole, report = loader.from_pretrained(
            checkpoint.folder, config=config, dtype="auto", use_safetensors=True, output_loading_info=True
        )
    finally:
        transformers.logging.set_verbosity(verbosity)
    if report["missing_keys"]:
        raise ValueError(f"its weights have no {min(report['missing_keys'])}")
    others = [name for name in report["unexpected_keys"] if f"{family.decoder}.layers." not in name]
    if reason := unused_weights(others):
        raise ValueError(reason)
    model = whole.base_model.requires_grad_(False)
    delattr(model, family.decoder)
    return model
