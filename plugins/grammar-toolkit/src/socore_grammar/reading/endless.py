"""Finds the rules that can never finish. The libraries compile them, and then lead a reply astray."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping

from socore.backend.rules import Either, Expression, Rule, Series, Times

from .source import Place


def check_finishes(root: Rule, places: Mapping[Rule, Place]) -> None:
    """Raise for the endless rule that is farthest from `root`, since the others may only lead to it."""
    reached, users = [root], defaultdict[Rule, list[Rule]](list, {root: []})
    for rule in reached:
        for used in rules_in(rule.body):
            if used not in users:
                reached.append(used)
            users[used].append(rule)

    endless, pending = set(reached), dict.fromkeys(reached)
    while pending:
        rule, _ = pending.popitem()
        if _can_finish(rule.body, endless):
            endless.remove(rule)
            pending.update((user, None) for user in users[rule] if user in endless)
    for rule in reversed(reached):
        if rule in endless and rule in places:
            place = places[rule]
            raise place.error(f"no way out ({place.rule[:80]!r} can never finish)")


def rules_in(expression: Expression) -> Iterator[Rule]:
    match expression:
        case Rule():
            yield expression
        case Series(children) | Either(children):
            for child in children:
                yield from rules_in(child)
        case Times(part):
            yield from rules_in(part)


def _can_finish(expression: Expression, endless: Container[Rule]) -> bool:
    match expression:
        case Rule():
            return expression not in endless
        case Series(parts):
            return all(_can_finish(part, endless) for part in parts)
        case Either(options):
            return any(_can_finish(option, endless) for option in options)
        case Times(part, least):
            return least == 0 or _can_finish(part, endless)
    return True
