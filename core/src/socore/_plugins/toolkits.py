"""The way to the code that plugins share.

For platforms, the torch half is in the package of the plugin named `cpu`, and the rest is a toolkit of which
each of ours has a copy. Our backends likewise each have a copy of grammar-toolkit.
"""

from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from types import ModuleType

from socore._plugins.loader import installed_entry_points

INSTALL_CPU = "Install platform-cpu (from a clone, `pip install ./plugins/platform-cpu`)."
_INSTALL_GRAMMAR = "Install grammar-toolkit (from a clone, `pip install ./plugins/grammar-toolkit`)."


class NoToolkitError(ImportError):
    """No installed package has a copy, as against one whose copy fails to import."""


def has_cpu_platform() -> bool:
    return _package() is not None


def cpu_module(name: str) -> ModuleType:
    """Import a module of the cpu platform, or raise ImportError saying what to install."""
    if (package := _package()) is None:
        raise ImportError(f"This part of socore needs torch. {INSTALL_CPU}")
    return import_module(f"{package}.{name}")


def toolkit_module(name: str) -> ModuleType:
    """Import a module of the platforms' toolkit, or raise ImportError saying what to install."""
    return _from_a_copy("socore.toolkit", name, f"its platforms. {INSTALL_CPU}")


@cache
def grammar_module(name: str) -> ModuleType:
    """Import a module of the backends' toolkit, or raise ImportError saying what to install."""
    return _from_a_copy("socore.grammar_toolkit", name, f"its backends. {_INSTALL_GRAMMAR}")


def _from_a_copy(group: str, name: str, source: str) -> ModuleType:
    if not (copies := sorted(point.module for point in entry_points(group=group))):
        raise NoToolkitError(f"This part of socore comes with {source}")
    return import_module(f"{copies[0]}.{name}")


def _package() -> str | None:
    modules = (point.module for point in installed_entry_points() if point.name == "cpu")
    return next((module for module in modules if module.startswith("socore_")), None)
