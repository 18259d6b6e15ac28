"""Look-ups in the text that a reply may copy from."""

from collections.abc import Iterable

from socore._plugins.vocabulary import Vocabulary


class Source:
    """The prompt, then the reply so far. Look-ups ignore case."""

    def __init__(self, prompt: Iterable[int], vocabulary: Vocabulary) -> None:
        self.text = bytearray().join(
            b"\n" if t in vocabulary.special_ids else vocabulary.tokens[t] for t in prompt
        )
        self._prompt_length = len(self.text)
        self._folded = self.text.lower()

    def set_reply(self, kept: int, data: bytes) -> None:
        """Keep `kept` bytes of the reply, and go on with `data`."""
        self.text[self._prompt_length + kept :] = data
        self._folded[self._prompt_length + kept :] = data.lower()

    def after(self, suffix: bytes, before: int) -> int | None:
        """Where the text goes on after the latest `suffix` that ends at least `before` bytes from its end."""
        start = self._folded.rfind(suffix.lower(), 0, len(self._folded) - before)
        return start + len(suffix) if start >= 0 else None
