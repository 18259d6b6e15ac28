"""The conformance kit for backends. It runs offline, on a small vocabulary of its own."""

import json
import random
import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import jsonschema_rs
import numpy as np
import pytest
from attrs import frozen

from socore.backend import ABILITIES, CompiledGrammar, JsonSchema, Matcher, Regex, Unsupported, subschemas
from socore.testing import Plugin, load_plugin, read_options

from .cases import CASES, Case, Text
from .vocabulary import TOOL, USER, VOCABULARY

_METHODS: dict[str, tuple[Any, ...]] = {
    "test_tokens": ([],),
    "rollback": (0,),
    "forced_tokens": (),
}
_ENDS = frozenset(VOCABULARY.end_ids)
_WALKS, _STEPS, _JUMPS = 6, 40, 300


@frozen
class _Backend:
    plugin: Plugin
    options: Mapping[str, Any]

    def declares(self, *abilities: str) -> bool:
        return self.plugin.description.abilities.issuperset(abilities)

    def findings(self, case: Case) -> Sequence[Unsupported]:
        return self.plugin.call("validate_grammar", constraint=case.constraint, options=self.options) or ()

    def load(self, hook: str, **source: Any) -> CompiledGrammar:
        grammar = self.plugin.call(hook, vocabulary=VOCABULARY, options=self.options, **source)
        assert isinstance(grammar, CompiledGrammar), f"{hook} returns a CompiledGrammar"
        return grammar

    def served(self) -> list[tuple[Case, CompiledGrammar]]:
        cases = [case for case in CASES if not self.findings(case)]
        assert cases, "the backend takes none of the kit's constraints"
        return [(case, self.load("compile", constraint=case.constraint)) for case in cases]

    def having(self, method: str) -> list[tuple[Case, CompiledGrammar]]:
        if not self.declares(method):
            pytest.skip(f"{method} is not declared")
        return self.served()


def _allowed(matcher: Matcher) -> set[int]:
    """The mask as the engine sees it. The row starts full, because it must be overwritten."""
    row = np.full(VOCABULARY.mask_words, -1, np.int32)
    matcher.fill_mask(row)
    bits = np.unpackbits(row.view(np.uint8), bitorder="little")[: len(VOCABULARY.tokens)]
    return set(np.flatnonzero(bits).tolist())


def _tokens(text: Text, *, bytewise: bool = False) -> list[int]:
    tokens: list[int] = []
    for piece in (text,) if isinstance(text, str) else text:
        tokens += (
            [piece] if isinstance(piece, int) else piece.encode() if bytewise else VOCABULARY.encode(piece)
        )
    return tokens


def _after(grammar: CompiledGrammar, tokens: Sequence[int]) -> Matcher:
    matcher = grammar.matcher()
    assert all(map(matcher.accept, tokens))
    return matcher


def _admits(grammar: CompiledGrammar, tokens: Sequence[int]) -> bool:
    matcher = grammar.matcher()
    for token in tokens:
        before = _allowed(matcher)
        assert not matcher.exhausted() or before <= VOCABULARY.special_ids, "exhausted, yet text may follow"
        if token in (TOOL, USER) and token not in before:
            return False
        accepted = matcher.accept(token)
        assert accepted == (token in before), f"accept and the mask disagree on {VOCABULARY.tokens[token]!r}"
        if not accepted:
            assert _allowed(matcher) == before, "a refused token leaves the matcher unchanged"
            return False
    ends = _allowed(matcher) & _ENDS
    assert ends in (set(), _ENDS), "the end tokens are allowed all together"
    assert ends or not matcher.exhausted(), "exhausted, yet the text is not complete"
    return bool(ends)


def _check_texts(case: Case, grammar: CompiledGrammar) -> None:
    for bytewise in (False, True):
        for text in case.bad:
            assert not _admits(grammar, _tokens(text, bytewise=bytewise)), f"{case.name} admits {text!r}"
        for text in case.good:
            assert _admits(grammar, _tokens(text, bytewise=bytewise)), f"{case.name} cannot write {text!r}"


