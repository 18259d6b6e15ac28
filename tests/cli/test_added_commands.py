"""Subcommands that an installed plugin adds."""

import sys

import pytest

from socore._cli import main
from socore._cli.commands import make_parser

SOURCE = """
from socore import Command, ConfigError, Description, hookimpl

print("A banner on import")

def add_arguments(parser):
    parser.add_argument("word")
    parser.add_argument("--with_status", type=int)

def run(arguments):
    if arguments.word == "bad":
        raise ConfigError("That word is refused.")
    print(arguments.word, arguments.engine_args.max_num_seqs, arguments.engine_args.seed)
    return arguments.with_status

@hookimpl
def describe():
    return Description(priority=float("inf"))

@hookimpl
def commands():
    return [
        Command(name="say", summary="Say it 100%.", add_arguments=add_arguments, run=run, engine_flags=True),
        Command(name="bare", summary="Do nothing.", run=lambda arguments: None),
        Command(name="plugins", summary="Take a built-in name.", run=lambda arguments: 9),
    ]
"""


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    about = tmp_path / "sayer-1.0.dist-info"
    about.mkdir()
    (about / "METADATA").write_text("Name: sayer\nVersion: 1.0\n")
    (about / "entry_points.txt").write_text("[socore.plugins]\nsayer = sayer\n")
    (tmp_path / "sayer.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path / "sayer.py"
    sys.modules.pop("sayer", None)


def test_a_command_gets_its_own_arguments_and_the_engines(tmp_path, capsys):
    (tmp_path / "config.yaml").write_text("seed: 5")
    flags = ["--max_num_seqs", "3", "--config", str(tmp_path / "config.yaml")]
    assert main(["say", "hi", *flags]) == 0
    assert capsys.readouterr().out == "hi 3 5\n"
    assert main(["say", "hi", "--with_status", "4"]) == 4


def test_the_engines_flags_are_only_for_those_that_ask(capsys):
    assert main(["bare"]) == 0
    with pytest.raises(SystemExit, match="2"):
        main(["bare", "--seed", "1"])
    assert "unknown flag --seed" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "message"),
    [(["bad"], "That word is refused."), (["hi", "--max-num-seqs", "x"], "max-num-seqs")],
)
def test_an_error_is_one_line(capsys, words, message):
    assert main(["say", *words]) == 1
    last = capsys.readouterr().err.splitlines()[-1]
    assert last.startswith("core: error: ")
    assert message in last


def test_help_lists_it_and_built_in_names_stay(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--help"])
    text = capsys.readouterr().out
    assert "Say it 100%." in text
    assert "Take a built-in name." not in text
    assert main(["plugins", "show", "sayer"]) == 0
    assert "say, bare" in capsys.readouterr().out


def test_a_command_that_is_missing_because_its_plugin_is_broken_says_so(source, caplog):
    source.write_text("import no_such_library")
    with pytest.raises(SystemExit, match="2"):
        main(["say", "hi"])
    assert "The plugin sayer failed to load: ModuleNotFoundError" in caplog.text


def test_a_built_in_command_imports_no_plugin_before_it_runs(source):
    source.write_text("raise KeyboardInterrupt")
    assert make_parser("serve").parse_args(["serve", "--port", "1"]).settings[0].value == "1"
