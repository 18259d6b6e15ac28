"""The hooks. Nothing here imports torch until a device is probed."""

import ctypes
import os
import shutil
import sysconfig
from collections.abc import Mapping
from importlib import metadata, util
from pathlib import Path
from typing import Any

from socore.platform import Checkpoint, Description, EngineArgs, Runner, hookimpl
from socore_cuda.cpu.toolkit.families import DECODER_FAMILIES, EXTENDED_FAMILIES


@hookimpl
def describe() -> Description:
    return Description(
        summary="One NVIDIA GPU, with Triton kernels and CUDA graphs",
        priority=100,
        abilities={*DECODER_FAMILIES, *EXTENDED_FAMILIES, "lora"},
    )


@hookimpl
def unavailable(probe: bool) -> str | None:
    return _missing_software() or (_missing_device() if probe else None)


@hookimpl
def options_schema() -> Mapping[str, Any]:
    return {
        "type": "object",
        "properties": {
            "max_graph_tokens": {
                "type": "integer",
                "minimum": 1,
                "default": 512,
                "description": "The largest step that is captured as a CUDA graph. Larger ones run eagerly.",
            },
        },
    }


@hookimpl
def make_runner(checkpoint: Checkpoint, args: EngineArgs, options: Mapping[str, Any]) -> Runner:
    from socore_cuda.cpu.toolkit.splitting import SplittingRunner
    from socore_cuda.device import Gpu
    from socore_cuda.runner import CudaRunner, fitting

    with fitting("CUDA itself", "Free the GPU, or name another in CUDA_VISIBLE_DEVICES."):
        runner = CudaRunner(checkpoint, args, Gpu(), max_graph_tokens=options["max_graph_tokens"])
    return SplittingRunner(runner) if args.adapters else runner


@hookimpl
def supports_structured_output() -> bool:
    return True


def _missing_software() -> str | None:
    if (version := metadata.version("torch")).endswith("+cpu"):
        return f"torch {version} is built without CUDA"
    if util.find_spec("triton") is None:
        return "triton is not installed"
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "no NVIDIA driver was found (libcuda.so.1)"
    if os.environ.get("TRITON_INTERPRET") == "1":
        return "TRITON_INTERPRET is set, so kernels would not run on the GPU"
    # Triton builds its launcher on first use, and slim container images lack what that takes.
    if not (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
        return "Triton needs a C compiler: install gcc, or set CC"
    if not Path(sysconfig.get_path("include", "posix_prefix"), "Python.h").is_file():
        return "Triton needs Python.h: install Python's development headers"
    return None


def _missing_device() -> str | None:
    import torch

    if not torch.cuda.is_available():
        return "torch sees no CUDA device"
    if (capability := torch.cuda.get_device_capability()) < (8, 0):
        name = torch.cuda.get_device_name()
        return f"the {name} has compute capability {capability[0]}.{capability[1]}, and 8.0 is needed"
    return None
