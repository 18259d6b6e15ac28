"""Writes plain rules in llguidance's Lark without changing their language.

The library's lexer is greedy, so with a lexeme for each rule `word "s"` could never end. Here a grammar with
no recursion becomes one lexeme, and any other is parsed one character at a time.
"""

from graphlib import CycleError, TopologicalSorter

from socore.backend import rules


def rules_to_lark(root: rules.Expression) -> str:
    start = rules.Rule(root)
    found, names = [start], {start: "rule_0"}
    uses: dict[rules.Rule, list[rules.Rule]] = {}

    def text(expression: rules.Expression, used: list[rules.Rule]) -> str:
        match expression:
            case str():
                return "(" + (" ".join(rf"/\x{{{ord(char):x}}}/" for char in expression) or '""') + ")"
            case rules.Characters(ranges):
                return "/[" + "".join(rf"\x{{{low:x}}}-\x{{{high:x}}}" for low, high in ranges) + "]/"
            case rules.Series(parts):
                return " ".join(text(part, used) for part in parts)
            case rules.Either(options):
                return "(" + " | ".join(text(option, used) for option in options) + ")"
            case rules.Times(part, least, most):
                return f"({text(part, used)}){{{least},{most or ''}}}"
            case rules.Rule():
                used.append(expression)
                if expression not in names:
                    names[expression] = f"rule_{len(names)}"
                    found.append(expression)
                return names[expression]
        raise TypeError(expression)

    lark = "\n".join(f"{names[rule]}: {text(rule.body, uses.setdefault(rule, []))}" for rule in found)
    try:
        TopologicalSorter(uses).prepare()
    except CycleError:
        return f"start: rule_0\n{lark}"
    return "start: RULE_0\n" + lark.replace("rule_", "RULE_")