def _walk(case: Case, grammar: CompiledGrammar, chance: random.Random) -> bytes | None:
    """Leave a good text at some point and go on at random. Return the text if it comes to an end."""
    tokens = _tokens(chance.choice(case.good))
    tokens = tokens[: chance.randint(0, len(tokens))]
    matcher = _after(grammar, tokens)
    for _ in range(_STEPS):
        allowed = _allowed(matcher)
        text = b"".join(VOCABULARY.tokens[token] for token in tokens)
        choices = sorted(allowed - (VOCABULARY.special_ids - {TOOL, USER}))
        if "special_token" not in case.needs:
            choices = [token for token in choices if token not in (TOOL, USER)]
        if allowed & _ENDS and (not choices or chance.random() < 0.5):
            return text
        assert choices, f"{case.name}: nothing may follow {text!r}"
        closing = [token for token in choices if VOCABULARY.tokens[token] in (b'"', b"}", b"]", b",")]
        tokens.append(chance.choice(closing if closing and chance.random() < 0.4 else choices))
        assert matcher.accept(tokens[-1]), f"{case.name}: a token in the mask is refused after {text!r}"
    return None


def _satisfies(case: Case, text: str) -> bool:
    match case.constraint:
        case JsonSchema(schema):
            members: list[list[tuple[str, Any]]] = []
            json.loads(text, object_pairs_hook=members.append)
            # No grammar can keep the keys of a map apart: the core does, on the text.
            repeats = any(len(dict(pairs)) < len(pairs) for pairs in members)
            return repeats or jsonschema_rs.Draft202012Validator(dict(schema)).is_valid(json.loads(text))
        case Regex(pattern):
            return re.fullmatch(pattern, text) is not None
    return text not in case.bad


