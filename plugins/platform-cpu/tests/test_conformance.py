import pytest

import socore_cpu
from socore.testing import PlatformConformance


class TestCpu(PlatformConformance):
    tolerance = 1e-3

    @pytest.fixture
    def plugin(self):
        return socore_cpu
