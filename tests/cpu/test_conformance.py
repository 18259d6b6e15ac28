import pytest

from socore._cpu import plugin as cpu
from socore.testing import PlatformConformance


class TestCpu(PlatformConformance):
    tolerance = 1e-3

    @pytest.fixture
    def plugin(self):
        return cpu
