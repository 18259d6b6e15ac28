"""Each of our backends ships a copy of this package, and the core works with any one of them, or none."""

import re
import tomllib
from importlib.metadata import EntryPoint

import pytest

from socore import ConstraintError, backend, testing
from socore._constraints.analysis.grammar import GrammarString, analyse
from socore._plugins import toolkits
from socore_grammar.testing.vocabulary import VOCABULARY
from tests.support import ROOT

PACKAGE = ROOT / "plugins/grammar-toolkit"
SOURCE = PACKAGE / "src/socore_grammar"


def project(package):
    return tomllib.loads((package / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize("name", ["guidance", "lm-format-enforcer", "outlines", "xgrammar"])
def test_a_backend_carries_a_copy_and_all_that_it_needs(name):
    package = ROOT / f"plugins/backend-{name}"
    (module,) = project(package)["entry-points"]["socore.grammar_toolkit"].values()
    assert package.joinpath("src", *module.split(".")).resolve() == SOURCE.resolve()
    assert set(project(PACKAGE)["dependencies"]) <= set(project(package)["dependencies"])


def test_the_source_names_neither_its_own_package_nor_a_private_module_of_the_core():
    imports = re.compile(r"^\s*(?:from|import) (socore\S*)", re.MULTILINE)
    imported = {name for path in SOURCE.rglob("*.py") for name in imports.findall(path.read_text())}
    assert imported == {"socore.backend", "socore.backend.rules", "socore.testing"}


@pytest.fixture
def no_copy(monkeypatch):
    monkeypatch.setattr(toolkits, "entry_points", lambda group: [])
    toolkits.grammar_module.cache_clear()


@pytest.mark.parametrize(
    ("module", "name"), [(backend, "read_grammar"), (backend.rules, "spell"), (testing, "BackendConformance")]
)
def test_with_no_copy_a_tool_says_what_to_install(no_copy, module, name):
    with pytest.raises(ImportError, match="Install grammar-toolkit"):
        getattr(module, name)


def test_with_no_copy_a_grammar_goes_to_the_backend_unread(no_copy):
    grammar = backend.Grammar('root ::= "a"', "gbnf")
    assert analyse(grammar, VOCABULARY) == (grammar, None)


def test_with_no_copy_a_grammar_that_must_be_rewritten_is_refused(no_copy):
    with pytest.raises(ConstraintError, match="Install grammar-toolkit"):
        analyse(GrammarString('start: "a"', "lark"), VOCABULARY)


def test_a_broken_copy_is_not_taken_for_none(no_copy, monkeypatch):
    stale = EntryPoint("stale", "socore_deleted", "socore.grammar_toolkit")
    monkeypatch.setattr(toolkits, "entry_points", lambda group: [stale])
    with pytest.raises(ImportError, match="socore_deleted"):
        analyse(backend.Grammar('root ::= "a"', "gbnf"), VOCABULARY)
