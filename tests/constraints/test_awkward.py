"""Inputs that crash, stall or exhaust at least one grammar library."""

from contextlib import closing
from functools import reduce

import numpy as np
import openai
import pytest

from socore._config import StructuredOutputsConfig
from socore._constraints.compiling.compiler import Compiler
from socore._errors import ConstraintError
from socore._plugins.registry import Registry
from socore.backend import Grammar, JsonSchema, Regex
from tests.constraints.compiling import INTEGER, STRING, array, prepare, record
from tests.support import MODEL

pytestmark = pytest.mark.slow


def chain(length, link):
    links = {f"d{n}": link({"$ref": f"#/$defs/d{n + 1}"}) for n in range(length)}
    return JsonSchema({"$defs": links | {f"d{length}": STRING}, "$ref": "#/$defs/d0"})


def rules(length, entry, sign):
    lines = [
        f"{entry} {sign} r0",
        *(f'r{n} {sign} "a" r{n + 1}' for n in range(length)),
        f'r{length} {sign} "b"',
    ]
    return "\n".join(lines)


GROUPS = "(" * 50_000 + "a" + ")" * 50_000
AWKWARD = {
    "nested arrays": JsonSchema(reduce(lambda inner, _: array(inner), range(100), INTEGER)),
    "chain of arrays": chain(2000, array),
    "chain of allOf": chain(20_000, lambda link: {"allOf": [link]}),
    "chain of Lark rules": Grammar(rules(3000, "start", ":"), "lark"),
    "chain of GBNF rules": Grammar(rules(2000, "root", "::="), "gbnf"),
    "nested groups": Regex(GROUPS),
    "nested groups in a pattern": JsonSchema(STRING | {"pattern": GROUPS}),
    "long enum": JsonSchema({"enum": [f"value {n * 7919}" for n in range(10_000)]}),
    "long maxLength": JsonSchema(STRING | {"maxLength": 100_000}),
    "billion-fold repeat": Regex("((a{1000}){1000}){1000}"),
    "optional properties": JsonSchema(record([], **{f"p{n}": INTEGER for n in range(2000)})),
    "optional letters": Regex("a?" * 20_000),
    "ambiguous grammar": Grammar('root ::= root root | [a-z] | ""', "gbnf"),
    "long const": JsonSchema({"const": "long text " * 90_000}),
    "pattern with maxLength": JsonSchema(STRING | {"pattern": r"^(\w+ ?)*$", "maxLength": 500}),
    "NUL": Regex("\0ok"),
}
# Each kill costs a new worker and a new import, so the other backends get only what troubles them most.
WORST = {
    "outlines": ["nested arrays", "long enum", "long maxLength", "optional properties"],
    "lm-format-enforcer": ["optional properties"],
    "xgrammar": ["long enum"],
}


@pytest.fixture(scope="module")
def impatient(vocabulary):
    config = StructuredOutputsConfig(compile_timeout=1, disable_fallback=True)
    with closing(Compiler(Registry.discover(), config, vocabulary)) as compiler:
        yield compiler


@pytest.mark.parametrize(
    ("backend", "name"),
    [(backend, name) for backend, names in ({"guidance": AWKWARD} | WORST).items() for name in names],
)
def test_it_ends_in_a_working_grammar_or_a_short_refusal(impatient, vocabulary, backend, name):
    try:
        prepared = prepare(impatient, AWKWARD[name], backend=backend)
    except ConstraintError as refusal:
        assert 0 < len(refusal.message) < 1000
    else:
        row = np.zeros(vocabulary.mask_words, np.int32)
        prepared.grammar.matcher().fill_mask(row)
        assert row.any()


def test_a_stream_goes_on_while_another_request_crashes_a_library(client):
    def ask(**fields):
        messages = [{"role": "user", "content": "Count."}]
        return client.chat.completions.create(model=MODEL, messages=messages, max_tokens=80, **fields)

    with ask(stream=True, extra_body={"guided_regex": "[0-9]{60}"}) as stream:
        chunks = [next(stream)]
        crash = {
            "guided_grammar": rules(20_000, "start", ":"),
            "guided_decoding_backend": "guidance:no-fallback",
        }
        with pytest.raises(openai.BadRequestError, match="guidance"):
            ask(extra_body=crash)
        chunks += stream
    assert len("".join(chunk.choices[0].delta.content or "" for chunk in chunks)) == 60
    assert ask(extra_body={"guided_choice": ["one"]}).choices[0].message.content == "one"
