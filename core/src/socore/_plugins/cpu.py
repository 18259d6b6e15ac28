"""The way to the code that platforms share.

Its torch half is in the package of the plugin named `cpu`. The rest is the toolkit, of which each of our
platforms has a copy.
"""

from importlib import import_module
from importlib.metadata import entry_points
from types import ModuleType

from socore._plugins.loader import installed_entry_points

INSTALL_CPU = "Install platform-cpu (from a clone, `pip install ./plugins/platform-cpu`)."


def has_cpu_platform() -> bool:
    return _package() is not None


def cpu_module(name: str) -> ModuleType:
    """Import a module of the cpu platform, or raise ImportError saying what to install."""
    if (package := _package()) is None:
        raise ImportError(f"This part of socore needs torch. {INSTALL_CPU}")
    return import_module(f"{package}.{name}")


def toolkit_module(name: str) -> ModuleType:
    """Import a module of the toolkit, or raise ImportError saying what to install."""
    if not (copies := sorted(point.module for point in entry_points(group="socore.toolkit"))):
        raise ImportError(f"This part of socore comes with its platforms. {INSTALL_CPU}")
    return import_module(f"{copies[0]}.{name}")


def _package() -> str | None:
    modules = (point.module for point in installed_entry_points() if point.name == "cpu")
    return next((module for module in modules if module.startswith("socore_")), None)
