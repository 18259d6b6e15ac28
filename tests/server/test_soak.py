import subprocess
import sys

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.slow


def test_a_short_soak_passes(server):
    flags = f"--url {server.url} --pid {server.process.pid} --clients 16 --requests 3 --seed 1".split()
    done = subprocess.run(
        [sys.executable, ROOT / "benchmarks/soak.py", *flags], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    for outcome in (
        "new schema: valid",
        "tool call: valid",
        "bad input: refused",
        "disconnect: left",
        "PASS",
    ):
        assert outcome in done.stdout
