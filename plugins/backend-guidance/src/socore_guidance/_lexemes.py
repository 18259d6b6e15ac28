"""Chooses lexemes under which llguidance's lexer keeps a grammar's language.

The lexer runs all the lexemes that the parser allows at one place, goes on while any of them can take the
next byte, and never goes back. So it loses a text only where one lexeme has matched, and it or another can
take a byte that may follow the first: `"IS"` beside `"IS NOT"`, before a space. Large lexemes make masks
fast, so each begins as large as it can be, and those that run on in this way are split until none does.
Single characters never do.

Counts and the nesting of rules are ignored here, and characters are told apart by their first bytes. That
may split a lexeme needlessly, but never keeps a wrong one.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, reduce
from itertools import groupby
from operator import or_

from socore.backend import SpecialToken, Vocabulary, rules

_MAX_WORK = 3_000_000
"""Past this, the whole grammar is parsed one character at a time."""
_MAX_COPIED = 3000
"""The states of an automaton up to which each use of a rule gets its own copy."""
_ALL_BYTES = (1 << 256) - 1


class _TooCostlyError(Exception):
    pass


class Lexemes:
    def __init__(self, root: rules.Expression, vocabulary: Vocabulary) -> None:
        self._root, self._vocabulary = root, vocabulary
        self._nullable = _regular(root)
        """For each expression that could be a lexeme, whether it matches the empty text."""
        self._split: set[rules.Expression] = set()
        self._work = 0
        self.parts = cache(self._parts)
        self._automaton = cache(lambda lexeme: _Automaton(lexeme, _is_character, self))
        self._first_bytes = cache(self._find_first_bytes)
        self._compare = cache(self._walk_together)
        self._rivals = cache(self._find_rivals)
        try:
            while faulty := self._running_on():
                self._split |= faulty
        except _TooCostlyError:
            self._split.update(self._nullable)
            if any(isinstance(part, rules.AnyToken) for one in _reached(root) for part in _children(one)):
                raise ValueError("the grammar is too large to tell its text from its `!<token>`") from None

    def is_lexeme(self, expression: rules.Expression) -> bool:
        if _is_character(expression):
            return True
        return (
            expression in self._nullable
            and expression not in self._split
            and not isinstance(expression, rules.Rule)
        )

    def is_regular(self, expression: rules.Expression) -> bool:
        return expression in self._nullable

    def spend(self, work: int) -> None:
        self._work += work
        if self._work > _MAX_WORK:
            raise _TooCostlyError

    def _parts(self, expression: rules.Expression) -> tuple[rules.Expression, ...]:
        """Return the children, with neighbours that could be one lexeme joined."""
        if isinstance(expression, str):
            return tuple(expression)
        if self.is_regular(expression) or not isinstance(expression, rules.Series | rules.Either):
            return _children(expression)
        parts: list[rules.Expression] = []
        for regular, run in groupby(_children(expression), self.is_regular):
            members = tuple(run)
            if regular and len(members) > 1:
                joined = type(expression)(members)
                self._nullable[joined] = _is_nullable(joined, self._nullable)
                members = (joined,)
            parts += members
        return tuple(parts)

    def _running_on(self) -> set[rules.Expression]:
        """Visit each set of lexemes that the parser may allow at once."""
        grammar = _Automaton(self._root, lambda one: self.is_lexeme(one) or _is_opaque(one), self)
        for state, (atom, target) in grammar.atoms.items():
            if self._nullable.get(atom):
                grammar.skips[state].append(target)

        @cache
        def following(state: int) -> int:
            return _union(self._first_bytes(grammar.atoms[one][0]) for one in grammar.ahead([state])[0])

        faulty: set[rules.Expression] = set()
        hidden = False
        groups = [grammar.ahead([0])[0]]
        seen = set(groups)
        for group in groups:
            targets = defaultdict(list)
            for state in group:
                atom, target = grammar.atoms[state]
                targets[atom].append(target)
            hidden |= self._hides_text(targets)
            if len(group) == 1 and not following(target):
                continue
            for lexeme, rivals in self._rivals(frozenset(targets)).items():
                after = _union(map(following, targets[lexeme]))
                faulty.update(other for other, _, onward in rivals if onward & after)
                same = [state for other, overlaps, _ in rivals if overlaps for state in targets[other]]
                if (reached := grammar.ahead(same)[0]) not in seen:
                    seen.add(reached)
                    groups.append(reached)
        if hidden and not faulty:
            raise ValueError("llguidance cannot allow `!<token>` and text at the same place")
        return faulty

    def _hides_text(self, allowed: Iterable[rules.Expression]) -> bool:
        """The library reads a token as text only if no `AnyToken` takes it."""
        texts = [one for one in allowed if not _is_opaque(one)]
        for wildcard in (one for one in allowed if isinstance(one, rules.AnyToken)):
            excluded = tuple(self._vocabulary.tokens[token] for token in wildcard.excluded)
            if not all(_leading_text(one).encode().startswith(excluded) for one in texts):
                return True
        return False

    def _find_rivals(
        self, allowed: frozenset[rules.Expression]
    ) -> dict[rules.Expression, list[tuple[rules.Expression, bool, int]]]:
        """For each lexeme, compare it with those that can begin as it does."""
        self.spend(len(allowed) ** 2 // 8)
        firsts = [(one, self._first_bytes(one)) for one in allowed]
        return {
            lexeme: [(other, *self._compare(lexeme, other)) for other, theirs in firsts if own & theirs]
            for lexeme, own in firsts
        }

    def _walk_together(self, lexeme: rules.Expression, other: rules.Expression) -> tuple[bool, int]:
        """Say whether both can match one text, and which bytes `other` can take once `lexeme` has matched."""
        if _is_opaque(lexeme) or _is_opaque(other):
            return _is_opaque(lexeme) and _is_opaque(other) and not _excludes(lexeme, other), 0
        own, theirs = self._automaton(lexeme), self._automaton(other)
        overlaps, onward = False, 0
        pairs = [(0, 0)]
        seen: set[tuple[int, int]] = set()
        for pair in pairs:
            (own_moves, matched), (their_moves, also) = own.moves(pair[0]), theirs.moves(pair[1])
            if matched and pair != (0, 0):
                overlaps |= also
                onward |= _union(first for first, _ in their_moves)
            self.spend(1 + len(own_moves) * len(their_moves) // 4)
            fresh = {(a, b) for x, a in own_moves for y, b in their_moves if x & y} - seen
            seen |= fresh
            pairs += fresh
        return overlaps, onward

    def _find_first_bytes(self, atom: rules.Expression) -> int:
        if isinstance(atom, SpecialToken):
            return 1 << 0xFF  # the library's mark for one, which no text has
        if _is_opaque(atom):
            return _ALL_BYTES
        return _union(first for first, _ in self._automaton(atom).moves(0)[0])


class _Automaton:
    """It admits at least the sequences of atoms that an expression does. State 0 starts it, and 1 ends it."""

    def __init__(
        self, root: rules.Expression, is_atom: Callable[[rules.Expression], bool], lexemes: Lexemes
    ) -> None:
        self.atoms: dict[int, tuple[rules.Expression, int]] = {}
        self.skips: list[list[int]] = [[], []]
        self.moves = cache(self._moves)
        self._lexemes = lexemes
        shared: dict[rules.Rule, tuple[int, int]] = {}
        pending = [(root, 0, 1)]
        for expression, source, target in pending:
            lexemes.spend(3)
            parts = () if is_atom(expression) else lexemes.parts(expression)
            match expression:
                case "":
                    self.skips[source].append(target)
                case _ if is_atom(expression):
                    self.atoms[self._state(source)] = (expression, target)
                case str() | rules.Series():
                    joints = [source, *(self._state() for _ in parts[1:]), target]
                    pending += zip(parts, joints, joints[1:], strict=False)
                case rules.Times(part, least, most):
                    start, end = self._state(source), self._state()
                    self.skips[end] += [target] if most == 1 else [target, start]
                    self.skips[source] += [] if least else [target]
                    pending.append((part, start, end))
                case rules.Rule(body) if len(pending) > _MAX_COPIED or not lexemes.is_regular(expression):
                    if expression not in shared:
                        shared[expression] = (self._state(), self._state())
                        pending.append((body, *shared[expression]))
                    self.skips[source].append(shared[expression][0])
                    self.skips[shared[expression][1]].append(target)
                case _:
                    pending += ((part, source, target) for part in parts)

    def ahead(self, states: Iterable[int]) -> tuple[frozenset[int], bool]:
        """Return the states with an atom that are reached without reading one, and whether the end is."""
        seen = set(states)
        pending = list(seen)
        for state in pending:
            for onward in self.skips[state]:
                if onward not in seen:
                    seen.add(onward)
                    pending.append(onward)
        self._lexemes.spend(len(seen))
        return frozenset(seen & self.atoms.keys()), 1 in seen

    def _moves(self, state: int) -> tuple[list[tuple[int, int]], bool]:
        """For an automaton over characters: their first bytes with the states after them, and the end."""
        states, ends = self.ahead([state])
        return [(_lead_bytes(atom), target) for atom, target in map(self.atoms.__getitem__, states)], ends

    def _state(self, source: int | None = None) -> int:
        if source is not None:
            self.skips[source].append(len(self.skips))
        self.skips.append([])
        return len(self.skips) - 1


def _children(expression: rules.Expression) -> tuple[rules.Expression, ...]:
    match expression:
        case rules.Series(children) | rules.Either(children):
            return children
        case rules.Times(child) | rules.Rule(child):
            return (child,)
    return ()


def _reached(root: rules.Expression) -> dict[rules.Expression, list[rules.Expression]]:
    """Return each expression under `root`, with its parents."""
    found, parents = [root], {root: list[rules.Expression]()}
    for expression in found:
        for child in _children(expression):
            if child not in parents:
                found.append(child)
            parents.setdefault(child, []).append(expression)
    return parents


def _regular(root: rules.Expression) -> dict[rules.Expression, bool]:
    """Find the expressions that are only text and do not recur, each with whether it may be empty."""
    parents = _reached(root)
    missing = {one: len(_children(one)) for one in parents}
    ready = [one for one, count in missing.items() if not count and not _is_opaque(one)]
    nullable: dict[rules.Expression, bool] = {}
    for expression in ready:
        nullable[expression] = _is_nullable(expression, nullable)
        for parent in parents[expression]:
            missing[parent] -= 1
            if not missing[parent]:
                ready.append(parent)
    return nullable


def _is_nullable(expression: rules.Expression, known: dict[rules.Expression, bool]) -> bool:
    children = [known[child] for child in _children(expression)]
    match expression:
        case rules.Series():
            return all(children)
        case "" | rules.Times(_, 0):
            return True
    return any(children)


def _is_character(expression: rules.Expression) -> bool:
    return isinstance(expression, rules.Characters) or (isinstance(expression, str) and len(expression) == 1)


def _is_opaque(expression: rules.Expression) -> bool:
    """Whether it is a token, or a leaf that the library reads itself."""
    return not isinstance(
        expression, str | rules.Characters | rules.Series | rules.Either | rules.Times | rules.Rule
    )


def _excludes(one: rules.Expression, other: rules.Expression) -> bool:
    """Whether no token matches both."""
    match one, other:
        case SpecialToken(), SpecialToken():
            return one != other
        case (rules.AnyToken(excluded), SpecialToken(token)) | (
            SpecialToken(token),
            rules.AnyToken(excluded),
        ):
            return token in excluded
    return False


def _leading_text(expression: rules.Expression) -> str:
    while isinstance(expression, rules.Series | rules.Rule):
        expression = _children(expression)[0]
    return expression if isinstance(expression, str) else ""


def _lead_bytes(character: rules.Expression) -> int:
    """Return a bit for each byte that the character may begin with."""
    if isinstance(character, str):
        return 1 << character.encode()[0]
    assert isinstance(character, rules.Characters)
    return _union(
        (2 << chr(high).encode()[0]) - (1 << chr(low).encode()[0]) for low, high in character.ranges
    )


def _union(sets: Iterable[int]) -> int:
    return reduce(or_, sets, 0)
