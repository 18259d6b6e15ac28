import pytest

from socore._config import StructuredOutputsConfig
from socore._constraints.compiling.compiler import Compiler
from socore._constraints.compiling.options import ConstraintOptions
from socore._plugins.registry import Registry
from socore.backend import JsonSchema
from tests.engine.simulated import SimulatedRunner, job, run, running


@pytest.fixture(scope="session")
def prepare(vocabulary):
    """Compile a constraint, or a schema, as the server would."""
    compiler = Compiler(Registry.discover(), StructuredOutputsConfig(), vocabulary)

    def prepare(constraint, **options):
        constraint = JsonSchema(constraint) if isinstance(constraint, dict) else constraint
        return compiler.prepare(constraint, ConstraintOptions(**options)).result()

    yield prepare
    compiler.close()


@pytest.fixture
def write(vocabulary):
    """Run one job on a model that would like to write `texts`."""

    def write(*texts, settings=None, **fields):
        with running(SimulatedRunner(vocabulary, texts), vocabulary, **(settings or {})) as engine:
            return run(engine, job(vocabulary, **fields))[0]

    return write
