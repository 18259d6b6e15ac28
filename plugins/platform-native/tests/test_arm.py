"""The NEON kernels under qemu-user, against the AVX2 ones, which other tests compare with transformers."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

CROSS_COMPILER, EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"


@pytest.mark.skipif(
    not all(map(shutil.which, (CROSS_COMPILER, EMULATOR))), reason="it needs qemu-user and GCC for Arm"
)
def test_neon_gives_what_avx2_gives(build, tmp_path):
    common = [flag for flag in build["COMMON"].split() if flag not in ("-shared", "-O3")]
    source = [
        f"-I{build['SOURCES']}",
        Path(__file__).with_name("random_model.c"),
        "-O1",
        "-static",
        "-lm",
        "-o",
    ]
    subprocess.run(["cc", *common, *build["X86"]["avx2"].split(), *source, tmp_path / "x86"], check=True)
    subprocess.run(
        [CROSS_COMPILER, *common, *build["ARM"]["neon"].split(), *source, tmp_path / "arm"], check=True
    )

    def printed(*command):
        return np.loadtxt(subprocess.check_output(command, text=True).splitlines())

    for weight_bytes, tolerance in (("2", 0.001), ("1", 0.02)):
        expected = printed(tmp_path / "x86", weight_bytes)[:, :-1]
        found = printed(EMULATOR, "-cpu", "neoverse-n1", tmp_path / "arm", weight_bytes)
        assert abs(found[:, :-1] - expected).mean() < tolerance * expected.std()
        assert found[:, -1].tolist() == found[:, :-1].argmax(1).tolist()
