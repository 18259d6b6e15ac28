"""A grammar for the text of a JSON string, rewritten as a grammar for that string with its escapes."""

from socore.backend import Grammar, Vocabulary
from socore.backend.rules import Characters, Either, Expression, Rule, Series, Times

from ..spelling.strings import escaped, quoted
from . import read_grammar

_NOTHING = r"[^\x00-\U0010ffff]"


def as_json_string(grammar: Grammar, vocabulary: Vocabulary) -> Grammar:
    """Return GBNF for the JSON strings whose values `grammar` derives. Each character has one encoding."""
    return Grammar(_write_gbnf(read_grammar(grammar, vocabulary)), "gbnf", param=grammar.param)


def _write_gbnf(root: Expression) -> str:
    names: dict[tuple[Rule, bool], str] = {}
    pending: list[tuple[Rule, bool]] = []

    def write(expression: Expression, escaping: bool) -> str:
        match expression:
            case str():
                text = quoted(expression)[1:-1] if escaping else expression
                return '"' + "".join(_character(ord(each)) for each in text) + '"'
            case Characters(ranges) if escaping:
                return write(escaped(ranges), False)
            case Characters(ranges):
                return "[" + "".join(f"{_character(low)}-{_character(high)}" for low, high in ranges) + "]"
            case Series(parts):
                return f"({' '.join(write(part, escaping) for part in parts)})"
            case Either(options):
                return (
                    f"({' | '.join(write(option, escaping) for option in options)})" if options else _NOTHING
                )
            case Times(part, least, most):
                return f"({write(part, escaping)}){{{least},{'' if most is None else most}}}"
            case Rule():
                if expression.regex is not None:
                    raise ValueError("In a tool's input, a look-around cannot see past its own terminal.")
                if (key := (expression, escaping)) not in names:
                    names[key] = f"r{len(names)}"
                    pending.append(key)
                return names[key]
        raise ValueError("The grammar names one of the model's tokens, which a tool's input cannot hold.")

    lines = [f'root ::= "\\"" {write(root, True)} "\\""']
    for rule, escaping in pending:
        lines.append(f"{names[rule, escaping]} ::= {write(rule.body, escaping)}")
    return "\n".join(lines)


def _character(code: int) -> str:
    return chr(code) if 32 <= code < 127 and chr(code) not in '"\\[]^-' else f"\\U{code:08x}"
