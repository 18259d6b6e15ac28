"""The JSON Schema Test Suite, against the normal form and the final check."""

import json

import jsonschema_rs

from socore._constraints.analysis.schema import validator
from socore._errors import ConstraintError
from tests.schema.fitting import failed_checks, lowered
from tests.support import shared_file


def test_only_formats_and_remote_references_depart_from_the_suite():
    rows = map(json.loads, shared_file("data/test-suite-2020-12.jsonl").read_text().splitlines())
    # The suite takes `format` for an annotation, and here it is enforced.
    for row in (row for row in rows if not row["id"].startswith("format-")):
        raw, expected = row["schema"], [test["valid"] for test in row["tests"]]
        try:
            result = lowered(raw)
        except ConstraintError as error:
            assert "nothing is fetched" in error.message or not any(expected), row["id"]
            continue
        grammar, values = jsonschema_rs.validator_for(result.schema), [test["data"] for test in row["tests"]]
        passing = [
            grammar.is_valid(each) and not any(failed_checks(raw, result.check_tree, each)) for each in values
        ]
        assert passing == expected, row["id"]
        assert list(map(validator(raw).is_valid, values)) == expected, row["id"]
