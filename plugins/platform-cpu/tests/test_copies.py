"""platform-cuda and platform-tpu each ship a copy of this package, under a name of their own."""

import re
import tomllib

import pytest

from tests.support import ROOT

SOURCE = ROOT / "plugins/platform-cpu/src/socore_cpu"


def dependencies(platform):
    project = tomllib.loads((ROOT / f"plugins/platform-{platform}/pyproject.toml").read_text())["project"]
    return {line.partition(",<")[0] for line in project["dependencies"]}


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_a_package_with_a_copy_depends_on_all_that_the_copy_needs(platform):
    assert (ROOT / f"plugins/platform-{platform}/src/socore_{platform}/cpu").resolve() == SOURCE.resolve()
    assert dependencies("cpu") <= dependencies(platform)


def test_the_source_names_neither_its_own_package_nor_a_private_module_of_the_core():
    imports = re.compile(r"^\s*(?:from|import) (socore\S*)", re.MULTILINE)
    imported = {name for path in SOURCE.rglob("*.py") for name in imports.findall(path.read_text())}
    assert imported == {"socore.platform", "socore.testing"}
