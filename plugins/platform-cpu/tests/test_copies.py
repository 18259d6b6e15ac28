"""platform-cuda and platform-tpu each ship a copy of this package, and the other platforms of its toolkit."""

import re
import tomllib

import pytest

from socore._plugins import toolkits
from tests.support import ROOT

SOURCE = ROOT / "plugins/platform-cpu/src/socore_cpu"


def dependencies(platform):
    project = tomllib.loads((ROOT / f"plugins/platform-{platform}/pyproject.toml").read_text())["project"]
    return {line.partition(",<")[0] for line in project["dependencies"]}


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_a_package_with_a_copy_depends_on_all_that_the_copy_needs(platform):
    assert (ROOT / f"plugins/platform-{platform}/src/socore_{platform}/cpu").resolve() == SOURCE.resolve()
    assert dependencies("cpu") <= dependencies(platform)


@pytest.mark.parametrize("platform", ["native", "llamacpp"])
def test_a_package_without_torch_carries_the_toolkit(platform):
    package = ROOT / f"plugins/platform-{platform}"
    assert (package / f"src/socore_{platform}/toolkit").resolve() == (SOURCE / "toolkit").resolve()
    points = tomllib.loads((package / "pyproject.toml").read_text())["project"]["entry-points"]
    assert points["socore.toolkit"] == {platform: f"socore_{platform}.toolkit"}


def test_the_toolkit_imports_neither_torch_nor_the_package_around_it():
    for path in (SOURCE / "toolkit").rglob("*.py"):
        outside = r"\." * len(path.relative_to(SOURCE).parts)
        pattern = rf"^\s*(?:from|import) (torch|transformers|{outside})"
        assert not re.search(pattern, path.read_text(), re.MULTILINE), path


def test_with_none_of_our_platforms_the_tools_say_what_to_install(monkeypatch):
    monkeypatch.setattr(toolkits, "entry_points", lambda group: [])
    with pytest.raises(ImportError, match="Install platform-cpu"):
        from socore.platform import pick  # noqa: F401


def test_the_source_names_neither_its_own_package_nor_a_private_module_of_the_core():
    imports = re.compile(r"^\s*(?:from|import) (socore\S*)", re.MULTILINE)
    imported = {name for path in SOURCE.rglob("*.py") for name in imports.findall(path.read_text())}
    assert imported == {"socore", "socore.platform", "socore.testing"}
