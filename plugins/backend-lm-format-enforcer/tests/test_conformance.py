"""The backend passes the kit."""

import pytest

import socore_lmfe
from socore.testing import BackendConformance


class TestConformance(BackendConformance):
    @pytest.fixture
    def plugin(self):
        return socore_lmfe
