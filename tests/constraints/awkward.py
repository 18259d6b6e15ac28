"""Small inputs that crash, stall or exhaust at least one grammar library."""

from functools import reduce

from socore.backend import Grammar, JsonSchema, Regex
from tests.constraints.compiling import INTEGER, STRING, array, record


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
