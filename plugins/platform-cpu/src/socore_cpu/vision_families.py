"""How transformers defines each family of models that take images."""

from attrs import frozen


@frozen(kw_only=True)
class VisionFamily:
    processor: str
    """The class in transformers."""
    frame: str
    """The text that the processor expands into an image's tokens."""
    decoder: str = "language_model"
    """The attribute of the base model."""
    bidirectional: bool = False


_IDEFICS = VisionFamily(processor="Idefics3Processor", frame="<image>", decoder="text_model")
_QWEN = VisionFamily(processor="Qwen2VLProcessor", frame="<|vision_start|><|image_pad|><|vision_end|>")
VISION_FAMILIES = {
    "idefics3": _IDEFICS,
    "smolvlm": _IDEFICS,
    "gemma3": VisionFamily(processor="Gemma3Processor", frame="<start_of_image>", bidirectional=True),
    "qwen2_vl": _QWEN,
    "qwen2_5_vl": _QWEN,
}
