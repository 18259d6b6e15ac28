"""The log-probability of each of some options, from a best-first walk through the trie of their tokens.

The walk goes in rounds. Which branches a round takes follows from the log-probabilities alone, so load
changes only how many passes it needs. With a runner that has `copies`, that is usually one.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Mapping, Sequence

import numpy as np
from attrs import define, field

from socore._constraints.decoding.bitmask import Mask, pack
from socore._engine.reply.buffer import ReplyBuffer
from socore._engine.writer import Branch, Commit, Draft, Redraws
from socore._plugins.runner import Draw, Pick

_AT_ONCE = 20
"""The most log-probabilities that a runner is asked for in one draw."""
_MOST_BRANCHES = 64
_ROUND_WIDTH = math.log(5)
"""A round takes the branches whose bound is this near to the highest."""
_NEGLIGIBLE, _UNLIKELY, _FEW_ROWS = math.log(100), math.log(4), 24
"""How far below the best score a branch's bound is if it is estimated: in the first few rows, and later."""
_FEW_OPTIONS = 16
"""So few are all scored, since they fit in about one pass."""


@define(frozen=True)
class Option:
    name: str
    tokens: Sequence[int]
    ending: tuple[int, Mask] | None
    """The tokens that end it, after one of them. So it gains nothing from being the start of another."""
    log_prior: float


@define(eq=False)
class _Node:
    path: tuple[int, ...]
    logprob: float = 0.0
    since_fork: float = 0.0
    """The part of `logprob` that comes from tokens which had no rival in the trie."""
    below: list[Option] = field(factory=list)
    """The options whose tokens begin with `path`."""
    lift: float = -math.inf
    """The most that dividing by a prior adds to one of those."""
    children: dict[int, _Node] = field(factory=dict)
    option: Option | None = None

    @property
    def needs_row(self) -> bool:
        return bool(self.children or (self.option and self.option.ending))

    @property
    def bound(self) -> float:
        """No option below scores more."""
        return self.logprob + self.lift

    def chain(self) -> list[_Node]:
        """It and the nodes that follow it with no fork."""
        chain = [self]
        while len(children := list(chain[-1].children.values())) == 1 and children[0].needs_row:
            chain += children
        return chain


