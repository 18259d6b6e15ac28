"""Each backend passes the kit."""

import pytest

import socore_guidance
import socore_lmfe
import socore_outlines
import socore_xgrammar
from socore.testing import BackendConformance


class TestGuidance(BackendConformance):
    @pytest.fixture
    def plugin(self):
        return socore_guidance


class TestXGrammar(BackendConformance):
    @pytest.fixture
    def plugin(self):
        return socore_xgrammar


class TestOutlines(BackendConformance):
    @pytest.fixture
    def plugin(self):
        return socore_outlines


class TestFormatEnforcer(BackendConformance):
    @pytest.fixture
    def plugin(self):
        return socore_lmfe
