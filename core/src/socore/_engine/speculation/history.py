"""Look-ups in the text that a reply may copy from."""

import re
from collections.abc import Iterable
from itertools import accumulate

from socore._plugins.vocabulary import Vocabulary

_FOLD = bytes(range(256)).lower().replace(b"\n", b" ")
_TRIES = 32
_WORD = re.compile(rb"\w{1,32}")


class History:
    """The prompt, then the reply so far. A look-up that fails ignores case and line breaks."""

    def __init__(self, prompt: Iterable[int], vocabulary: Vocabulary) -> None:
        self.text = bytearray().join(
            b"\n" if t in vocabulary.special_ids else vocabulary.tokens[t] for t in prompt
        )
        self._vocabulary = vocabulary
        self._prompt_length = len(self.text)
        self._folded = self.text.translate(_FOLD)

    def set_reply(self, kept: int, data: bytes) -> None:
        """Keep `kept` bytes of the reply, and go on with `data`."""
        self.text[self._prompt_length + kept :] = data
        self._folded[self._prompt_length + kept :] = data.translate(_FOLD)

    def after(self, suffix: bytes, *, begins_word: bool = False) -> int | None:
        """Where the text goes on after the latest `suffix` that is not its very end."""
        for text, wanted in ((self.text, suffix), (self._folded, suffix.translate(_FOLD))):
            end = len(text) - 1
            for _ in range(_TRIES):
                if (start := text.rfind(wanted, 0, end)) < 0:
                    break
                if not begins_word or self._may_begin(start, start + len(suffix)):
                    return start + len(suffix)
                end = start + len(suffix) - 1
        return None

    def _may_begin(self, start: int, end: int) -> bool:
        """Whether a word that is no key begins at `start`, and has a token that ends at `end`."""
        if self.text[start - 1 : start].isalnum():
            return False
        if not (word := _WORD.match(self.text, start)):
            return True
        if self.text.startswith(b'":', word.end()):
            return False
        tokens = self._vocabulary.encode(word[0].decode()) if end < word.end() else None
        return not tokens or end - start in accumulate(len(self._vocabulary.tokens[t]) for t in tokens)
