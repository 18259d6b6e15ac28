"""Conformance kits for plugins: subclass one in a test module and supply a `plugin` fixture. Needs pytest."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from socore.testing.backend import BackendConformance
    from socore.testing.platform import PlatformConformance

__all__ = ["BackendConformance", "PlatformConformance"]

# The platform kit imports torch, which a backend's tests should not wait for.
_HOMES = {"BackendConformance": "socore.testing.backend", "PlatformConformance": "socore.testing.platform"}

pytest.register_assert_rewrite(*_HOMES.values())


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
