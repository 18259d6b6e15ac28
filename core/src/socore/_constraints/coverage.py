"""Walk a schema's examples through the matcher and the checks that serving uses."""

import json
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np

from socore._config import EngineArgs
from socore._constraints.compiling.compiler import Compiler
from socore._constraints.compiling.options import ConstraintOptions
from socore._constraints.decoding.bitmask import has
from socore._constraints.decoding.guide import Guide
from socore._constraints.decoding.prepared import Prepared
from socore._models.tokenizer import load_vocabulary
from socore._plugins.constraint import JsonSchema
from socore._plugins.registry import Registry


class _Stop(NamedTuple):
    by_grammar: bool
    reason: str


class SchemaWalker:
    """Tells whether a value could be generated under a schema. It loads only the model's tokenizer."""

    def __init__(self, args: EngineArgs) -> None:
        registry = Registry.discover()
        registry.check(args)
        self._compiler = Compiler(registry, args.structured_outputs_config, load_vocabulary(args))

    def compile(self, schema: Any) -> Future[Prepared]:
        """Objects are left open. The result is for `walk`, and has `backend` and `checked_on_text`."""
        return self._compiler.prepare(
            JsonSchema(schema), ConstraintOptions(disable_additional_properties=False)
        )

    @staticmethod
    def walk(compiled: Prepared, value: Any, *, masks: bool = False) -> _Stop | None:
        """With `masks`, each token must be in the mask as well as be accepted, which takes far longer."""
        return _walk(compiled, value, masks)

    def close(self) -> None:
        self._compiler.close()


def _walk(prepared: Prepared, value: Any, masks: bool) -> _Stop | None:
    """Return what stops the value from being generated. The grammar counts first, even after a check."""
    vocabulary = prepared.vocabulary
    text = json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()
    row = np.empty(vocabulary.mask_words, np.int32)
    guide, fault = Guide(prepared), None
    try:
        for token in vocabulary.encode(text):
            if masks:
                guide.fill_mask(row)
                guide.narrow(row)
            if (masks and not has(row, token)) or not (guide.step(token) if fault else guide.advance(token)):
                before, refused = _excerpt(guide.text[-40:]), _excerpt(vocabulary.tokens[token])
                return _Stop(True, f"{prepared.backend} does not take {refused} after {before}.")
            fault = guide.fault
        if not guide.complete():
            return _Stop(True, f"{prepared.backend} does not let it end.")
    except Exception as error:  # In serving, too, a matcher that fails costs that one reply.
        return _Stop(True, f"{prepared.backend} failed: {error}")
    fault = fault or guide.finish()
    return _Stop(False, fault.message) if fault else None


def _excerpt(data: bytes | bytearray) -> str:
    return repr(data.decode(errors="replace"))
