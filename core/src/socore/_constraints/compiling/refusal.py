"""Why a backend, or every backend, does not serve a constraint."""

from attrs import frozen

from socore._constraints.analysis.schema.notes import Note


@frozen
class Refusal(Exception):
    reason: str
    """For one backend, it completes the sentence "The backend ..."."""
    pointer: str | None = None
    node: int = 0
    """It counts in the order of `nodes`, since a node's `param` is not cached."""
    param: str | None = None
    everywhere: bool = False
    """The constraint itself is at fault, so no backend would serve it."""
    lasting: bool = True
    """Whether the same request would be refused again, however idle the machine."""
    notes: tuple[Note, ...] = ()
