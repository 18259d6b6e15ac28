"""Schemas that are large through their annotations, or through their sheer number of subschemas."""

import gzip
import json
from contextlib import closing

import pytest

from socore._config import StructuredOutputsConfig
from socore._constraints.analysis.schema.annotations import without_annotations
from socore._constraints.compiling.compiler import Compiler
from socore._constraints.compiling.fingerprint import fingerprint
from socore._errors import ConstraintError
from socore._plugins.registry import Registry
from socore.backend import Concat, JsonSchema, Literal, Repeat
from tests.constraints.compiling import PATIENCE, Inspecting, first_fault, prepare
from tests.constraints.stand_ins import BYTES
from tests.schema.fitting import record
from tests.support import shared_file

pytestmark = pytest.mark.slow

TEXT = {"type": "string"}
PROSE = "words " * 1000


@pytest.fixture(scope="module")
def compiler():
    config = StructuredOutputsConfig(backend="guidance", disable_fallback=True, compile_timeout=PATIENCE)
    with closing(Compiler(Registry.discover(), config, BYTES)) as compiler:
        yield compiler


def writes(prepared, value):
    text, matcher = json.dumps(value), prepared.grammar.matcher()
    return all(map(matcher.accept, text.encode())) and not first_fault(Inspecting(prepared), text)


def test_annotations_do_not_count_towards_the_size_limit():
    def tree(**notes):
        return Concat((Literal("a"), Repeat(JsonSchema(record(a=TEXT | notes) | notes))))

    notes = {"description": PROSE, "examples": [PROSE], "default": PROSE, "x-docs": {"en": PROSE}}
    assert fingerprint(tree(**notes), 1000) == fingerprint(tree(), 1000)


@pytest.mark.parametrize("schema", [{"const": {"description": PROSE}}, record(description={"enum": [PROSE]})])
def test_data_counts_whatever_it_is_called(schema):
    with pytest.raises(ConstraintError, match="max_constraint_size is 1000"):
        fingerprint(JsonSchema(schema), 1000)


def test_what_has_an_effect_is_kept():
    def schema(**notes):
        named = {"description": record(title=TEXT | notes) | notes}
        field = {"$ref": "#/my%20parts/description", "nullable": True, "x-quote": True} | notes
        return record(title=field) | {"my parts": named, "$id": "urn:a"} | notes

    assert without_annotations(schema(title=PROSE, description=PROSE), 1000) == schema()


def test_many_copies_of_one_object_compile_and_keep_their_meaning(compiler):
    wide = record(**{f"k{n}": {"type": "null"} for n in range(300)})
    options = {f"p{n}": {"anyOf": [{"$ref": "#/$defs/wide"}, {"const": n}]} for n in range(200)}
    prepared = prepare(compiler, {"properties": options, "$defs": {"wide": wide}})
    whole = dict.fromkeys(wide["required"])
    assert writes(prepared, {"p0": whole, "p7": 7, "p199": whole})
    assert not writes(prepared, {"p199": whole | {"k299": 1}})


@pytest.mark.parametrize(
    ("name", "valid", "invalid"),
    [
        ("fhir-r4", {"resourceType": "Patient", "gender": "other"}, {"resourceType": "Patient", "gender": 1}),
        ("vega-lite-5", {"data": {"url": "a.csv"}, "mark": "bar"}, {"data": {"url": "a.csv"}, "mark": "bra"}),
    ],
    ids=["FHIR", "Vega-Lite"],
)
def test_a_published_schema_is_served_within_the_default_size_limit(compiler, name, valid, invalid):
    prepared = prepare(
        compiler, json.loads(gzip.decompress(shared_file(f"data/large/{name}.json.gz").read_bytes()))
    )
    assert writes(prepared, valid)
    assert not writes(prepared, invalid)
