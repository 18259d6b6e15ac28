"""Shorthand for the tests of this folder."""

import time
from contextlib import closing

from socore._config import StructuredOutputsConfig
from socore._constraints.compiling.compiler import Compiler
from socore._constraints.compiling.options import ConstraintOptions
from socore._constraints.decoding.inspector import Inspector
from socore._constraints.decoding.walk import Probe
from socore._plugins.registry import Registry
from socore.backend import JsonSchema
from tests.constraints.stand_ins import BYTES

PATIENCE = 120
BACKENDS = ["guidance", "xgrammar", "outlines", "lm-format-enforcer"]
STRING = {"type": "string"}
INTEGER = {"type": "integer"}


def record(required=None, **properties):
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties] if required is None else required,
    }


def array(items, **keywords):
    return {"type": "array", "items": items, **keywords}


def compiler_of(backends, observe=None, **settings):
    """A compiler that knows only these stand-ins, for a `with` statement."""
    registry = Registry(tuple(one for one in Registry.discover(backends).plugins if one.name in backends))
    return closing(Compiler(registry, StructuredOutputsConfig(**settings), BYTES, observe))


def prepare(compiler, constraint, **options):
    constraint = JsonSchema(constraint) if isinstance(constraint, dict | bool) else constraint
    return compiler.prepare(constraint, ConstraintOptions(**options)).result(PATIENCE)


class Inspecting(Inspector):
    """An inspector with no guide around it."""

    def __init__(self, prepared):
        super().__init__(prepared.route, Probe(prepared).writable)

    def feed(self, data):
        self.append(data)
        return self.fault()


def first_fault(inspector, text):
    """Feed a whole reply byte by byte. No fault may take back what was settled before it."""
    data = text if isinstance(text, bytes) else text.encode()
    settled = 0
    for byte in data:
        if fault := inspector.feed(bytes([byte])):
            break
        settled = max(settled, inspector.settled)
    else:
        fault = inspector.finish()
    assert fault is None or fault.start >= settled or fault.keyword in ("syntax", "constraint"), fault
    return fault


def eventually(condition):
    end = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < end
        time.sleep(0.01)
    return result
