"""Compile what the cuda platform would launch, with no GPU. A process cannot both interpret and compile."""

import json

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from socore.platform import AttentionLayer
from socore_cuda import kernels, launches
from socore_cuda.layout import Layout

POINTERS = {torch.bfloat16: "*bf16", torch.float16: "*fp16", torch.float32: "*fp32", torch.int32: "*i32"}
built = []


class Compiling:
    """Takes a kernel's place, and compiles each launch with the very arguments that it is given."""

    def __init__(self, kernel):
        self.kernel = kernel

    def __getitem__(self, grid):
        return self.compile

    def compile(self, *values, **constants):
        options = {name: constants.pop(name) for name in ("num_warps", "num_stages") if name in constants}
        kinds = [
            POINTERS[v.dtype] if torch.is_tensor(v) else {int: "i32", float: "fp32"}[type(v)] for v in values
        ]
        signature = dict(zip(self.kernel.arg_names, kinds + ["constexpr"] * len(constants), strict=True))
        aligned = {
            (at,): [["tt.divisibility", 16]] for at, value in enumerate(values) if torch.is_tensor(value)
        }
        source = ASTSource(self.kernel, signature, constants, aligned)
        for arch in (80, 90):
            result = triton.compile(source, target=GPUTarget("cuda", arch, 32), options=options)
            sizes = {"cubin": len(result.asm["cubin"]), "shared": result.metadata.shared}
            sizes["head_size"] = constants.get("HEAD_SIZE")
            built.append({"kernel": self.kernel.__name__, "arch": arch, **sizes})


names = [name for name, value in vars(kernels).items() if isinstance(value, triton.JITFunction)]
for name in names:
    setattr(kernels, name, Compiling(getattr(kernels, name)))

launches.apply_bitmask(torch.zeros(2, 50257), torch.zeros(2, 1571, dtype=torch.int32))
inputs = Layout(1, 1, 16).unpack(torch.zeros(32, dtype=torch.int32))
for layer, dtype, processors in (
    (AttentionLayer(heads=9, kv_heads=3, head_size=64, scale=0.1), torch.bfloat16, 132),
    (AttentionLayer(heads=32, kv_heads=32, head_size=96, scale=0.1, window=2047), torch.float16, 1),
    (AttentionLayer(heads=32, kv_heads=8, head_size=128, scale=0.1), torch.bfloat16, 132),
    (
        AttentionLayer(heads=8, kv_heads=4, head_size=256, scale=0.1, window=4096, soft_cap=50),
        torch.float16,
        1,
    ),
    (AttentionLayer(heads=8, kv_heads=2, head_size=512, scale=1), torch.bfloat16, 132),
):
    qkv = torch.zeros(1, layer.heads + 2 * layer.kv_heads, layer.head_size, dtype=dtype)
    launches.paged_attention(qkv, qkv, inputs, layer, block_size=16, processors=processors)
print(json.dumps({"kernels": names, "built": built}))