class BackendConformance:
    """Subclass this under a name that pytest collects, and supply a `plugin` fixture: the plugin's module.

    What `describe` declares must work, and what it leaves out must be refused. A backend with no `describe`
    is held to whatever `validate_grammar` lets through.
    """

    @pytest.fixture
    def plugin(self) -> object:
        raise NotImplementedError("Supply a `plugin` fixture that returns the backend's module.")

    @pytest.fixture
    def options(self) -> Mapping[str, Any]:
        """Override this to test under options other than the defaults."""
        return {}

    @pytest.fixture
    def backend(self, plugin: object, options: Mapping[str, Any]) -> _Backend:
        loaded = load_plugin(plugin)
        assert (loaded.kind, loaded.status) == ("backend", "ok"), loaded.reason
        return _Backend(loaded, read_options(loaded, options))

    def test_its_abilities_have_known_names(self, backend: _Backend) -> None:
        declared = backend.plugin.description.abilities - {"fork"}  # The engine has no use for that one.
        assert declared <= ABILITIES | _METHODS.keys() | {"recursion"}

    def test_its_options_are_described_and_their_defaults_valid(self, backend: _Backend) -> None:
        schema = dict(backend.plugin.options_schema)
        assert all("description" in option for option in schema.get("properties", {}).values())
        assert jsonschema_rs.Draft202012Validator(schema, offline=True).is_valid(dict(backend.options))

    @pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
    def test_a_constraint_is_enforced_or_refused(self, backend: _Backend, case: Case) -> None:
        findings = backend.findings(case)
        assert all(isinstance(finding, Unsupported) and finding.feature for finding in findings)
        if backend.declares(*case.needs):
            assert case.may_report or not findings, f"declares {sorted(case.needs)}, but reports {findings}"
        elif backend.plugin.implements("describe"):
            assert findings, f"does not declare {sorted(case.needs)}, and does not refuse it"
        if not findings:
            grammar = backend.load("compile", constraint=case.constraint)
            _check_texts(case, grammar)
            chance = random.Random(case.name)
            for text in filter(None, (_walk(case, grammar, chance) for _ in range(_WALKS))):
                assert _satisfies(case, text.decode()), f"{case.name} admits {text!r}"

    def test_findings_point_at_keywords(self, backend: _Backend) -> None:
        for case in CASES:
            if isinstance(case.constraint, JsonSchema):
                places = {
                    f"{at}/{key}": key for at, schema in subschemas(case.constraint.schema) for key in schema
                }
                for finding in backend.findings(case):
                    if finding.pointer or finding.feature in places.values():
                        assert places.get(finding.pointer) == finding.feature, f"{case.name}: {finding}"

    def test_matchers_of_one_grammar_are_independent(self, backend: _Backend) -> None:
        for case, grammar in backend.served():
            first = grammar.matcher()
            start = _allowed(first)
            _after(grammar, _tokens(case.good[-1]))
            assert _allowed(first) == _allowed(grammar.matcher()) == start, case.name

    def test_a_serialised_grammar_comes_back_the_same(self, backend: _Backend) -> None:
        for case, grammar in backend.served():
            if (data := grammar.serialize()) is not None:
                _check_texts(case, backend.load("deserialize", data=data))

    def test_undeclared_methods_are_refused(self, backend: _Backend) -> None:
        matcher = backend.served()[0][1].matcher()
        for method, arguments in _METHODS.items():
            if not backend.declares(method):
                with pytest.raises(NotImplementedError):
                    getattr(matcher, method)(*arguments)

    def test_testing_tokens_counts_without_advancing(self, backend: _Backend) -> None:
        for case, grammar in backend.having("test_tokens"):
            for tokens in (_tokens(text) for text in case.good + case.bad):
                matcher, stepping = grammar.matcher(), grammar.matcher()
                start = _allowed(matcher)
                count = next(
                    (at for at, token in enumerate(tokens) if not stepping.accept(token)), len(tokens)
                )
                assert matcher.test_tokens(tokens) == count, case.name
                assert _allowed(matcher) == start, case.name

    def test_rollback_reaches_every_earlier_place(self, backend: _Backend) -> None:
        for case, grammar in backend.having("rollback"):
            tokens = max((_tokens(text, bytewise=True) for text in case.good), key=len)
            stepping = grammar.matcher()
            masks = [_allowed(stepping)] + [_allowed(stepping) for token in tokens if stepping.accept(token)]
            for count in range(len(tokens) + 1):
                stepping.rollback(count)
                assert _allowed(stepping) == masks[-1 - count], f"{case.name}: {count} back"
                assert all(map(stepping.accept, tokens[len(tokens) - count :])), f"{case.name}: {count} back"

    def test_a_mask_depends_on_the_text_alone(self, backend: _Backend) -> None:
        """Whatever was accepted, asked and rolled back on the way, the mask is that of a fresh matcher."""
        for case, grammar in backend.having("rollback"):
            chance, matcher, tokens = random.Random(case.name), grammar.matcher(), list[int]()
            texts = [_tokens(text, bytewise=bytewise) for text in case.good for bytewise in (False, True)]
            fresh = cache(lambda *prefix, grammar=grammar: _allowed(_after(grammar, prefix)))
            for _ in range(_JUMPS):
                # Caches are likeliest to confuse two places that are equally far along different texts.
                text = chance.choice(texts)
                target = text[: chance.choice([len(tokens), chance.randint(0, len(text))])]
                common = max(count for count in range(len(target) + 1) if tokens[:count] == target[:count])
                kept = chance.randint(0, common)
                matcher.rollback(len(tokens) - kept)
                assert all(map(matcher.accept, target[kept:])), case.name
                tokens = target
                if backend.declares("forced_tokens") and chance.random() < 0.3:
                    matcher.forced_tokens()
                if backend.declares("test_tokens") and chance.random() < 0.3:
                    matcher.test_tokens(chance.choice(texts)[len(tokens) :])
                if chance.random() < 0.8:
                    assert _allowed(matcher) == fresh(*tokens), f"{case.name}: after the tokens {tokens}"

    def test_forced_tokens_are_the_tokenizers_own(self, backend: _Backend) -> None:
        forced_any = False
        for case, grammar in backend.having("forced_tokens"):
            for tokens in map(_tokens, case.good):
                matcher = grammar.matcher()
                for at, token in enumerate(tokens):
                    before, forced = _allowed(matcher), list(matcher.forced_tokens())
                    assert forced == tokens[at : at + len(forced)], f"{case.name}: token {at}"
                    assert _allowed(matcher) == before, f"{case.name}: asking advanced the matcher"
                    assert matcher.accept(token)
                    forced_any |= bool(forced)
                assert not matcher.forced_tokens(), f"{case.name}: the text was complete"
        assert forced_any, "no tokens are ever forced"
