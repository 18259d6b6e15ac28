"""Times platform-native beside llama-bench on random weights, at the shapes of published models.

Each shape is written once as two GGUF files with the same weights, F16 and Q8_0. llama.cpp runs both. Native
reads the first and packs it as it would safetensors: to 16 bits, and to int8.
"""

import argparse
import json
import math
import statistics
import subprocess
import time
from pathlib import Path

import gguf
import numpy as np
from attrs import evolve

import socore_native
from socore._engine.pace import Pace
from socore.platform import Checkpoint, Draw, EngineArgs
from socore.testing import Chunk, make_batch
from socore_native.toolkit.fusing import layout
from socore_native.toolkit.gguf.config import translated
from socore_native.toolkit.spec import DecoderSpec

_SLIDES = [index % 5 < 4 for index in range(35)]
SHAPES = {
    "Qwen3.5-0.8B": {
        "model_type": "qwen3_5_text",
        "vocab_size": 248320,
        "hidden_size": 1024,
        "intermediate_size": 3584,
        "num_hidden_layers": 24,
        "num_attention_heads": 8,
        "num_key_value_heads": 2,
        "linear_num_value_heads": 16,
        "tie_word_embeddings": True,
    },
    "gemma-4-E2B": {
        "model_type": "gemma4_text",
        "hidden_size": 1536,
        "intermediate_size": 6144,
        "num_hidden_layers": 35,
        "num_attention_heads": 8,
        "num_key_value_heads": 1,
        "head_dim": 256,
        "num_kv_shared_layers": 20,
        "use_double_wide_mlp": True,
        "layer_types": ["sliding_attention" if slides else "full_attention" for slides in _SLIDES],
    },
}
"""Where the published configs differ from their families' defaults."""
WIDTHS = {"F16": None, "Q8_0": "int8"}
_PERIOD = 2**19 - 1  # Blocks of 32 weights. It is prime, so no two rows of a head are alike.
_HOLE = "per_layer_token_embd.weight"  # Its rows are only looked up, so it is zeros that take no disk.


def _metadata(spec):
    """The architecture's name in GGUF, and its keys."""
    first, last = spec.layers[0], spec.layers[-1]
    keys = {
        "vocab_size": spec.vocab_size,
        "context_length": spec.context,
        "embedding_length": spec.hidden_size,
        "block_count": len(spec.mixers),
        "feed_forward_length": list(spec.intermediate_sizes),
        "attention.head_count": last.heads,
        "attention.head_count_kv": last.kv_heads,
        "attention.key_length": last.head_size,
        "attention.value_length": last.head_size,
        "attention.layer_norm_rms_epsilon": 1e-6,
    }
    if (delta := spec.mixers[0]) is not first:
        return "qwen35", keys | {
            "rope.dimension_count": last.head_size // 4,
            "rope.dimension_sections": [11, 11, 10, 0],
            "rope.freq_base": 1e7,
            "ssm.conv_kernel": delta.width,
            "ssm.state_size": delta.key_size,
            "ssm.group_count": delta.key_heads,
            "ssm.time_step_rank": delta.value_heads,
            "ssm.inner_size": delta.value_heads * delta.value_size,
        }
    return "gemma4", keys | {
        "rope.dimension_count": last.head_size,
        "rope.dimension_count_swa": first.head_size,
        "rope.freq_base": 1e6,
        "rope.freq_base_swa": 1e4,
        "attention.key_length_swa": first.head_size,
        "attention.value_length_swa": first.head_size,
        "attention.sliding_window": first.window,
        "attention.sliding_window_pattern": [bool(layer.window) for layer in spec.layers],
        "attention.shared_kv_layers": sum(layer.kv_source is not None for layer in spec.layers),
        "embedding_length_per_layer_input": spec.layer_input_size,
        "final_logit_softcapping": 30.0,
    }


