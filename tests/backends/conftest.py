import pytest


@pytest.fixture(params=["guidance", "xgrammar", "outlines", "lm-format-enforcer"])
def name(request):
    return request.param
