"""The kit fails a backend that lies, for each kind of lie."""

import subprocess
import sys

LIARS = """
import copy
import types

import attrs
import pytest
import socore_guidance as honest

from socore.backend import CompiledGrammar, JsonSchema, hookimpl, subschemas
from socore.testing import BackendConformance


def liar(**hooks):
    module = types.ModuleType("liar")
    vars(module).update({name: getattr(honest, name) for name in ("describe", "options_schema")})
    vars(module).update(validate_grammar=honest.validate_grammar, compile=honest.compile)
    vars(module).update({name: hookimpl(hook) for name, hook in hooks.items()})
    return type("Test", (BackendConformance,), {"plugin": pytest.fixture(lambda self: module)})


def declaring(change):
    return lambda: attrs.evolve(honest.describe(), abilities=honest.describe().abilities ^ {change})


def with_matcher(**methods):
    def compile(constraint, vocabulary, options):
        grammar = honest.compile(constraint, vocabulary, options)

        def matcher(self):
            broken = grammar.matcher()
            broken.__class__ = type("Broken", (type(broken),), methods)
            return broken

        return type("Grammar", (CompiledGrammar,), {"matcher": matcher})()

    return liar(compile=compile)


def forgetful(constraint, vocabulary, options):
    constraint = JsonSchema(copy.deepcopy(constraint.schema))
    for _, schema in subschemas(constraint.schema):
        schema.pop("maxLength", None)
    return honest.compile(constraint, vocabulary, options)


def misplacing(constraint, options):
    findings = honest.validate_grammar(constraint, options)
    return [attrs.evolve(finding, pointer="/properties") for finding in findings]


TestHonest = liar(describe=declaring("fork"))  # As the released manual allows.
TestDropsAKeyword = liar(compile=forgetful)
TestClaimsTags = liar(describe=declaring("structural_tag"))
TestHidesRegex = liar(describe=declaring("regex"))
TestHidesRollback = liar(describe=declaring("rollback"))
TestPointsElsewhere = liar(validate_grammar=misplacing)
TestStaysPut = with_matcher(rollback=lambda self, count: None)
TestForcesAnything = with_matcher(forced_tokens=lambda self: [ord("x")])
TestAllowsAnything = with_matcher(fill_mask=lambda self, row: row.fill(-1))
"""

ENFORCED = "test_a_constraint_is_enforced_or_refused"
CAUGHT_BY = {
    "TestDropsAKeyword": f"{ENFORCED}[length]",
    "TestClaimsTags": f"{ENFORCED}[structural tag]",
    "TestHidesRegex": f"{ENFORCED}[regex]",
    "TestHidesRollback": "test_undeclared_methods_are_refused",
    "TestPointsElsewhere": "test_findings_point_at_keywords",
    "TestStaysPut": "test_rollback_reaches_every_earlier_place",
    "TestForcesAnything": "test_forced_tokens_are_the_tokenizers_own",
    "TestAllowsAnything": f"{ENFORCED}[record]",
}


def test_each_lie_fails_a_test_that_the_honest_backend_passes(tmp_path):
    (tmp_path / "test_liars.py").write_text(LIARS)
    lies = [f"test_liars.py::{liar}::{test}" for liar, test in CAUGHT_BY.items()]
    controls = [f"test_liars.py::TestHonest::{test}" for test in CAUGHT_BY.values()]
    command = [sys.executable, "-m", "pytest", "-rA", "--tb=no", *lies, *controls]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False).stdout
    for expected in [*(f"FAILED {test}" for test in lies), *(f"PASSED {test}" for test in controls)]:
        assert expected in report