def _tensors(spec, architecture):
    """Yield each tensor's name in GGUF, with a matrix's shape or the values of anything else."""
    number = {name: number for number, name in gguf.MODEL_ARCH_NAMES.items()}[architecture]
    names = gguf.get_tensor_name_map(number, len(spec.mixers))
    for fused in (fused for name, fused in layout(spec, "model").items() if name != "head"):
        for name, shape in fused.parts:
            name = name.replace(".dt_bias", ".dt_proj.bias").replace(".layer_scalar", ".layer_scalar.weight")
            name = names.get_name(name, try_suffixes=(".weight", ".bias"))
            if len(shape) == 2:
                yield name, shape
            else:
                value = (
                    -0.1 if name.endswith("ssm_a") else 0.25 if "q_norm" in name or "k_norm" in name else 1
                )
                yield name, np.full(shape[::2], value, np.float32)
    if architecture == "gemma4":
        pairs = spec.layers[-1].head_size // 2
        yield "rope_freqs.weight", np.where(np.arange(pairs) < pairs // 4, 1, 1e30).astype(np.float32)


def write_model(config, path, width):
    abilities, kind = socore_native.describe().abilities, gguf.GGMLQuantizationType[width]
    spec = DecoderSpec.from_checkpoint(Checkpoint(path.stem, path.parent, config, abilities=abilities))
    architecture, keys = _metadata(spec)
    partial = path.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, architecture)
    writer.add_tokenizer_model("none")
    adders = {int: writer.add_uint32, float: writer.add_float32, list: writer.add_array}
    for key, value in keys.items():
        adders[type(value)](f"{architecture}.{key}", value)
    tensors = dict(_tensors(spec, architecture))
    for name, tensor in tensors.items():
        if isinstance(tensor, tuple):
            size = math.prod(gguf.quant_shape_to_byte_shape(tensor, kind))
            writer.add_tensor_info(name, tensor, np.dtype(np.float16), size, kind)
        else:
            writer.add_tensor_info(name, tensor.shape, tensor.dtype, tensor.nbytes)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()

    random = np.random.default_rng(0).standard_normal((_PERIOD, 32), np.float32) * 0.02
    period = memoryview(gguf.quantize(random, kind).tobytes())
    with partial.open("r+b") as file:
        file.seek(0, 2)
        for name, tensor in tensors.items():
            file.seek(-file.tell() % writer.data_alignment, 1)
            if not isinstance(tensor, tuple):
                file.write(tensor.tobytes())
                continue
            size = math.prod(gguf.quant_shape_to_byte_shape(tensor, kind))
            if name == _HOLE:
                file.seek(size, 1)
            else:
                file.writelines(period[: size - start] for start in range(0, size, len(period)))
        file.truncate(file.tell() + -file.tell() % writer.data_alignment)
    partial.rename(path)


def load_native(path, quantization, threads, context):
    checkpoint = translated(Checkpoint(path.stem, path.parent, {"gguf_file": str(path)}))
    checkpoint = evolve(checkpoint, abilities=socore_native.describe().abilities)
    args = EngineArgs(platform="native", quantization=quantization, max_model_len=context)
    return socore_native.make_runner(
        checkpoint, args, {"threads": threads, "instructions": "auto", "keep_packed": False}
    )


def native_rate(runner, count, chunk):
    """Tokens a second. As in the engine, only a chunk that ends a prompt or is one token has logits."""
    tokens = np.random.default_rng(count).integers(2**14, size=count).tolist()
    table, started = range(-(-count // runner.limits.block_size)), time.perf_counter()
    for start in range(0, count, chunk):
        rows = int(chunk == 1 or start + chunk >= count)
        batch = make_batch([Chunk(tokens[: start + chunk], table, start, rows)], runner.limits.block_size)
        handle = runner.forward(batch)
        if rows and runner.sample(handle, None, [Draw()])[0].logprob is not None:
            raise SystemExit("The logits are not finite.")
    return count / (time.perf_counter() - started)


def time_native(path, quantization, args):
    runner = load_native(path, quantization, args.threads, max(*args.prompts, args.decode))
    chunk = min(Pace.of(runner).prefill, runner.limits.tokens)
    cases = [*((count, chunk) for count in args.prompts), (args.decode, 1)]
    rates = [[native_rate(runner, *case) for _ in range(args.runs)] for case in cases]
    runner.close()
    return list(map(statistics.median, rates))


def time_peer(path, args):
    """A short prompt comes first, in place of llama-bench's warm-up, which would run each case twice."""
    prompts = ",".join(map(str, [32, *args.prompts]))
    command = [args.llama_bench, "-m", path, "-t", args.threads, "-p", prompts, "-n", args.decode]
    command += ["-r", args.runs, "--no-warmup", "--offline", "-o", "json", *args.peer_flags.split()]
    cases = json.loads(subprocess.check_output(list(map(str, command))))
    return [statistics.median(case["samples_ts"]) for case in cases[1:]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the made files are kept (10 GB for both shapes)")
    parser.add_argument("--llama-bench", default="llama-bench", help="the program")
    parser.add_argument("--peer-flags", default="", help="more flags for it, as in --peer-flags='-fa off'")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--widths", nargs="+", choices=WIDTHS, default=list(WIDTHS))
    parser.add_argument("--prompts", nargs="+", type=int, default=[512, 4096], metavar="TOKENS")
    parser.add_argument("--decode", type=int, default=64, metavar="TOKENS")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--runs", type=int, default=3, help="to take medians over")
    args = parser.parse_args()

    args.folder.mkdir(parents=True, exist_ok=True)
    cases = [*(f"prompt of {count:,}" for count in args.prompts), "decoding"]
    print("| Shape | Weights | Tokens a second | native | llama.cpp | Ratio |\n|---|---|---|--:|--:|--:|")
    for shape in args.shapes:
        paths = {width: args.folder / f"{shape}-{width}.gguf" for width in WIDTHS}
        for width, path in paths.items():
            if not path.exists():
                write_model(SHAPES[shape], path, width)
        for width in args.widths:
            rates = time_native(paths["F16"], WIDTHS[width], args), time_peer(paths[width], args)
            for case, ours, theirs in zip(cases, *rates, strict=True):
                cells = f"{WIDTHS[width] or '16 bits'} and {width} | {case} | {ours:.1f} | {theirs:.1f}"
                print(f"| {shape} | {cells} | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main()
