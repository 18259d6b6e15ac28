"""Fixed text in a tool format or a tag, which may hold the model's special tokens."""

import re
from functools import lru_cache

from socore._plugins.constraint import Concat, Constraint, Literal, SpecialToken
from socore._plugins.vocabulary import Vocabulary


def fixed_text(text: str, vocabulary: Vocabulary) -> Constraint:
    """Match exactly `text`, with the text of a special token standing for that token."""
    ids, pattern = _special_tokens(vocabulary)
    return concat(
        *(SpecialToken(ids[part]) if part in ids else Literal(part) for part in pattern.split(text))
    )


def concat(*constraints: Constraint) -> Constraint:
    """Match each in turn, with the smallest tree: backends that compose nothing can still take one leaf."""
    parts: list[Constraint] = []
    for constraint in constraints:
        for part in constraint.parts if isinstance(constraint, Concat) else (constraint,):
            if isinstance(part, Literal) and parts and isinstance(parts[-1], Literal):
                parts[-1] = Literal(parts[-1].text + part.text)
            elif part != Literal(""):
                parts.append(part)
    if len(parts) > 1:
        return Concat(tuple(parts))
    return parts[0] if parts else Literal("")


@lru_cache(maxsize=4)
def _special_tokens(vocabulary: Vocabulary) -> tuple[dict[str, int], re.Pattern[str]]:
    usable = vocabulary.special_ids - set(vocabulary.end_ids)
    ids = {vocabulary.tokens[id_].decode(errors="replace"): id_ for id_ in usable if vocabulary.tokens[id_]}
    longest_first = sorted(ids, key=len, reverse=True)
    return ids, re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")
