"""JSON Schema with one meaning on every backend.

`normalise` reads a schema into a graph (reader), expands its logic into a union of shapes (expansion, solver)
and describes those with a few plain keywords (normal, forms). `lower` then fits the result to a backend,
and says what is left to the checks on the text (lowering, notes, check_tree).
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from attrs import field, frozen

from socore._constraints.analysis.schema.annotations import without_annotations
from socore._constraints.analysis.schema.check_tree import Check, CheckTree, build_check_tree
from socore._constraints.analysis.schema.expectation import Expectation, build_expectation
from socore._constraints.analysis.schema.forms import Form, Place, Rendering
from socore._constraints.analysis.schema.leniency import standardised
from socore._constraints.analysis.schema.lowering import Lowering, behind
from socore._constraints.analysis.schema.node import schema_error
from socore._constraints.analysis.schema.normal import normal_form
from socore._constraints.analysis.schema.notes import Note, notes
from socore._constraints.analysis.schema.reader import Graph, read
from socore._constraints.analysis.schema.remarks import remarks
from socore._constraints.analysis.schema.rewriting import path_in
from socore._constraints.analysis.schema.solver import Solver
from socore._constraints.analysis.schema.validation import validator
from socore._plugins.matcher import Unsupported

__all__ = [
    "Check",
    "CheckTree",
    "Expectation",
    "Lowered",
    "Normal",
    "Note",
    "lower",
    "normalise",
    "path_in",
    "remarks",
    "standardised",
    "validator",
    "without_annotations",
]


@frozen(eq=False)
class Normal:
    """A schema in normal form, before it is fitted to a backend."""

    graph: Graph = field(repr=False)
    solver: Solver = field(repr=False)
    root: Place = field(repr=False)
    written: Rendering = field(repr=False)

    @property
    def schema(self) -> dict[str, Any]:
        return self.written.schema

    def expectation(self) -> Expectation:
        with _bounded_stack():
            return build_expectation(self.root, self.graph.nodes)


@frozen(eq=False)
class Lowered:
    schema: dict[str, Any]
    """What the backend is to compile."""
    notes: tuple[Note, ...]
    check_tree: CheckTree | None
    written: Rendering = field(repr=False)

    @property
    def checked(self) -> tuple[Note, ...]:
        return tuple(note for note in self.notes if note.tier == "checked")

    @property
    def refused(self) -> tuple[Note, ...]:
        """Keywords that the backend lacks and nothing can replace. With any, `schema` is unusable."""
        return tuple(note for note in self.notes if note.tier == "refused")

    @property
    def exact(self) -> bool:
        """Whether the grammar alone keeps every invalid value out."""
        return not (self.checked or self.refused)


def normalise(raw: bool | Mapping[str, Any], *, close_objects: bool) -> Normal:
    """Raise ConstraintError, with a pointer, for a schema that is malformed or that nothing satisfies."""
    with _bounded_stack():
        graph = read(raw)
        solver = Solver(len(graph.nodes))
        root = normal_form(graph.nodes[0], solver, close_objects=close_objects)
        return Normal(graph, solver, root, Rendering(root, {}))


def lower(normal: Normal, unsupported: Callable[[dict[str, Any]], Sequence[Unsupported]]) -> Lowered:
    """Rewrite or loosen what `unsupported` finds, again and again until it finds nothing."""
    with _bounded_stack():
        lowering = Lowering(normal.root, normal.written)
        lowering.run(unsupported)
        loose = lowering.written.loose
        found = notes(normal.graph.nodes, {"rewritten": lowering.rewritten, "checked": loose})
        refusals = dict.fromkeys(_refusal(*each) for each in lowering.refused)
        check_tree = build_check_tree(normal.graph, loose, normal.solver)
        return Lowered(lowering.written.schema, (*found, *refusals), check_tree, lowering.written)


def _refusal(finding: Unsupported, form: Form | None, keyword: str) -> Note:
    origins = behind(form, keyword) if form else []
    pointer = min((origin.node.place(origin.keyword)[1] for origin in origins), default="")
    return Note(finding.feature, pointer, "refused", finding.reason)


@contextmanager
def _bounded_stack() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise schema_error("", "its subschemas, references or values are nested too deeply.") from None
