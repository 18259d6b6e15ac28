"""Checks that a request's `confidence`, `decide` and `priors` have something to apply to."""

import math
from collections.abc import Mapping

from socore._api.output_spec import OutputSpec
from socore._api.wire import refuse
from socore._constraints.analysis.schema import Expectation
from socore._constraints.decoding.prepared import Prepared
from socore._engine.reply.policies.options import option_name
from socore._plugins.constraint import Constraint, JsonSchema, choice_options, nodes
from socore._plugins.pointer import steps
from socore._plugins.subschemas import walk

MAX_OPTIONS = 1024

_PRIORS = "structured_outputs.priors"


def check_ratings(spec: OutputSpec, constraint: Constraint | None) -> None:
    """`constraint` is that of the whole reply, with any tool calls."""
    options = choice_options(constraint)
    schemas = (
        [node.schema for node in nodes(constraint) if isinstance(node, JsonSchema)] if constraint else []
    )
    if spec.confidence and not (schemas or 0 < len(options) <= MAX_OPTIONS):
        needs = f"needs a JSON schema, tools, or a `choice` of at most {MAX_OPTIONS} options"
        refuse("structured_outputs.confidence", needs)
    if spec.priors and not spec.decide:
        refuse(_PRIORS, "needs `decide` to be true")
    if spec.decide:
        enums = (one.get("enum") for schema in schemas for _, one in walk(schema))
        sizes = [len(options), *(len(enum) for enum in enums if isinstance(enum, list))]
        if not 0 < max(sizes) <= MAX_OPTIONS:
            refuse(
                "structured_outputs.decide",
                f"needs a `choice` or an `enum`, of at most {MAX_OPTIONS} options",
            )


def check_priors(priors: Mapping[str, Mapping[str, float]], prepared: Prepared) -> None:
    for pointer, weights in priors.items():
        candidates = [_names(_at(root, pointer)) for root in prepared.route.expectations]
        candidates += [choice_options(prepared.constraint)] * (pointer == "")
        names = max(candidates, key=lambda each: (weights.keys() == set(each), len(each)), default=[])
        if not names:
            refuse(
                _PRIORS,
                f'has {pointer[:80]!r}, which is not the JSON pointer of an `enum`, or "" for a choice',
            )
        for name in weights.keys() - set(names):
            refuse(_PRIORS, f"has {name[:80]!r} under {pointer!r}, which is not one of the options there")
        for name in names:
            if not 0 < weights.get(name, 0) < math.inf:
                refuse(_PRIORS, f"needs a number above 0 for the option {name[:80]!r} under {pointer!r}")


def _at(expectation: Expectation, pointer: str) -> Expectation:
    for step in steps(pointer):
        is_array = "array" in expectation.kinds
        if is_array and step == "*":
            expectation = expectation.any_item
        else:
            expectation = expectation.child(
                int(step) if is_array and step.isdecimal() and len(step) < 10 else step
            )
    return expectation


def _names(expectation: Expectation) -> list[str]:
    return [option_name(value) for value in expectation.listed]
