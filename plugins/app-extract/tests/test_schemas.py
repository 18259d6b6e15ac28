"""Schemas are read by the server's rules, and a Pydantic model's validators run."""

import pytest

MODEL = """
from pydantic import BaseModel, field_validator, model_validator

class Bill(BaseModel):
    vendor: str
    total: float
    amounts: list[float]

    @field_validator("vendor")
    def known(cls, name):
        assert name != "c", "we have no such vendor"
        return name

    @model_validator(mode="after")
    def adds_up(self):
        if sum(self.amounts) != self.total:
            raise ValueError("the items do not sum to the total")
        return self
"""


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("type: object\nrequird: [a]", "/requird is ignored: it is not a keyword. Did you mean 'required'?"),
        ("properties: {a: {type: words}}", "/properties/a/type"),
        ("a: [", "is not valid YAML"),
    ],
)
def test_a_mistake_is_named_with_its_place(command, invoice, tmp_path, capsys, text, words):
    invoice("a")
    (tmp_path / "s.yaml").write_text(text)
    assert command("extract docs --schema s.yaml -o out.csv") == 1
    assert words in capsys.readouterr().err


def test_another_tools_spelling_is_understood_and_remarked_on(command, rows, tmp_path, caplog):
    (tmp_path / "in.txt").write_text("city=Oslo\ncity=Rome")
    (tmp_path / "s.yaml").write_text("type: ARRAY\nitems: {type: OBJECT, properties: {city: {type: STRING}}}")
    assert command("extract in.txt --schema s.yaml --quote --add sources -o out.csv") == 0
    assert [row["city"] for row in rows(tmp_path / "out.csv")] == ["Oslo", "Rome"]
    assert "type at /items/type: read in lower case" in caplog.text


def test_validators_flag_a_row_that_keeps_its_values(command, invoice, rows, tmp_path):
    (tmp_path / "bills.py").write_text(MODEL)
    for name, total in {"a": 3, "b": 4, "c": 3}.items():
        invoice(name, total=total, amounts=[1, 2])
    assert command("extract docs --schema bills:Bill -o out.csv") == 1
    right, wrong_sum, wrong_vendor = rows(tmp_path / "out.csv")
    assert (right["_error"], right["_review"], wrong_sum["total"]) == ("", "", "4")
    assert wrong_sum["_error"] == "docs/b.txt: fails validation: the items do not sum to the total"
    assert wrong_vendor["_review"].startswith("vendor: invalid: Assertion failed, we have no such vendor")
