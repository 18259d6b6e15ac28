"""Writes plain rules in llguidance's Lark without changing their language."""

import json

from socore.backend import SpecialToken, Vocabulary, rules
from socore_guidance._lexemes import Lexemes


def quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f")


def rules_to_lark(root: rules.Expression, vocabulary: Vocabulary) -> str:
    """Each part gets a line, as the library limits nesting."""
    lexemes = Lexemes(root, vocabulary)
    names: dict[tuple[rules.Expression, bool], str] = {}
    pending: list[tuple[rules.Expression, bool]] = []

    def name(expression: rules.Expression, lexed: bool) -> str:
        lexed = lexed or lexemes.is_lexeme(expression)
        if isinstance(expression, str) and (lexed or not expression):
            return quote(expression)
        if (key := (expression, lexed)) not in names:
            names[key] = f"{'LEXEME' if lexed else 'rule'}_{len(names)}"
            pending.append(key)
        return names[key]

    def body(expression: rules.Expression, lexed: bool) -> str:
        parts = [name(part, lexed) for part in lexemes.parts(expression)]
        match expression:
            case str() | rules.Series() | rules.Rule():
                return " ".join(parts)
            case rules.Either():
                return " | ".join(parts)
            case rules.Times(_, least, most):
                return f"{parts[0]}{{{least},{most or ''}}}"
            case rules.Characters(ranges):
                return "/[" + "".join(rf"\x{{{low:x}}}-\x{{{high:x}}}" for low, high in ranges) + "]/"
            case rules.AnyToken(excluded):
                return f"<[^{','.join(map(str, excluded))}]>"
            case SpecialToken(token):
                return f"<[{token}]>"
        raise TypeError(expression)

    lines = [f"start: {name(root, lexed=False)}"]
    for key in pending:
        lines.append(f"{names[key]}: {body(*key)}")
    return "\n".join(lines)
