"""The NEON kernels under qemu-user, against the VNNI ones, which other tests compare with transformers."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

CROSS_COMPILER, EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"


@pytest.mark.skipif(
    not all(map(shutil.which, (CROSS_COMPILER, EMULATOR))), reason="it needs qemu-user and GCC for Arm"
)
def test_neon_gives_what_vnni_gives(build, tmp_path):
    common = [flag for flag in build["COMMON"].split() if flag not in ("-shared", "-O3")]
    source = [
        f"-I{build['SOURCES']}",
        Path(__file__).with_name("random_model.c"),
        "-static",
        "-lm",
        "-o",
    ]
    # VNNI rounds to bytes as NEON does. It is emulated, for CPUs that have only AVX2.
    vnni = [
        *build["AVX2"].split(),
        "-DLANES=16",
        "-DVNNI",
        "-Wno-psabi",
        f"-I{Path(__file__).parent / 'paired'}",
    ]
    subprocess.run(["cc", *common, *vnni, *source, tmp_path / "x86"], check=True)
    subprocess.run(
        [CROSS_COMPILER, *common, "-O1", *build["ARM"]["neon"].split(), *source, tmp_path / "arm"], check=True
    )

    def printed(*command):
        return np.loadtxt(subprocess.check_output(command, text=True).splitlines())

    for format_, tolerance in (("2", 0.001), ("1", 0.02), ("3", 0.02)):
        expected = printed(tmp_path / "x86", format_)[:, :-1]
        found = printed(EMULATOR, "-cpu", "neoverse-n1", tmp_path / "arm", format_)
        assert abs(found[:, :-1] - expected).mean() < tolerance * expected.std()
        assert found[:, -1].tolist() == found[:, :-1].argmax(1).tolist()
