"""Look-ups in the text that a reply may copy from."""

import re
from collections.abc import Iterable

from socore._plugins.vocabulary import Vocabulary

_WORDS = re.compile(rb"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[\x80-\xff]+")
# What may stand between a field's name and its value: `total: 5`, `"total": 5`, `the total is 5`.
_LINK = rb"(?:[\"'*]*\s*[:=]\s*|\s+(?:is|are|was|were|of)\s+)[\"']?+(?![\s\[{])"
_MAX_KEY_WORDS = 8


class Source:
    """The prompt, then the reply so far. Look-ups ignore case."""

    def __init__(self, prompt: Iterable[int], vocabulary: Vocabulary) -> None:
        self.text = bytearray().join(
            b"\n" if t in vocabulary.special_ids else vocabulary.tokens[t] for t in prompt
        )
        self._prompt_length = len(self.text)
        self._folded = self.text.lower()
        self._names = self._folded.replace(b"_", b" ").replace(b"-", b" ")
        self._link = re.compile(_LINK)

    def set_reply(self, kept: int, data: bytes) -> None:
        """Keep `kept` bytes of the reply, and go on with `data`."""
        self.text[self._prompt_length + kept :] = data
        self._folded[self._prompt_length + kept :] = data.lower()

    def after(self, suffix: bytes, before: int) -> int | None:
        """Where the text goes on after the latest `suffix` that ends at least `before` bytes from its end."""
        start = self._folded.rfind(suffix.lower(), 0, len(self._folded) - before)
        return start + len(suffix) if start >= 0 else None

    def value_of(self, key: bytes, near: int) -> int | None:
        """Where the prompt gives a value for something named like `key`, from `near` on if possible."""
        words = [word.lower() for word in _WORDS.findall(key)[-_MAX_KEY_WORDS:]]
        if not words:
            return None
        for name in dict.fromkeys([b" ".join(words), b"".join(words), words[-1]]):
            for origin in dict.fromkeys([near, 0]):
                start = self._names.find(name, origin)
                while start >= 0:
                    link = self._link.match(self._folded, start + len(name), self._prompt_length)
                    if link and not self._names[start - 1 : start].isalnum():
                        return link.end()
                    start = self._names.find(name, start + 1)
        return None
