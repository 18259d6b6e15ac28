"""What the step loop asks of a job."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from attrs import field, frozen

from socore._constraints.decoding.bitmask import Mask
from socore._engine.messages import Delta, Failed, Finished
from socore._plugins.runner import Draw, Pick

Redraws: TypeAlias = Mapping[int, tuple[Mask, Draw]]
"""Rows of this step's logits to draw from again."""
Commit: TypeAlias = Generator[Redraws, Mapping[int, Pick], None]


@frozen
class Allowance:
    """How long a draft may be."""

    rows: int
    odds: Callable[[int], float]
    """For a length, the lowest acceptance probability at which a draft so long is worth verifying."""

    def admits(self, length: int, chance: float) -> bool:
        return length <= self.rows and chance >= self.odds(length)


class Branch(NamedTuple):
    """Tokens that stand in for the writer's lookahead, with a row of logits for each of the last `rows`."""

    tokens: Sequence[int]
    rows: int


@frozen
class Draft:
    """Tokens that may come next, fed in the same pass as those that are known."""

    tokens: Sequence[int] = ()
    stops: Sequence[int] = (0,)
    """For each row of logits, how many of `tokens` come before it. A forced token needs no row."""
    kinds: Sequence[str] = field(default=(), repr=False)
    """For each row but the last, the kind of guess that it tests."""
    branches: Sequence[Branch] = ()
    """Their rows follow those of `stops`. A step keeps only as many as it has room for."""

    @property
    def rows(self) -> int:
        return len(self.stops) + sum(branch.rows for branch in self.branches)


class Writer(ABC):
    """Turns picks into a job's output. A step calls `draft`, `masks`, `draws` and `commit` in turn."""

    def __init__(self) -> None:
        self.outcome: Finished | Failed | None = None

    @property
    @abstractmethod
    def tokens(self) -> list[int]:
        """The tokens that follow the prompt. They may differ anywhere from those of the last step."""

    @property
    def lookahead(self) -> int:
        """How many of the last `tokens` will be taken back, and so are kept out of the prefix cache."""
        return 0

    @property
    def forced(self) -> int:
        """How many tokens were written with no row of logits."""
        return 0

    @property
    def masked(self) -> bool:
        return False

    @abstractmethod
    def draft(self, allowance: Allowance) -> Draft: ...

    def masks(self, draft: Draft) -> Mask:
        """Give a mask for each row, if `masked`. It runs on another thread, beside the forward pass."""
        raise NotImplementedError

    @abstractmethod
    def draws(self, draft: Draft) -> list[Draw]: ...

    @abstractmethod
    def commit(self, draft: Draft, picks: Sequence[Pick]) -> Commit:
        """Take the picks for as long as the draft foresaw them. It is sent the picks for what it yields."""

    @property
    def needs_background_work(self) -> bool:
        """Whether `work_in_background` must be called before anything else."""
        return False

    def work_in_background(self) -> None:
        """Do the work of a commit that may take long. It runs on another thread."""
        raise NotImplementedError

    def abandon(self) -> None:  # noqa: B027
        """Nobody waits for the output any more, so whatever runs on another thread should stop."""

    @abstractmethod
    def release(self) -> Delta | None:
        """Hand over the output that is new and final."""
