"""Compiles the kernels into the wheel, once for each instruction set.

A library that cannot be built leaves NAME.failed in its place, so installing always succeeds.
"""

import os
import platform
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SOURCES = Path(__file__).parent / "csrc"
DETECTOR = SOURCES / "detect.c"
KERNELS = sorted(set(SOURCES.glob("*.c")) - {DETECTOR})

# Contraction is off so that every copy of a loop rounds alike, whatever the shape of the batch.
COMMON = "-std=c11 -O3 -ffp-contract=off -fno-math-errno -fvisibility=hidden -fPIC -shared -pthread -Wall"
AVX2 = "-mavx2 -mfma"
AVX512 = f"{AVX2} -mavx512f -mavx512bw -mprefer-vector-width=512 -DLANES=16"
VNNI = f"{AVX512} -mavx512vnni -DVNNI"
X86 = {
    "avx2": f"{AVX2} -DLANES=8",
    "avx512": AVX512,
    "avx512vnni": VNNI,
    "amx": f"{VNNI} -mamx-tile -mamx-int8 -mamx-bf16 -DAMX",
}
ARM = {"neon": "-march=armv8.2-a+dotprod -DLANES=4"}
TARGETS = {"x86_64": X86, "aarch64": ARM, "arm64": ARM}.get(platform.machine(), {})
LIBRARIES = {"detect": ([DETECTOR], "")} | {name: (KERNELS, flags) for name, flags in TARGETS.items()}


def compile_library(library: Path, sources: Sequence[Path], flags: Sequence[str]) -> str | None:
    """Build a shared library, or say why it cannot be built."""
    if sys.platform not in ("linux", "darwin") or not TARGETS:
        here = f"{platform.system()} on {platform.machine()}"
        return f"they are written for Linux and macOS on x86-64 and 64-bit Arm, and this is {here}"
    compiler = shlex.split(os.environ.get("CC") or "cc")
    command = [*compiler, *COMMON.split(), *flags, *map(str, sources), "-o", str(library), "-lm"]
    try:
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        return f"the C compiler {compiler[0]} did not start ({error.strerror})"
    if result.returncode == 0:
        return None
    errors = [line for line in result.stderr.splitlines() if "error" in line]
    return f"{compiler[0]} failed ({errors[0] if errors else f'status {result.returncode}'})"


def compile_all(folder: Path) -> None:
    def compile_one(name: str) -> None:
        library, note = folder / f"{name}.so", folder / f"{name}.failed"
        # A running server may have the old library mapped, so it is unlinked and never overwritten.
        library.unlink(missing_ok=True)
        note.unlink(missing_ok=True)
        sources, flags = LIBRARIES[name]
        if reason := compile_library(library, sources, flags.split()):
            note.write_text(reason, encoding="utf-8")

    folder.mkdir(exist_ok=True)
    with ThreadPoolExecutor() as executor:
        list(executor.map(compile_one, LIBRARIES))


class KernelBuild(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            compile_all(Path(self.root, "src", "socore_native", "compiled"))
            return
        self._folder = tempfile.TemporaryDirectory()
        compile_all(Path(self._folder.name))
        build_data["force_include"][self._folder.name] = "socore_native/compiled"
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_").replace(".", "_")
