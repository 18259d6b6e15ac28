"""JSON Schema with one meaning on every backend.

`lowering.lower` reads a schema into a graph (reader), expands its logic into a union of shapes (expansion,
solver) and describes those with a few plain keywords (normal, forms). It then fits the result to a backend,
and says what is left to the checks on the text (notes, check_tree).
"""

from socore._constraints.analysis.schema.expectation import Expectation
from socore._constraints.analysis.schema.leniency import standardised
from socore._constraints.analysis.schema.remarks import remarks
from socore._constraints.analysis.schema.validation import validator

__all__ = ["Expectation", "remarks", "standardised", "validator"]
