"""Lark terminals that have anchors, look-arounds or lazy quantifiers.

A terminal is followed as a set of threads, each the stack of what is left to match. `plain_terminal` explores
them as an automaton, for masks. A look-around that sees past the terminal's own text cannot be decided
there, so `terminal_ends` runs the same threads over the finished reply.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from socore._constraints.analysis.regex.assertions import loosened
from socore._constraints.analysis.regex.automaton import explored
from socore._regex.tree import Alt, Anchor, Chars, Expr, Lazy, Look, Repeat, Seq, descendants, length_range

_Thread: TypeAlias = tuple[Expr, ...]


class _Move(NamedTuple):
    assertions: frozenset[Anchor | Look]
    """What must hold where the thread stands."""
    character: Chars | None
    """None ends the terminal."""
    rest: _Thread


def is_plain_terminal(expr: Expr) -> bool:
    return all(isinstance(one, Chars | Seq | Alt | Repeat) for one in descendants(expr))


@lru_cache(maxsize=256)
def plain_terminal(expr: Expr) -> tuple[Expr, bool]:
    """Return a plain tree for the terminal's texts, and False if it admits more than they are."""
    explorer = _Explorer(expr)
    tree = explored(expr, explorer.start, explorer.after, explorer.accepts)
    return (loosened(expr, {}), False) if tree is None else (tree, explorer.exact)


def terminal_ends(expr: Expr, text: str, start: int, spend: Callable[[int], None]) -> Iterator[int]:
    """Yield each place in `text` at which the terminal can end. `spend` is told of the work."""

    def holds(assertion: Anchor | Look, at: int) -> bool:
        if isinstance(assertion, Anchor):
            return at == start
        if assertion.behind:
            earliest = int(max(at - length_range(loosened(assertion.body, {}))[1], 0))
            found = any(at in terminal_ends(assertion.body, text, i, spend) for i in range(earliest, at + 1))
        else:
            found = next(terminal_ends(assertion.body, text, at, spend), None) is not None
        return found != assertion.negative

    threads: set[_Thread] = {(expr,)}
    at = start
    while threads:
        moves = [move for thread in threads for move in _moves(thread)]
        spend(len(moves))
        moves = [move for move in moves if all(holds(one, at) for one in move.assertions)]
        if ended := any(move.character is None for move in moves):
            yield at
        code = ord(text[at]) if at < len(text) else -1
        threads = {
            rest for _, first, rest in moves if first and code in first and not (ended and _waiting(rest))
        }
        at += 1


@lru_cache(maxsize=4096)
def _moves(thread: _Thread) -> tuple[_Move, ...]:
    moves = []
    pending: list[tuple[frozenset[Anchor | Look], _Thread]] = [(frozenset(), thread)]
    seen = set(pending)
    for assertions, stack in pending:
        head, rest = (stack[0], stack[1:]) if stack else (None, ())
        onward: list[_Thread] = []
        match head:
            case None | Chars():
                moves.append(_Move(assertions, head, rest))
            case Anchor(end=True):  # anchors stand for the ends of the terminal
                moves += [_Move(assertions, None, ())] * any(not m.character for m in _moves(rest))
            case Anchor() | Look():
                assertions, onward = assertions | {head}, [rest]
            case Seq(parts):
                onward = [parts + rest]
            case Alt(options):
                onward = [(option, *rest) for option in options]
            case Repeat(body, least, most) | Lazy(body, least, most):
                again = type(head)(body, max(least - 1, 0), most and most - 1)
                onward = [(body, again, *rest)] * (most != 0) + [rest] * (least == 0)
        fresh = [way for way in ((assertions, one) for one in onward) if way not in seen]
        seen.update(fresh)
        pending += fresh
    return tuple(moves)


def _waiting(thread: _Thread) -> bool:
    """Whether a lazy repeat is still looking for what follows it. It stops once the terminal can end."""
    return any(isinstance(one, Lazy) for one in thread[:-1])


class _Ahead(NamedTuple):
    """A look-ahead that the text so far has not decided."""

    threads: frozenset[_Thread]
    negative: bool


class _State(NamedTuple):
    threads: frozenset[tuple[_Thread, frozenset[_Ahead]]]
    behind: frozenset[Chars] | None
    """The sets that hold the last character, of those that are looked behind for. None at the start."""


class _Explorer:
    """An assertion that cannot be decided is taken to hold, and clears `exact`."""

    def __init__(self, expr: Expr) -> None:
        self.start = _State(frozenset({((expr,), frozenset())}), None)
        self.exact = True
        looks = (one.body for one in descendants(expr) if isinstance(one, Look) and one.behind)
        self._behind = [body for body in looks if isinstance(body, Chars)]

    def accepts(self, state: _State) -> bool:
        endings = self._endings(state)
        self.exact &= not endings or any(endings)
        return bool(endings)

    def after(self, state: _State, code: int) -> _State:
        ended = any(self._endings(state))
        threads = set()
        for (_, first, rest), undecided, sure in self._ways(state):
            if first and code in first and not (ended and _waiting(rest)):
                self.exact &= sure
                if (left := _undecided(_advanced(one, code) for one in undecided)) is not None:
                    threads.add((rest, left))
        return _State(frozenset(threads), frozenset(one for one in self._behind if threads and code in one))

    def _endings(self, state: _State) -> list[bool]:
        """For each way to end here, whether it is certain."""
        return [sure and not ahead for move, ahead, sure in self._ways(state) if not move.character]

    def _ways(self, state: _State) -> Iterator[tuple[_Move, frozenset[_Ahead], bool]]:
        """Yield each move that no assertion rules out, its open look-aheads, and whether the rest held."""
        for thread, earlier in state.threads:
            for move in _moves(thread):
                ahead, verdicts = list(earlier), list[bool | None]()
                for one in move.assertions:
                    if isinstance(one, Anchor):
                        verdicts.append(state.behind is None)
                    elif one.behind and isinstance(one.body, Chars) and state.behind is not None:
                        verdicts.append((one.body in state.behind) != one.negative)
                    elif not one.behind and _is_plain_body(one.body):
                        ahead.append(_Ahead(frozenset({(one.body,)}), one.negative))
                    else:
                        verdicts.append(None)
                if False not in verdicts and (left := _undecided(iter(ahead))) is not None:
                    yield move, left, None not in verdicts


_is_plain_body = lru_cache(maxsize=256)(is_plain_terminal)


def _advanced(ahead: _Ahead, code: int) -> _Ahead:
    moves = (move for thread in ahead.threads for move in _moves(thread))
    return _Ahead(frozenset(rest for _, first, rest in moves if first and code in first), ahead.negative)


def _undecided(looks: Iterator[_Ahead]) -> frozenset[_Ahead] | None:
    """Drop the look-aheads that hold. Return None if one has failed."""
    left = []
    for ahead in looks:
        found = any(not move.character for thread in ahead.threads for move in _moves(thread))
        if ahead.threads and not found:
            left.append(ahead)
        elif found == ahead.negative:
            return None
    return frozenset(left)
