import pytest

from .asking import connect


@pytest.fixture(scope="module")
def sdk(server):
    with connect(server) as client:
        yield client
