"""Look-ups in the text that a reply may copy from."""

from collections.abc import Iterable

from socore._plugins.vocabulary import Vocabulary

_FOLD = bytes(range(256)).lower().replace(b"\n", b" ")
_TRIES = 32


class History:
    """The prompt, then the reply so far. Look-ups ignore case, and take a line break for a space."""

    def __init__(self, prompt: Iterable[int], vocabulary: Vocabulary) -> None:
        self.text = bytearray().join(
            b"\n" if t in vocabulary.special_ids else vocabulary.tokens[t] for t in prompt
        )
        self._prompt_length = len(self.text)
        self._folded = self.text.translate(_FOLD)

    def set_reply(self, kept: int, data: bytes) -> None:
        """Keep `kept` bytes of the reply, and go on with `data`."""
        self.text[self._prompt_length + kept :] = data
        self._folded[self._prompt_length + kept :] = data.translate(_FOLD)

    def after(self, suffix: bytes, *, begins_word: bool = False) -> int | None:
        """Where the text goes on after the latest `suffix` that is not its very end."""
        folded, end = suffix.translate(_FOLD), len(self._folded) - 1
        for _ in range(_TRIES):
            if (start := self._folded.rfind(folded, 0, end)) < 0:
                break
            if not (begins_word and self._folded[start - 1 : start].isalnum()):
                return start + len(suffix)
            end = start + len(suffix) - 1
        return None
