"""Translates a constraint tree into one llguidance grammar.

The library's lexer is greedy and never goes back, so a lexeme for free text would swallow the marker that
follows it. All the text between two leaves that need the parser (JSON, a grammar, a special token) is
therefore made into a single lexeme, in which the regex engine keeps every reading open.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from llguidance import regex_to_lark

from socore.backend import (
    Choice,
    Concat,
    Constraint,
    FreeText,
    Grammar,
    JsonSchema,
    Literal,
    Regex,
    Repeat,
    SpecialToken,
    Vocabulary,
    forbidden_endings,
    nodes,
    read_grammar,
)
from socore_guidance._rules import quote, rules_to_lark
from socore_guidance._sharing import with_copies_shared

_Paths = dict[str, str]
"""Ways to go on: each rule that can come next, and the terminal for the text before it ("" for none)."""

_END = ""
_ANY = "/(?s:.*)/"
_MAX_RULES = 20_000


def translate(
    constraint: Constraint, options: Mapping[str, Any], vocabulary: Vocabulary | None = None
) -> str:
    """Return the grammar list that `LLMatcher` takes. Only a `Grammar` needs `vocabulary`."""
    builder = _LarkBuilder(constraint, options, vocabulary)
    lark = builder.finish(builder.paths(constraint, {_END: ""}))
    return json.dumps({"grammars": [{"lark_grammar": lark}, *builder.subgrammars]})


def _json_options(leaf: JsonSchema, options: Mapping[str, Any]) -> dict[str, Any]:
    chosen: dict[str, Any] = {"json_allow_general_unicode_escapes": options["unicode_escapes"]}
    if leaf.whitespace_pattern is not None:
        return chosen | {"whitespace_pattern": leaf.whitespace_pattern}
    if leaf.max_whitespace:
        # The library matches this once between two tokens, where a Lark `%ignore` would repeat.
        return chosen | {"whitespace_pattern": rf"[\x20\x0A\x0D\x09]{{1,{leaf.max_whitespace}}}"}
    return chosen | {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


class _LarkBuilder:
    """Builds the grammar from the end backwards: each node is given the paths that follow it."""

    def __init__(
        self, constraint: Constraint, options: Mapping[str, Any], vocabulary: Vocabulary | None
    ) -> None:
        self._vocabulary = vocabulary
        self.subgrammars: list[dict[str, Any]] = []
        self._options = options
        self._endings = forbidden_endings(constraint)
        self._terminals: dict[str, str] = {}
        self._leaves: dict[int, str] = {}
        self._rules: list[tuple[str, _Paths]] = []
        self._loops: dict[str, _Paths] = {}

    def paths(self, node: Constraint, then: _Paths) -> _Paths:
        """Return the paths from just before `node`."""
        if all(isinstance(n, Literal | Regex | FreeText | Concat | Choice | Repeat) for n in nodes(node)):
            return self._after(self._text(node), then)
        match node:
            case Concat(parts):
                for part in reversed(parts):
                    then = self.paths(part, then)
                return then
            case Choice(options):
                return self._either(self.paths(option, then) for option in options)
            case Repeat():
                return self._repeat(node, then)
        if len(self._rules) == _MAX_RULES:
            raise ValueError(f"with its repeats written out, the constraint has over {_MAX_RULES} parts")
        self._rules.append((self._leaf(node), then))
        return {f"leaf_{len(self._rules)}": ""}

    def finish(self, start: _Paths) -> str:
        """Return the Lark text."""
        choices: dict[tuple[tuple[str, str], ...], str] = {}

        def choice(paths: _Paths) -> str:
            return choices.setdefault(tuple(paths.items()), f"next_{len(choices)}")

        # Without `no_forcing`, a mask holds only the one token that the tokenizer would use for forced text.
        lines = ['%llguidance {"no_forcing": true}', f"start: {choice(start)}"]
        lines += (f"leaf_{i}: {leaf} {choice(then)}" for i, (leaf, then) in enumerate(self._rules, 1))
        for paths, name in choices.items():
            ways = (f"{text} {rule}".strip() or '""' for rule, text in self._close(dict(paths)).items())
            lines.append(f"{name}: {' | '.join(ways)}")
        lines += (f"{name}: {body}" for body, name in self._terminals.items())
        return "\n".join(lines)

    def _repeat(self, node: Repeat, then: _Paths) -> _Paths:
        if node.max is None:
            loop = f"loop_{len(self._loops)}"
            self._loops[loop] = {}
            once = self.paths(node.part, {loop: ""})
            text_only = once.pop(loop, "")
            paths = self._after(text_only and self._terminal(f"{text_only}*"), self._either((once, then)))
            self._loops[loop] = paths
        else:
            paths = then
            for _ in range(node.max - node.min):
                paths = self._either((self.paths(node.part, paths), then))
        for _ in range(node.min):
            paths = self.paths(node.part, paths)
        return paths

    def _close(self, paths: _Paths) -> _Paths:
        """Replace each way back to the top of a loop with the ways on from there."""
        return self._either(
            self._after(text, self._close(self._loops[rule])) if rule in self._loops else {rule: text}
            for rule, text in paths.items()
        )

    def _after(self, first: str, then: _Paths) -> _Paths:
        return {
            rule: self._terminal(f"{first} {text}") if first and text else first or text
            for rule, text in then.items()
        }

    def _either(self, options: Iterable[_Paths]) -> _Paths:
        texts: dict[str, list[str]] = {}
        for paths in options:
            for rule, text in paths.items():
                texts.setdefault(rule, []).append(text)
        return {rule: self._any_of(options) for rule, options in texts.items()}

    def _any_of(self, texts: list[str]) -> str:
        distinct = dict.fromkeys(texts)
        return texts[0] if len(distinct) == 1 else self._terminal(" | ".join(t or '""' for t in distinct))

    def _terminal(self, body: str) -> str:
        return self._terminals.setdefault(body, f"TEXT_{len(self._terminals)}")

    def _text(self, node: Constraint) -> str:
        """Return the terminal for a tree that needs no parser."""
        match node:
            case Literal(text):
                return text and self._terminal(quote(text))
            case Regex(pattern):
                return pattern and self._terminal(f"/{regex_to_lark(pattern, '')}/")
            case FreeText(markers):
                shapes = [f"{quote(marker)} {_ANY}" for marker in markers]
                shapes += map(quote, sorted(self._endings[node]))
                return self._terminal(f"{_ANY} & ~({_ANY} ({' | '.join(shapes)}))" if shapes else _ANY)
            case Concat(parts):
                joined = " ".join(filter(None, map(self._text, parts)))
                return joined and self._terminal(joined)
            case Choice(options) if all(isinstance(option, Literal) for option in options):
                return self._terminal(" | ".join(quote(o.text) for o in options if isinstance(o, Literal)))
            case Choice(options):
                return self._any_of([self._text(option) for option in options])
            case Repeat(part, least, most):
                once = self._text(part) if most != 0 else ""
                return once and self._terminal(f"{once}{{{least},{most or ''}}}")
        raise TypeError(node)

    def _leaf(self, node: Constraint) -> str:
        if isinstance(node, SpecialToken):
            return f"<[{node.id}]>"
        if id(node) not in self._leaves:
            name = self._leaves[id(node)] = f"part_{len(self._leaves)}"
            self.subgrammars.append({"name": name} | self._subgrammar(node))
        return f"@{self._leaves[id(node)]}"

    def _subgrammar(self, node: Constraint) -> dict[str, Any]:
        match node:
            case JsonSchema(schema):
                # Written last, so that a schema cannot bring options of its own.
                return {
                    "json_schema": {
                        **with_copies_shared(schema),
                        "x-guidance": _json_options(node, self._options),
                    }
                }
            case Grammar(source) if self._vocabulary:
                try:
                    return {
                        "lark_grammar": rules_to_lark(read_grammar(node, self._vocabulary), self._vocabulary)
                    }
                except NotImplementedError:  # written for this library, and so for its lexer
                    return {"lark_grammar": source}
        raise ValueError(f"llguidance has nothing for a {type(node).__name__}")
