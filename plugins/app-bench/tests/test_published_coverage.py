"""The README and coverage.md give the baseline's MaskBench figures, and the code still reaches them.

The baseline may only improve. To raise it, run the manual's command and edit all three.
"""

import json
from collections import Counter
from pathlib import Path

import pytest

from socore._cli import main
from tests.support import MODEL, ROOT, shared_file

pytestmark = pytest.mark.slow

BASELINE = json.loads(Path(__file__).with_name("maskbench_baseline.json").read_text())
PASSES = ("pass", "pass_by_grammar_alone", "pass_with_nothing_checked")


def words(path):
    return " ".join((ROOT / path).read_text(encoding="utf-8").split())


def test_the_published_figures_are_the_baselines():
    total, failures = BASELINE["schemas"], Counter(BASELINE["failures"].values())
    passed, by_grammar, with_nothing_checked = (BASELINE[key] for key in PASSES)
    assert passed + failures.total() == total
    assert failures["accepts_invalid"] == 0

    assert f"{total:,} real schemas from MaskBench, {passed / total:.1%} pass" in words("README.md")
    cells = [f"{total:,}", *(f"{count} ({count / total:.1%})" for count in (passed, by_grammar))]
    cells += [str(failures[outcome]) for outcome in ("accepts_invalid", "rejects_valid", "refused")]
    manual = words("benchmarks/coverage.md")
    assert f"| {' | '.join(cells)} |" in manual
    assert f"{with_nothing_checked} schemas pass with no keyword left" in manual


def test_no_schema_does_worse_than_in_the_baseline(capsys):
    """The schemas are not in the repository, so this is skipped without them."""
    cases = shared_file("data/maskbench.jsonl.gz")
    settings = [f"--structured-outputs-config.{each}" for each in ("key_order=any", "compile_timeout=300")]
    main(["bench", "coverage", str(cases), "--model", MODEL, "--json", "--failures", *settings])
    report = json.loads(capsys.readouterr().out)
    assert report["schemas"] == BASELINE["schemas"]
    assert [one for one in report["failures"] if BASELINE["failures"].get(one["id"]) != one["outcome"]] == []
    for key in PASSES:
        assert report[key] >= BASELINE[key], key
