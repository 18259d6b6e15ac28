from contextlib import closing

import pytest

from socore._config import StructuredOutputsConfig
from socore._constraints.compiling.compiler import Compiler
from socore._plugins.registry import Registry


@pytest.fixture(scope="session")
def compiler(vocabulary):
    """The real backends and a real tokenizer, with default settings."""
    with closing(Compiler(Registry.discover(), StructuredOutputsConfig(), vocabulary)) as compiler:
        yield compiler