class Scoring:
    """Walks in the buffer's lookahead, which is empty again when it is `done`.

    It passes over branches that cannot hold the best option. If it is `exhaustive`, it passes over only the
    unlikely ones, and estimates their options.
    """

    def __init__(
        self, options: Sequence[Option], buffer: ReplyBuffer, words: int, *, exhaustive: bool
    ) -> None:
        self.scores: dict[str, float] = {}
        """Log-probabilities, less the log-priors."""
        self._buffer = buffer
        self._words, self._exhaustive = words, exhaustive
        self._takes_all = exhaustive and len(options) <= _FEW_OPTIONS
        root = _Node(())
        for option in options:
            node = root
            for token in option.tokens:
                node = node.children.get(token) or node.children.setdefault(token, _Node((*node.path, token)))
                node.lift = max(node.lift, -option.log_prior)
                node.below.append(option)
            node.option = option
        self._kept: list[float] = []  # what each scored option kept of its probability after its last fork
        self._rows = 0
        self._round = [root.chain()]
        self._frontier: list[_Node] = []  # whose own log-probability is known, but not their children's

    @property
    def done(self) -> bool:
        return not self._round

    def draft(self, rows: int) -> Draft:
        tokens = [node.path[-1] for node in self._round[0][1 : rows + 1]]
        branches = [Branch(chain[-1].path, len(chain)) for chain in self._round[1:_MOST_BRANCHES]]
        return Draft(tokens, range(len(tokens) + 1), branches=branches)

    def draws(self, draft: Draft) -> list[Draw]:
        return [Draw(token=_edges(node)[0], logprobs=0) for node in self._nodes(draft)]

    def commit(self, draft: Draft, picks: Sequence[Pick]) -> Commit:
        nodes = self._nodes(draft)
        self._rows += len(nodes)
        edges = yield from self._edge_logprobs(nodes, picks)
        ends = {
            row: node.option.ending for row, node in enumerate(nodes) if node.option and node.option.ending
        }
        among_ends = yield {row: (mask, Draw(token=token, logprobs=0)) for row, (token, mask) in ends.items()}
        for row, node in enumerate(nodes):
            if node.option and row in ends:
                ending = edges[row][ends[row][0]] - (among_ends[row].logprob or 0.0)
                self._score(node.option, node, ending)
            for token, child in node.children.items():
                child.logprob = node.logprob + edges[row][token]
                child.since_fork = node.since_fork + edges[row][token] if len(node.children) == 1 else 0.0
                if child.option and not child.option.ending:
                    self._score(child.option, child, 0.0)
                if child.needs_row and len(node.children) > 1:
                    self._frontier.append(child)
        rest = self._round[0][len(draft.stops) :]
        self._round[: 1 + len(draft.branches)] = [rest] if rest else []
        if not self._round:
            self._plan_round()
        self._buffer.lookahead = list(self._round[0][0].path if self._round else ())

    def _score(self, option: Option, node: _Node, ending: float) -> None:
        self.scores[option.name] = node.logprob + ending - option.log_prior
        self._kept.append(node.since_fork + ending)

    def _nodes(self, draft: Draft) -> list[_Node]:
        """One for each row."""
        first, *others = self._round[: 1 + len(draft.branches)]
        return first[: len(draft.stops)] + [node for chain in others for node in chain]

    def _edge_logprobs(
        self, nodes: Sequence[_Node], picks: Sequence[Pick]
    ) -> Generator[Redraws, Mapping[int, Pick], list[dict[int, float]]]:
        """Each row's first edge is known. The others are drawn beside it, under a mask of just those."""
        found = [{pick.token: pick.logprob or 0.0} for pick in picks]
        left = [_edges(node)[1:] for node in nodes]
        while any(left):
            asked = {
                row: [picks[row].token, *edges[: _AT_ONCE - 1]] for row, edges in enumerate(left) if edges
            }
            drawn = yield {
                row: (pack(edges, self._words), Draw(token=edges[0], logprobs=len(edges)))
                for row, edges in asked.items()
            }
            for row, edges in asked.items():
                shift, top = found[row][edges[0]] - (drawn[row].logprob or 0.0), dict(drawn[row].top)
                found[row] |= {token: top.get(token, -math.inf) + shift for token in edges[1:]}
                del left[row][: _AT_ONCE - 1]
        return found

    def _plan_round(self) -> None:
        best = max(self.scores.values(), default=-math.inf)
        highest = max((node.bound for node in self._frontier), default=-math.inf)
        margin = _NEGLIGIBLE if self._rows < _FEW_ROWS else _UNLIKELY
        floor = max(best - margin * self._exhaustive, highest - _ROUND_WIDTH)
        taken = {node for node in self._frontier if self._takes_all or not node.bound < floor}
        self._frontier = [node for node in self._frontier if node not in taken]
        self._round = [node.chain() for node in sorted(taken, key=lambda node: node.path)]
        if self._exhaustive and not taken:
            self._estimate()

    def _estimate(self) -> None:
        """A branch keeps what the scored options kept on average. Its options share that by their priors."""
        kept = np.logaddexp.reduce(sorted(self._kept)) - math.log(len(self._kept))
        for node in self._frontier:
            estimate = node.logprob + kept - np.logaddexp.reduce([option.log_prior for option in node.below])
            names = (option.name for option in node.below)
            self.scores |= {name: float(estimate) for name in names if name not in self.scores}


def _edges(node: _Node) -> list[int]:
    ending = [node.option.ending[0]] if node.option and node.option.ending else []
    return list(dict.fromkeys([*node.children, *ending]))
