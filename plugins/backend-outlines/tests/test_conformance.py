"""The backend passes the kit."""

import pytest

import socore_outlines
from socore.testing import BackendConformance

pytestmark = pytest.mark.slow


class TestConformance(BackendConformance):
    @pytest.fixture
    def plugin(self):
        return socore_outlines
