from contextlib import closing

import pytest

from socore._config import StructuredOutputsConfig
from socore._constraints.compiling.compiler import Compiler
from socore._plugins.registry import Registry
from tests.constraints.compiling import BACKENDS, PATIENCE
from tests.constraints.stand_ins import BYTES


@pytest.fixture(scope="session", params=BACKENDS)
def alone(request):
    """A compiler with one real backend and the checks on the text, over a vocabulary of single bytes."""
    config = StructuredOutputsConfig(
        backend=request.param, disable_fallback=True, text_checks=True, compile_timeout=PATIENCE
    )
    with closing(Compiler(Registry.discover(), config, BYTES)) as compiler:
        yield compiler
