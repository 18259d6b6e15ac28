"""`nox -s install` runs these tests against each environment that it makes."""

import os
from pathlib import Path

import pytest

from tests.live import running_server


@pytest.fixture(scope="session")
def python():
    if "INSTALLED_PYTHON" not in os.environ:
        pytest.skip("run `nox -s install`")
    return Path(os.environ["INSTALLED_PYTHON"])


@pytest.fixture(scope="session")
def server(python):
    with running_server(python=python, env={"CUDA_VISIBLE_DEVICES": ""}) as server:
        yield server
