"""The platform kit, on XLA's CPU device."""

from typing import ClassVar

import pytest

import socore_tpu
from socore.testing import PlatformConformance


class TestTpu(PlatformConformance):
    tolerance = 1e-3
    options: ClassVar = {
        "token_buckets": [],
        "sequence_buckets": [1],
        "context_buckets": [],
        "logit_buckets": [],
    }

    @pytest.fixture
    def plugin(self, caplog):
        yield socore_tpu
        # A recompilation or an operator on the host would have been warned of.
        ours = [record for record in caplog.get_records("call") if record.name.startswith("socore")]
        assert not [record for record in ours if record.levelname == "WARNING"]
