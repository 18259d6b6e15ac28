"""Reads Lark into rules that need no lexer: every way to cut a text into terminals counts."""

import re
from collections.abc import Mapping
from typing import TypeAlias

from attrs import frozen

from socore.backend import Vocabulary
from socore.backend.rules import NOTHING, Expression, Rule, either, series, shared, times

from .body import Body
from .endless import check_finishes
from .source import Place
from .statements import Definition, Tokens, read_statements
from .terminals import Terminals, in_any_case, read_flagged_regex, read_range, read_string
from .tokens import read_reference

_MAX_INSTANCES = 2000
"""Of templates, which can call for new ones without end."""

_Argument: TypeAlias = Expression | Definition


@frozen
class _Scope:
    rule: str
    in_terminal: bool
    arguments: Mapping[str, _Argument]


def read_lark(source: str, vocabulary: Vocabulary | None) -> Expression:
    return _Reader(source, vocabulary).read()


class _Reader:
    def __init__(self, source: str, vocabulary: Vocabulary | None) -> None:
        self._terminals = Terminals()
        self._source, self._vocabulary = source, vocabulary
        self._statements = read_statements(source)
        self._rules: dict[tuple[Definition, tuple[_Argument, ...]], Rule] = {}
        self._pending: list[tuple[Definition, tuple[_Argument, ...]]] = []
        self._used: dict[str, Expression] = {}
        self._ignored: Expression = ""

    def read(self) -> Expression:
        definitions = self._statements.definitions
        # Rules use terminals whole, with what is ignored before them, so those come first.
        self._define([one for one in definitions.values() if one.terminal])
        ignored = (
            self._terminals.resolved(self._body(tokens, _Scope("%ignore", True, {})), place)
            for place, tokens in self._statements.ignored
        )
        self._ignored = shared(times(either(*ignored)))
        self._define([one for one in definitions.values() if not one.terminal])
        if "start" not in definitions or definitions["start"].parameters:
            raise ValueError("The grammar has no rule 'start', at which Lark starts.")
        start = self._rule(definitions["start"], ())
        check_finishes(start, {rule: definition.place for (definition, _), rule in self._rules.items()})
        return series(start, self._ignored)

    def _define(self, definitions: list[Definition]) -> None:
        for definition in definitions:
            if not definition.parameters:
                self._rule(definition, ())
        while self._pending:
            definition, arguments = key = self._pending.pop(0)
            place = definition.place
            scope = _Scope(
                place.rule, definition.terminal, dict(zip(definition.parameters, arguments, strict=True))
            )
            options = [self._body(tokens, scope) for tokens in definition.bodies]
            if definition.imported:
                options.append(read_flagged_regex(definition.imported, "", place))
            self._rules[key].body = either(*options)

    def _rule(self, definition: Definition, arguments: tuple[_Argument, ...]) -> Rule:
        key = (definition, arguments)
        if key not in self._rules:
            if len(self._rules) > len(self._statements.definitions) + _MAX_INSTANCES:
                raise definition.place.error(f"over {_MAX_INSTANCES} different uses of templates")
            self._rules[key] = Rule(NOTHING)
            self._pending.append(key)
        return self._rules[key]

    def _body(self, tokens: Tokens, scope: _Scope) -> Expression:
        body, tokens = Body(), tokens.copy()
        while tokens:
            place = self._place(tokens[0], scope)
            if tokens[0]["sign"]:
                body.apply(tokens.popleft()[0], place)
            elif isinstance(value := self._value(tokens, scope), Definition):
                raise place.error(f"the template {value.place.rule[:80]!r} without its arguments")
            else:
                body.add(value)
        return body.finish()

    def _value(self, tokens: Tokens, scope: _Scope) -> _Argument:
        """Take a name with its arguments, or a literal."""
        token = tokens.popleft()
        place = self._place(token, scope)
        if not token["name"]:
            return self._terminal(token, scope)
        named = scope.arguments.get(token[0], self._statements.definitions.get(token[0]))
        if named is None:
            raise place.error(f"the undefined name {token[0][:80]!r}")
        if not isinstance(named, Definition):
            return named
        if named.terminal and not named.parameters:
            return self._terminal(token, scope)
        if scope.in_terminal or named.terminal:
            raise place.error(f"the rule {token[0][:80]!r} where only terminals may stand")
        if named.parameters and not (tokens and tokens[0][0] == "{"):
            return named
        arguments = self._arguments(tokens, scope, place) if named.parameters else ()
        if len(arguments) != len(named.parameters):
            raise place.error(f"{len(arguments)} arguments for a template that takes {len(named.parameters)}")
        return self._rule(named, arguments)

    def _arguments(self, tokens: Tokens, scope: _Scope, place: Place) -> tuple[_Argument, ...]:
        arguments: list[_Argument] = []
        while len(tokens) > 1 and tokens[0][0] == ("," if arguments else "{"):
            tokens.popleft()
            arguments.append(self._value(tokens, scope))
        if not tokens or tokens.popleft()[0] != "}":
            raise place.error("a template's arguments with no closing '}'")
        return tuple(arguments)

    def _terminal(self, token: re.Match[str], scope: _Scope) -> Expression:
        if scope.in_terminal:
            return self._piece(token, scope)
        if token[0] not in self._used:  # the same argument must make the same instance of a template
            whole = self._terminals.resolved(self._piece(token, scope), self._place(token, scope))
            self._used[token[0]] = series(self._ignored, whole)
        return self._used[token[0]]

    def _piece(self, token: re.Match[str], scope: _Scope) -> Expression:
        place = self._place(token, scope)
        match token.lastgroup:
            case "name":
                return self._rule(self._statements.definitions[token[0]], ())
            case "string":
                text = read_string(token["text"], place)
                return in_any_case(text) if token["any_case"] else text
            case "range":
                return read_range(token["low"], token["high"], place)
            case "regex":
                return read_flagged_regex(token["pattern"], token["flags"], place)
            case "token" if scope.in_terminal:
                raise place.error(f"the token {token[0][:80]} inside a terminal")
            case "token":
                return read_reference(token[0], place, self._vocabulary)
        raise place.stray()

    def _place(self, token: re.Match[str], scope: _Scope) -> Place:
        return Place(self._source, token.start(), scope.rule)
