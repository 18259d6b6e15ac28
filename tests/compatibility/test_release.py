"""What the last release made public is still there."""

import json
from pathlib import Path

import attrs
import pytest

from socore import platform
from tests.compatibility.surface import surface
from tests.support import ROOT

RELEASE = json.loads(Path(__file__).with_name("release.json").read_text())
REMOVED = {
    "socore.backend.Matcher.fork": "`Matcher.fork`",
    "socore.Service:registry=": "`Service(registry=)`",
}
"""The breaks that are meant, each with the words that its upgrade step must have."""


@pytest.fixture(scope="module")
def today():
    return surface()


def breaks(old, new):
    """Whether some call that fitted the parameters `old` does not fit `new`, or means something else."""
    if old is None or new is None:
        return old is not None
    positional = [[one.rstrip("=") for one in each if one[0] not in ":*"] for each in (old, new)]
    required = [{one.lstrip(":") for one in each if one[0] != "*" and one[-1] != "="} for each in (old, new)]
    named = [{one.strip(":=") for one in each} for each in (old, new)]
    moved = positional[1][: len(positional[0])] != positional[0]
    return moved or not named[0] <= named[1] or not required[1] <= required[0]


@pytest.mark.parametrize(
    ("new", "broken"),
    [
        (["a", "b=", "d=", ":c=", ":e="], False),
        (["a=", "b=", "c="], False),
        (["a", "d=", "b=", ":c="], True),
        (["a", "b", ":c="], True),
        (["a", ":b=", ":c="], True),
        (["a", "b="], True),
        (["a", "b=", ":c=", ":d"], True),
        (None, True),
    ],
)
def test_what_counts_as_a_broken_signature(new, broken):
    assert breaks(["a", "b=", ":c="], new) == broken


@pytest.mark.parametrize("kind", ["names", "hooks", "flags", "routes", "fields"])
def test_nothing_has_gone(today, kind):
    assert RELEASE[kind]
    assert sorted(set(RELEASE[kind]) - set(today[kind]) - REMOVED.keys()) == []


@pytest.mark.parametrize("name", REMOVED)
def test_a_break_that_is_meant_has_an_upgrade_step(name):
    steps = (ROOT / "CHANGELOG.md").read_text().partition("## Upgrade steps")[2].partition("\n## ")[0]
    assert REMOVED[name] in steps


def test_every_call_still_fits(today):
    now = today["names"]
    kept = {
        name: old and [one for one in old if name + one not in REMOVED]
        for name, old in RELEASE["names"].items()
        if name in now
    }
    assert kept["socore.Service.handle"]
    assert {name: now[name] for name, old in kept.items() if breaks(old, now[name])} == {}


def test_a_released_subclass_has_no_new_method_to_write(today):
    released = {name for name in today["abstract"] if name.rpartition(".")[0] in RELEASE["names"]}
    assert "socore.backend.Matcher.accept" in released
    assert released <= set(RELEASE["abstract"])


def ignored_fields(cls, released):
    """The fields that a platform of the last release knows nothing of, and would be given regardless."""
    prefix = f"socore.platform.{cls.__name__}"
    assert prefix in released
    new = [field for field in attrs.fields(cls) if f"{prefix}.{field.name}" not in released]
    return [field.name for field in new if "feature" not in field.metadata]


@pytest.mark.parametrize("name", ["Batch", "Draw", "DecoderSpec", "AttentionLayer"])
def test_a_field_that_a_released_platform_would_ignore_names_the_feature_that_it_needs(name):
    assert ignored_fields(getattr(platform, name), RELEASE["names"]) == []


def test_a_new_field_with_no_feature_is_caught():
    older = RELEASE["names"].keys() - {"socore.platform.Batch.tokens", "socore.platform.Batch.adapters"}
    assert ignored_fields(platform.Batch, older) == ["tokens"]
