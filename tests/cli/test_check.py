import json
import re

import pytest

from socore._cli.commands import main
from tests.support import ROOT

TAGS = {"type": "array", "items": {"type": "string"}, "uniqueItems": True}
SCHEMA = {"type": "object", "properties": {"tags": TAGS}, "dependentRequired": {"tags": ["tags"]}}


@pytest.fixture
def check(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")

    def check(schema, *flags, encoding="utf-8"):
        path = tmp_path / "schema.json"
        path.write_text(
            schema if isinstance(schema, str) else json.dumps(schema, indent=1), encoding, newline="\r\n"
        )
        status = main(["check", str(path), *flags])
        output = capsys.readouterr()
        return status, output.out + output.err

    return check


def test_the_report_gives_the_choice_and_each_backends_tiers(check):
    status, output = check(SCHEMA, "--json", encoding="utf-8-sig")
    report = json.loads(output)
    assert (status, report["servable"], report["backend"]) == (0, True, "guidance")
    assert report["checked_on_text"] == ["uniqueItems"]
    assert {"guidance", "xgrammar", "outlines", "lm-format-enforcer"} <= {
        one["name"] for one in report["backends"]
    }
    tiers = {one["pointer"]: one["tier"] for one in report["backends"][0]["keywords"]}
    assert tiers["/properties/tags/uniqueItems"] == "checked"
    assert tiers["/properties/tags/type"] == "enforced"
    assert tiers["/dependentRequired"] == "rewritten"


def test_the_table_keeps_a_property_name_as_text(check):
    status, output = check({"type": "object", "properties": {"[red]\x1b\n": TAGS}})
    assert status == 0
    assert output.startswith("Served by guidance.")
    row = next(line for line in output.splitlines() if "/uniqueItems" in line)
    assert row.split()[:6] == [
        "checked",
        "on",
        "the",
        "text",
        "uniqueItems",
        r"/properties/[red]\x1b\n/uniqueItems",
    ]


def test_ignored_keywords_are_listed_with_their_likely_spelling(check):
    status, output = check({"properties": {"a": {"maxlength": 3, "format": "phone"}}, "requird": ["a"]})
    assert status == 0
    assert re.search(r"ignored +requird +/requird .*Did you mean 'required'\?", output)
    assert re.search(r"ignored +maxlength +/properties/a/maxlength .*'maxLength'", output)
    assert re.search(r"ignored +format +/properties/a/format +'phone'", output)
    assert "enforces everything\n" not in output


def test_the_servers_flags_apply(check):
    status, output = check(SCHEMA, "--json", "--guided-decoding-backend", "guidance:no-fallback")
    report = json.loads(output[: output.rindex("}") + 1])
    assert (status, report["error"]["pointer"]) == (1, "/properties/tags/uniqueItems")
    assert {one["status"] for one in report["backends"]} == {"refused"}


def test_an_invalid_schema_is_reported_with_its_place(check):
    status, output = check({"properties": {"a": {"type": "wording"}}})
    assert status == 1
    assert "Cannot be served" in output
    assert "/properties/a/type" in output


def test_a_malformed_file_is_named_with_its_line(check):
    status, output = check('{\n"type": }')
    assert status == 1
    assert "schema.json" in output
    assert "line 2" in output


def test_the_manuals_example_is_what_it_prints(check):
    page = (ROOT / "docs/guarantees.md").read_text()
    schema, printed = re.search(
        r"\$ echo '(.*)' > tags.json\n\$ core check tags.json\n([^`]*)", page
    ).groups()
    assert check(schema)[1].startswith(printed)


def test_a_schema_may_be_yaml_whose_options_stay_text(tmp_path, capsys):
    (tmp_path / "schema.yaml").write_text("type: string\nenum: [no, 012, 2024-01-01]\nrequird: []\n")
    assert main(["check", str(tmp_path / "schema.yaml")]) == 0
    assert "Did you mean 'required'?" in capsys.readouterr().out
