import re

import pytest

from socore._cli import main
from socore._cli.flags import flags_of
from socore._config import EngineArgs, FrontendArgs
from socore._plugins.registry import Registry
from tests.config.launch import parse
from tests.support import ROOT

PAGE = ROOT / "docs/operations.md"


def example(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]


def test_the_three_examples_on_the_page_mean_the_same(tmp_path):
    (tmp_path / "server.yaml").write_text(example("yaml"))
    names = {}
    exec(example("python"), names)
    from_flags = parse(example("sh").replace("\\\n", "").removeprefix("core serve"))
    assert from_flags == parse(f"--config {tmp_path}/server.yaml")
    assert from_flags == (names["engine_args"], names["frontend_args"])
    assert from_flags[0] != EngineArgs()


def test_the_page_names_real_options():
    options = re.findall(r"`(--\S+-options\.\w+\.\w+ \w+)`", PAGE.read_text())
    assert options
    Registry.discover().check(parse(" ".join(options))[0])


def test_the_defaults_that_are_shown_are_the_defaults():
    flags = " ".join(
        f"{flag.name}={flag.default}" for flag in flags_of(EngineArgs, FrontendArgs) if flag.default
    )
    assert parse(flags) == (EngineArgs(), FrontendArgs())


def test_help_has_every_flag_in_its_group_and_the_options_of_plugins(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    with pytest.raises(SystemExit, match="0"):
        main(["serve", "--help"])
    groups = dict(re.findall(r"^(\w.*):\n((?:  .*\n)+)", capsys.readouterr().out, re.MULTILINE))
    for flag in flags_of(EngineArgs, FrontendArgs):
        assert flag.name in groups[flag.setting.group]
        assert flag.setting.doc in groups[flag.setting.group]
    assert groups["Deprecated spellings"].count("Deprecated: use") == 4
    assert "--enforce-eager, --no-enforce-eager" in groups["Platform"]
    assert "backend-options.xgrammar.max_threads INTEGER" in groups["Options of the backend xgrammar"]
