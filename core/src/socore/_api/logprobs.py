"""Log-probabilities in the two shapes that OpenAI's routes give them."""

from collections.abc import Sequence

from socore._api.wire import Json
from socore._engine.messages import Token
from socore._plugins.vocabulary import Vocabulary

_FLOOR = -9999.0  # JSON has no infinity.


def chat_logprobs(tokens: Sequence[Token], vocabulary: Vocabulary) -> Json:
    def entry(id_: int, logprob: float | None) -> Json:
        data = vocabulary.tokens[id_]
        return {"token": _token_text(data), "logprob": _finite(logprob), "bytes": list(data)}

    content = [
        entry(token.id, token.logprob) | {"top_logprobs": [entry(*other) for other in token.top]}
        for token in tokens
    ]
    return {"content": content, "refusal": None}


class CompletionLogprobs:
    """Describes one choice piece by piece, counting characters for `text_offset`."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._bytes = vocabulary.tokens
        self._offset = 0

    def describe(self, tokens: Sequence[Token]) -> Json:
        """A token with no log-probability is the first of a prompt, which nothing predicts."""
        offsets = []
        for token in tokens:
            offsets.append(self._offset)
            self._offset += sum(byte & 0xC0 != 0x80 for byte in self._bytes[token.id])  # UTF-8 lead bytes
        return {
            "tokens": [_token_text(self._bytes[token.id]) for token in tokens],
            "token_logprobs": [None if token.logprob is None else _finite(token.logprob) for token in tokens],
            "top_logprobs": [None if token.logprob is None else self._top(token) for token in tokens],
            "text_offset": offsets,
        }

    def _top(self, token: Token) -> dict[str, float]:
        alternatives = (*token.top, (token.id, token.logprob))
        return {_token_text(self._bytes[id_]): _finite(logprob) for id_, logprob in alternatives}


def _finite(logprob: float | None) -> float:
    return logprob if logprob is not None and logprob > _FLOOR else _FLOOR


def _token_text(data: bytes) -> str:
    """A token that is only part of a character is written as OpenAI writes it, so that no two look alike."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return "bytes:" + "".join(f"\\x{byte:02x}" for byte in data)
