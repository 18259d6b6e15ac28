"""Tokens and the bytes that they spell."""

from bisect import bisect_right


class TokenText:
    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.text = bytearray()
        self.offsets = [0]
        """Where each token starts, then the length of the text."""

    def append(self, token: int, data: bytes) -> None:
        self.tokens.append(token)
        self.text += data
        self.offsets.append(len(self.text))

    def write(self, token: int, data: bytes) -> bool:
        """Append a token if it may come next. In a plain text any may."""
        self.append(token, data)
        return True

    def rewind(self, count: int) -> None:
        """Keep the first `count` tokens."""
        del self.tokens[count:], self.text[self.offsets[count] :], self.offsets[count + 1 :]

    def tokens_before(self, length: int) -> int:
        """Count the tokens that lie wholly within the first `length` bytes."""
        return bisect_right(self.offsets, length) - 1
