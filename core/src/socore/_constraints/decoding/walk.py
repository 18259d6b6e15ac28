"""A text's way through a backend's grammar and the key rules."""

import re
from functools import cached_property

from socore._constraints.decoding.key_order import KeyMatcher
from socore._constraints.decoding.prepared import Prepared, encode_bytes
from socore._constraints.decoding.repair.variants import shared_length
from socore._constraints.decoding.token_text import TokenText


class GrammarWalk(TokenText):
    """Gives every backend the same abilities, replaying the text where a matcher cannot roll back."""

    def __init__(self, prepared: Prepared) -> None:
        super().__init__()
        self.can_look_ahead = "rollback" in prepared.abilities
        self._prepared, self._vocabulary = prepared, prepared.vocabulary
        self._matcher = prepared.grammar.matcher()
        self._keys = KeyMatcher(prepared.key_rules) if prepared.key_rules else None

    def step(self, token: int) -> bool:
        """Advance by `token`, or return False and stay unchanged."""
        if self._keys and not self._keys.accept(token):
            return False
        if not self._matcher.accept(token):
            if self._keys:
                self._keys.rewind(len(self.tokens))
            return False
        self.append(token, self._vocabulary.tokens[token])
        return True

    def rewind(self, count: int) -> None:
        extra = len(self.tokens) - count
        if extra <= 0:
            return
        super().rewind(count)
        if self._keys:
            self._keys.rewind(count)
        if self.can_look_ahead:
            self._matcher.rollback(extra)
        else:
            self._matcher = self._prepared.grammar.matcher()
            for token in self.tokens:
                self._matcher.accept(token)


class Probe:
    """Asks the grammar about one text after another, going back only as far as they differ."""

    def __init__(self, prepared: Prepared) -> None:
        self._prepared = prepared

    def writable(self, text: bytes) -> bool:
        """Whether a reply may begin with `text`."""
        walk, tokens = self._walk, self._encode(text)
        walk.rewind(shared_length(walk.tokens, tokens))
        return all(map(walk.step, tokens[len(walk.tokens) :]))

    @cached_property
    def _walk(self) -> GrammarWalk:
        """Most replies never need one."""
        return GrammarWalk(self._prepared)

    def _encode(self, text: bytes) -> list[int]:
        vocabulary = self._prepared.vocabulary
        named = {vocabulary.tokens[token]: token for token in self._prepared.special_ids}
        parts = re.split(b"(%s)" % b"|".join(map(re.escape, named)), text) if named else [text]
        encoded = ([named[part]] if part in named else encode_bytes(vocabulary, part) for part in parts)
        return [token for tokens in encoded for token in tokens]
