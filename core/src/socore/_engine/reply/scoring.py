"""The log-probability of each of some options, from a walk through the trie of their tokens.

The walk is depth first and stays in one sequence, so each shared token is computed once.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Mapping, Sequence

from attrs import define, field

from socore._constraints.decoding.bitmask import Mask, pack
from socore._engine.reply.buffer import ReplyBuffer
from socore._engine.writer import Commit, Draft, Redraws
from socore._plugins.runner import Draw, Pick

_AT_ONCE = 20
"""The most log-probabilities that a runner is asked for in one draw."""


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
    lift: float = -math.inf
    """The most that dividing by a prior adds to an option below."""
    children: dict[int, _Node] = field(factory=dict)
    option: Option | None = None

    @property
    def needs_row(self) -> bool:
        return bool(self.children or (self.option and self.option.ending))


class Scoring:
    """Walks in the buffer's lookahead, which is empty again when it is `done`.

    Unless it is `exhaustive`, it passes over the branches that cannot hold the best option.
    """

    def __init__(
        self, options: Sequence[Option], buffer: ReplyBuffer, words: int, *, exhaustive: bool
    ) -> None:
        self.scores: dict[str, float] = {}
        """Log-probabilities, less the log-priors."""
        self._buffer = buffer
        self._words, self._exhaustive = words, exhaustive
        root = _Node(())
        for option in options:
            node = root
            for token in option.tokens:
                node = node.children.setdefault(token, _Node((*node.path, token)))
                node.lift = max(node.lift, -option.log_prior)
            node.option = option
        self._stack = [root]

    @property
    def done(self) -> bool:
        return not self._stack

    def draft(self, rows: int) -> Draft:
        """Go down as far as the walk is sure to, or likely to."""
        node, tokens = self._stack[-1], list[int]()
        while node.children and len(tokens) < rows and (self._exhaustive or len(node.children) == 1):
            node = next(iter(node.children.values()))
            if node.needs_row:
                tokens.append(node.path[-1])
        return Draft(tokens, range(len(tokens) + 1))

    def draws(self, draft: Draft) -> list[Draw]:
        return [Draw(token=_edges(node)[0], logprobs=0) for node in self._chain(draft)]

    def commit(self, draft: Draft, picks: Sequence[Pick]) -> Commit:
        chain = self._chain(draft)
        edges = yield from self._edge_logprobs(chain, picks)
        ends = {
            row: node.option.ending for row, node in enumerate(chain) if node.option and node.option.ending
        }
        among_ends = yield {row: (mask, Draw(token=token, logprobs=0)) for row, (token, mask) in ends.items()}
        self._stack.pop()
        for row, node in enumerate(chain):
            if node.option and row in ends:
                ending = edges[row][ends[row][0]] - (among_ends[row].logprob or 0.0)
                self.scores[node.option.name] = node.logprob + ending - node.option.log_prior
            for token, child in node.children.items():
                child.logprob = node.logprob + edges[row][token]
                if child.option and not child.option.ending:
                    self.scores[child.option.name] = child.logprob - child.option.log_prior
            waiting = (child for child in node.children.values() if child.needs_row and child not in chain)
            self._stack += sorted(waiting, key=lambda child: child.logprob + child.lift)
        self._move_on()

    def _chain(self, draft: Draft) -> list[_Node]:
        chain = [self._stack[-1]]
        for token in draft.tokens:
            chain.append(chain[-1].children[token])
        return chain

    def _edge_logprobs(
        self, chain: Sequence[_Node], picks: Sequence[Pick]
    ) -> Generator[Redraws, Mapping[int, Pick], list[dict[int, float]]]:
        """Each row's first edge is known. The others are drawn beside it, under a mask of just those."""
        found = [{pick.token: pick.logprob or 0.0} for pick in picks]
        left = [_edges(node)[1:] for node in chain]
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

    def _move_on(self) -> None:
        best = -math.inf if self._exhaustive else max(self.scores.values(), default=-math.inf)
        while self._stack and self._stack[-1].logprob + self._stack[-1].lift < best:
            self._stack.pop()
        self._buffer.lookahead = list(self._stack[-1].path if self._stack else ())


def _edges(node: _Node) -> list[int]:
    ending = [node.option.ending[0]] if node.option and node.option.ending else []
    return list(dict.fromkeys([*node.children, *ending]))
