import pytest

import phrases_backend
from socore.testing import BackendConformance


class TestPhrases(BackendConformance):
    @pytest.fixture
    def plugin(self):
        return phrases_backend
