"""The reply that the caller expects, as a history of drafts."""

_CONTEXTS = (32, 16, 6)
_LENGTH = 96


class Prediction:
    """Follows the predicted text, and finds its place in it again after the reply has differed."""

    def __init__(self, text: str) -> None:
        self._text = text.encode()
        self._reached = 0

    def continuation(self, written: bytes, *, settled: bool) -> bytes:
        """What follows `written`, which is `settled` if none of it is a guess."""
        end = len(written) if self._text.startswith(written) else self._find(written)
        if end is None:
            return b""
        if settled:
            self._reached = end
        return self._text[end : end + _LENGTH]

    def _find(self, written: bytes) -> int | None:
        for context in (written[-length:] for length in _CONTEXTS if length <= len(written)):
            for origin in (max(self._reached - len(context), 0), 0):
                if (start := self._text.find(context, origin)) >= 0:
                    return start + len(context)
        return None
