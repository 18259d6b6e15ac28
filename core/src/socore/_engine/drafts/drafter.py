"""Turns guessed text into the tokens that the model would write, as far as they are worth their rows."""

from collections.abc import Iterable

from socore._constraints.prepared import Prepared
from socore._engine.drafts.guesses import Guess, Guesser
from socore._engine.drafts.source import Source
from socore._engine.guided import GuidedAnswer
from socore._engine.writer import Draft
from socore._plugins.vocabulary import Vocabulary

# The chance that a token is accepted, before this reply has shown its own: for the token that begins a
# guess, and for each later token of it.
_PRIORS = {
    "skeleton": (0.96, 0.98),
    "style": (0.6, 0.9),
    "key": (0.92, 0.95),
    "another item": (0.6, 0.9),
    "named": (0.8, 0.95),
    "named rest": (0.9, 0.95),
    "named end": (0.9, 0.9),
    "number end": (0.4, 0.9),
    "long repeat": (0.75, 0.85),
    "repeat": (0.5, 0.75),
    "short repeat": (0.3, 0.65),
    "repeat end": (0.6, 0.9),
}
_PRIOR_WEIGHT = 4  # in tokens observed
_MEMORY = 0.95  # a reply may turn from prose to copying, and back
_LONGEST = 32


class Drafter:
    """Drafts for one reply, and learns from that reply alone."""

    def __init__(
        self,
        prompt: Iterable[int],
        vocabulary: Vocabulary,
        answer: GuidedAnswer | None,
        prepared: Prepared | None,
    ) -> None:
        self._vocabulary = vocabulary
        self._answer = answer
        self._guesser = Guesser(
            Source(prompt, vocabulary), prepared.constraint if answer and prepared else None
        )
        self._seen: dict[str, tuple[float, float]] = {}  # accepted, tried

    def draft(self, text: bytes | bytearray, rows: int, odds: float) -> Draft:
        """Draft at most `rows` tokens after `text`, while the chance of getting so far is `odds` or more."""
        rows = min(rows, _LONGEST)
        guesses = self._guess(bytes(text), rows, odds)
        if not guesses:
            return Draft()
        if self._answer is None:
            return self._spell(guesses, rows, odds)
        with self._answer.guide.looking_ahead():
            return self._spell(guesses, rows, odds)

    def learn(self, kind: str, accepted: bool) -> None:
        hits, tries = self._seen.get(kind, (0.0, 0.0))
        self._seen[kind] = (hits * _MEMORY + accepted, tries * _MEMORY + 1)

    def _chance(self, kind: str) -> float:
        hits, tries = self._seen.get(kind, (0.0, 0.0))
        prior = _PRIORS[kind.removesuffix("+")][kind.endswith("+")]
        return (hits + prior * _PRIOR_WEIGHT) / (tries + _PRIOR_WEIGHT)

    def _guess(self, text: bytes, rows: int, odds: float) -> list[Guess]:
        """Chain the first guesses that the grammar allows."""
        cursor = self._guesser.follow(text)
        chain: list[Guess] = []
        tokens: list[int] = []
        ahead, chance = b"", 1.0
        # One guess more than will be used, since a token may span two. Pieces tokenise less tightly apart.
        while chance >= odds * 0.8 and len(tokens) < 2 * rows:
            for guess in self._guesser.guesses(cursor, ahead):
                more = self._encode(guess.text)
                if more and (self._answer is None or self._answer.guide.fits(tokens + more)):
                    break
            else:
                break
            chain.append(guess)
            tokens += more
            ahead += guess.text
            chance *= self._chance(guess.kind)
            cursor = self._guesser.advance(cursor, guess.text)
        return chain

    def _spell(self, guesses: list[Guess], rows: int, odds: float) -> Draft:
        """Walk the guessed text as generation would: a sampled token, then any that are forced."""
        text = b"".join(guess.text for guess in guesses)
        kinds_at = [kind for data, kind in guesses for kind in (kind, *[kind + "+"] * (len(data) - 1))]
        tokens: list[int] = []
        stops, kinds = [0], []
        spelling, position, chance = self._encode(text), 0, 1.0
        while spelling:
            end = position + len(self._vocabulary.tokens[spelling[0]])
            kind = min(dict.fromkeys(kinds_at[position:end]), key=self._chance)
            chance *= self._chance(kind)
            written = self._write(spelling[0]) if chance >= odds else None
            if not written or len(tokens) + len(written) > rows:
                break
            tokens += written
            stops.append(len(tokens))
            kinds.append(kind)
            data = b"".join(self._vocabulary.tokens[token] for token in written)
            if not text.startswith(data, position):
                break
            position += len(data)
            same = spelling[: len(written)] == written
            spelling = spelling[len(written) :] if same else self._encode(text[position:])
        return Draft(tokens, stops, kinds)

    def _write(self, token: int) -> list[int] | None:
        """Step over `token` and what it forces. None if no row of logits would follow them."""
        if self._answer is None:
            return [token]
        guide = self._answer.guide
        if not guide.step(token):
            return None
        forced = list(self._answer.forced_tokens())
        return [token, *forced] if all(map(guide.step, forced)) and not guide.exhausted() else None

    def _encode(self, text: bytes) -> list[int]:
        """Tokenise `text` up to its first broken character."""
        return self._vocabulary.encode(text.decode(errors="replace").partition("\ufffd")[0])
