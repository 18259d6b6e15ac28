"""Spells a constraint out as plain grammar rules, for a library that cannot be trusted with JSON Schema."""

from .keywords import unspellable
from .strings import STRING_CHARACTER
from .tree import spell

__all__ = ["STRING_CHARACTER", "spell", "unspellable"]
