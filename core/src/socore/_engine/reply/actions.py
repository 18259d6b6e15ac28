"""All that a policy can do to a reply. It yields these, and `ConstrainedAnswer` carries them out.

Each action that can change a value has a `change`, with no default: `EXACT`, or the override that it makes.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from enum import Enum
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

from socore._constraints.decoding.bitmask import Mask
from socore._engine.messages import Token
from socore._engine.reply.overrides import Override
from socore._engine.reply.scoring import Option

T = TypeVar("T")


class _Exact(Enum):
    EXACT = "The values are still what the model meant."


EXACT: Literal[_Exact.EXACT] = _Exact.EXACT
Change: TypeAlias = Override | Literal[_Exact.EXACT]


class Resample(NamedTuple):
    """Drop the sampled token, and draw again under `mask`, or else under the grammar's.

    If the text has changed since the token was sampled, the next step draws instead.
    """

    change: Change
    mask: Mask | None = None


class Replace(NamedTuple):
    """Write `tokens` after the first `kept`. It is sent whether the reply simply goes on from them."""

    kept: int
    tokens: Sequence[Token]
    change: Change


class Retreat(NamedTuple):
    """Roll back to `length` bytes, or as much further as the guide's exclusions need to leave a way on.

    It is sent False if there is no such place.
    """

    length: int
    change: Change


class Finish(NamedTuple):
    """End the answer here, as an end token would."""

    change: Change


class ForceEnding(NamedTuple):
    """Make `tokens`, which are known to be valid, the whole answer. `changes` is called once they are."""

    tokens: Sequence[int]
    changes: Callable[[], Iterable[Override]]


class Peek(NamedTuple):
    """Add `token` to the lookahead, until any other action. It is sent the next token, drawn with no mask."""

    token: Token


class Score(NamedTuple):
    """Score continuations of the text in the lookahead. It is sent their log-probabilities, by name."""

    options: Sequence[Option]
    exhaustive: bool
    """If not, those that cannot be the best are passed over."""


class Background(NamedTuple):
    """Go on on another thread, since what follows may take long."""


Action: TypeAlias = Resample | Replace | Retreat | Finish | ForceEnding | Peek | Score | Background
Actions: TypeAlias = Generator[Action, Any, T]
