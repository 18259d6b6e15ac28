"""Spells a constraint out as plain grammar rules, for a library that cannot be trusted with JSON Schema.

A backend reports `unspellable(constraint)`, and translates `spell(constraint)` into its library's terms.
"""

from socore._plugins.rules.expression import AnyToken, Characters, Either, Expression, Rule, Series, Times
from socore._plugins.rules.keywords import unspellable
from socore._plugins.rules.strings import STRING_CHARACTER
from socore._plugins.rules.tree import spell

__all__ = [
    "STRING_CHARACTER",
    "AnyToken",
    "Characters",
    "Either",
    "Expression",
    "Rule",
    "Series",
    "Times",
    "spell",
    "unspellable",
]
