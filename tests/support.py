"""Names that tests in every folder share."""

import os
from pathlib import Path

import pytest

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GREEDY = Path(__file__).with_name("greedy")
"""For --generation-config. Sampled at random, so small a model has some of its answers refused."""
ROOT = Path(__file__).parent.parent


def shared_file(name):
    """Return a sample file that is kept beside the checkout, or skip the test."""
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"{name} is not in a shared/ folder beside the checkout")
    return path


def on_python_path(*folders):
    """The environment variable that lets a child process import from `folders`, besides what we can."""
    return {"PYTHONPATH": os.pathsep.join(filter(None, [*map(str, folders), os.environ.get("PYTHONPATH")]))}
