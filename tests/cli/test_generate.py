import io
import json
import re
from functools import partial
from unittest.mock import Mock

import pytest

import socore
from socore._cli import main
from tests.support import MODEL

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def loaded():
    with socore.LLM(MODEL) as llm:
        yield llm


@pytest.fixture
def generate(loaded, monkeypatch, capsys):
    """Run the command on a model that is loaded once, since loading takes longer than all else here."""

    class Kept:
        def __init__(self, args):
            assert args == socore.EngineArgs(model=MODEL)

        def __enter__(self):
            return loaded

        def __exit__(self, *_):
            pass

    monkeypatch.setattr(socore, "LLM", Kept, raising=False)

    def run(*arguments):
        status = main(["generate", *map(str, arguments), "--model", MODEL, "--temperature", "0"])
        return status, *capsys.readouterr()

    return run


def pipe(monkeypatch, content):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))


def test_a_piped_prompt_is_read_as_a_file_is(generate, loaded, monkeypatch):
    spy = Mock(wraps=loaded.generate)
    monkeypatch.setattr(loaded, "generate", spy)
    pipe(monkeypatch, "\ufeffCafé\r\nor tea?".encode())
    assert generate("-", "--max-tokens", 1)[0] == 0
    assert spy.call_args.args == ("Café\nor tea?",)
    pipe(monkeypatch, b"caf\xe9")
    assert generate("-") == (1, "", "core: error: The prompt on standard input is not UTF-8.\n")


def test_a_schema_saved_on_windows_with_a_flag_that_takes_effect(tmp_path, capsys):
    schema = {"type": "object", "properties": {"città": {"enum": ["Roma"]}}, "required": ["città"]}
    path = tmp_path / "schema.json"
    path.write_text(json.dumps(schema, indent=2, ensure_ascii=False), encoding="utf-8-sig", newline="\r\n")
    flags = ["--model", MODEL, "--json-schema", str(path), "--guided-decoding-disable-any-whitespace"]
    assert main(["generate", *flags, "--seed", "0", "Name a city."]) == 0
    assert capsys.readouterr().out == '{"città": "Roma"}\n'


def test_regex_choice_and_grammar(generate, tmp_path, monkeypatch):
    assert re.fullmatch(r"\d{4}\n", generate("Name a year.", "--regex", r"\d{4}")[1])
    assert generate("Pick one.", "--choice", "[red]", "--choice", "[b]", "[c]")[1] in (
        "[red]\n",
        "[b]\n",
        "[c]\n",
    )
    (tmp_path / "g.gbnf").write_text(
        'root ::= "ye" tail\ntail ::= "s"\n', encoding="utf-8-sig", newline="\r\n"
    )
    pipe(monkeypatch, b"Is it day?")
    assert generate("-", "--grammar", tmp_path / "g.gbnf")[:2] == (0, "yes\n")


def test_a_constrained_answer_that_is_cut_short_fails(generate):
    status, _, error = generate("Count.", "--regex", r"\d{50}", "--max-tokens", 2)
    assert status == 1
    assert "cut short" in error
    assert error.endswith(" 0 left out, 1 failed.\n")
    assert generate("Tell a story.", "--max-tokens", 2)[0] == 0


def test_overridden_and_left_out_values_are_named_and_counted(generate, tmp_path):
    fields = {"quantity": {"type": "integer", "maximum": 100}}
    (tmp_path / "schema.json").write_text(
        json.dumps({"properties": fields, "required": ["quantity"], "type": "object"})
    )
    flags = ("--json-schema", tmp_path / "schema.json")
    status, output, error = generate('Copy this JSON exactly: {"quantity": 250}', *flags)
    assert (status, output) == (1, "")
    assert "where the model wrote 250. It does not satisfy `maximum: 100`." in error
    assert " 1 failed." in error

    fields["quantity"]["type"] = ["integer", "null"]
    (tmp_path / "schema.json").write_text(
        json.dumps({"properties": fields, "required": ["quantity"], "type": "object"})
    )
    status, output, error = generate('Copy this JSON exactly: {"quantity": 250}', *flags)
    assert (status, json.loads(output)) == (0, {"quantity": None})
    assert error.splitlines() == [
        "core: overridden: /quantity is not what the model wrote. It does not satisfy `maximum: 100`.",
        "core: 1 overridden, 0 left out, 0 failed.",
    ]
    assert (
        generate('Copy this JSON exactly: {"quantity": 25}', *flags)[2]
        == "core: 0 overridden, 0 left out, 0 failed.\n"
    )

    fields = {"phone": {"type": ["string", "null"], "x-quote": True, "pattern": "^[0-9]{9}$"}}
    (tmp_path / "schema.json").write_text(
        json.dumps({"properties": fields, "required": ["phone"], "type": "object"})
    )
    status, output, error = generate("Make up a phone number.", *flags)
    assert (status, json.loads(output)) == (0, {"phone": None})
    assert "core: left out: /phone was not found in the prompt." in error
    assert error.endswith(" 1 left out, 0 failed.\n")


def test_an_override_can_fail_the_command(generate, loaded, monkeypatch, tmp_path):
    monkeypatch.setattr(
        loaded, "generate", partial(loaded.generate, structured_outputs={"on_override": "error"})
    )
    schema = {"type": "object", "properties": {"n": {"type": "integer", "maximum": 100}}, "required": ["n"]}
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    status, output, error = generate(
        'Copy this JSON exactly: {"n": 250}', "--json-schema", tmp_path / "schema.json"
    )
    assert (status, output) == (1, "")
    assert "1 failed" in error and "/n" in error


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{\n"type": "object",\n}', "schema.json, line 3"),
        ("null", "schema.json is not a JSON schema"),
        ('{"properties": {"a": {"$ref": "#/$defs/absent"}}}', "/properties/a"),
    ],
)
def test_a_bad_schema_is_one_line_that_names_the_place(generate, tmp_path, content, message):
    (tmp_path / "schema.json").write_text(content)
    status, output, error = generate("Hi", "--json-schema", tmp_path / "schema.json")
    assert (status, output, error.count("\n")) == (1, "", 1)
    assert message in error
