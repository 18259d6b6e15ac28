"""Which GGUF files the native platform serves."""

from pathlib import Path

from socore.platform import Checkpoint, ConfigError, EngineArgs
from socore_native.blocks import CODINGS
from socore_native.toolkit.fusing import check_tensors
from socore_native.toolkit.gguf.architectures import UnsupportedError
from socore_native.toolkit.gguf.config import translate
from socore_native.toolkit.gguf.header import Header, read_header
from socore_native.toolkit.gguf.names import is_known, tokenizer_name
from socore_native.toolkit.gguf.tensors import kind_of, require_whole
from socore_native.toolkit.spec import DecoderSpec
from socore_native.toolkit.weights import FLOAT_TYPES


def obstacle(path: Path, args: EngineArgs, abilities: frozenset[str]) -> str | None:
    """Say why the file must be left to libllama, if it must. A damaged one raises `ConfigError`."""
    if args.platform == "auto" and args.platform_options.get("llamacpp"):
        return "--platform-options has options for llamacpp"
    if args.adapters:
        return "it applies no adapters to a GGUF file"
    header = read_header(path)
    try:
        translate(header)
    except UnsupportedError as error:
        return f"it has no kernels for {path.name}, since {error}"
    kinds = set(map(kind_of, header.tensors.values())) - FLOAT_TYPES.keys()
    if others := kinds - CODINGS.keys():
        return f"it does not compute on {min(others)}, a type in {path.name}"
    for name, stored in header.tensors.items():
        require_whole(name, stored)
    for flag, given in (("--quantization", args.quantization), ("--dtype", args.dtype != "auto")):
        if given and kinds:
            raise ConfigError(f"{flag} does not apply to a quantized GGUF file, which has its own types.")
    return _mismatch(header, args, abilities)


def tokenizer_obstacle(path: Path, args: EngineArgs) -> str | None:
    header = read_header(path)
    if args.tokenizer or is_known(header):
        return None
    name = tokenizer_name(header)
    return f"it does not know the tokenizer {name} in {path.name}, and --tokenizer names no other"


def _mismatch(header: Header, args: EngineArgs, abilities: frozenset[str]) -> str | None:
    checkpoint = Checkpoint(args.model, header.path.parent, {"gguf_file": header.path}, abilities=abilities)
    if (spec := DecoderSpec.from_checkpoint(checkpoint)) is None:
        return f"it has no kernels for {header.architecture} as {header.path.name} configures it"
    if spec.context < (args.max_model_len or 0) <= spec.checkpoint.config["max_position_embeddings"]:
        return f"it serves LongRoPE up to its original context of {spec.context}"
    try:
        check_tensors(spec)
    except ConfigError as error:
        return error.message.removesuffix(".")
    return None
