import os

import pytest

from socore._config import resolve


@pytest.fixture(autouse=True)
def fresh_process(monkeypatch):
    """No settings in the environment, and no warning given yet."""
    for name in list(os.environ):
        if name.startswith(("CORE_", "VLLM_")):
            monkeypatch.delenv(name)
    resolve._warn_once.cache_clear()
