"""Turns guessed text into the tokens that the model would write, as far as they are worth their rows."""

from collections.abc import Iterable, Sequence

from socore._engine.messages import Job
from socore._engine.reply.constrained import ConstrainedAnswer
from socore._engine.speculation.guess import PRIORS, Guess
from socore._engine.speculation.guesser import Guesser
from socore._engine.speculation.history import History
from socore._engine.speculation.precedents import Precedents, Rates
from socore._engine.writer import Allowance, Draft
from socore._plugins.vocabulary import Vocabulary

_PRIOR_WEIGHT = 6  # in tokens observed
_MEMORY, _SHARED_MEMORY = 0.95, 0.99  # a reply may turn from prose to copying, and back


class Drafter:
    """Drafts for one reply. Its chances start from those of the precedents."""

    def __init__(
        self,
        job: Job,
        prompt: Iterable[int],
        vocabulary: Vocabulary,
        answer: ConstrainedAnswer | None,
        precedents: Precedents,
    ) -> None:
        self.predicted = 0, 0
        """The tokens from the job's prediction that were accepted, and those that were rejected."""
        self._vocabulary = vocabulary
        self._constrained = self._answer = answer
        self._guesser = Guesser(job, History(prompt, vocabulary), precedents, guided=answer is not None)
        self._rates: Rates = {}
        self._shared_rates = precedents.rates

    def draft(self, text: bytes | bytearray, allowance: Allowance, lookahead: Sequence[int] = ()) -> Draft:
        """Draft what follows `text`. In a `lookahead` the model writes freely, so no grammar is asked."""
        self._answer = None if lookahead else self._constrained
        text = text + b"".join(self._vocabulary.tokens[token] for token in lookahead)
        guesses = self._guess(bytes(text), allowance)
        if not guesses:
            return Draft()
        if self._answer is None:
            return self._tokenize(guesses, allowance)
        with self._answer.guide.looking_ahead():
            return self._tokenize(guesses, allowance)

    def learn(self, kind: str, accepted: bool) -> None:
        for rates, memory in ((self._rates, _MEMORY), (self._shared_rates, _SHARED_MEMORY)):
            hits, tries = rates.get(kind, (0.0, 0.0))
            rates[kind] = (hits * memory + accepted, tries * memory + 1)
        if kind.startswith("predicted"):
            self.predicted = self.predicted[0] + accepted, self.predicted[1] + (not accepted)

    def _chance(self, kind: str) -> float:
        chance = PRIORS[kind.removesuffix("+")][kind.endswith("+")]
        for rates in (self._shared_rates, self._rates):
            hits, tries = rates.get(kind, (0.0, 0.0))
            chance = (hits + chance * _PRIOR_WEIGHT) / (tries + _PRIOR_WEIGHT)
        return chance

    def _guess(self, text: bytes, allowance: Allowance) -> list[Guess]:
        """Chain the first guesses that the grammar allows."""
        layout = self._guesser.follow(text)
        chain: list[Guess] = []
        tokens: list[int] = []
        ahead, chance = b"", 1.0
        # A piece more may add no token, but only complete the last one.
        while allowance.admits(len(tokens), chance):
            for guess in (not chain and self._forced()) or self._guesser.guesses(layout, ahead, self._chance):
                if not chain and not allowance.admits(1, self._chance(guess.kind)):
                    return []  # as on most steps of prose, which must not pay for tokenising
                longer = self._encode(ahead + guess.text)
                if longer != tokens and (self._answer is None or self._answer.guide.fits(longer)):
                    break
            else:
                break
            chain.append(guess)
            later = max(len(longer) - len(tokens) - 1, 0)
            chance *= self._chance(guess.kind) * self._chance(guess.kind + "+") ** later
            tokens, ahead = longer, ahead + guess.text
            layout = self._guesser.advance(layout, guess.text)
        return chain

    def _forced(self) -> list[Guess]:
        """Text that the grammar forces but the answer has not written, since the model may differ there."""
        tokens = self._answer.guide.forced_tokens() if self._answer else ()
        return (
            [Guess(b"".join(self._vocabulary.tokens[token] for token in tokens), "forced")] if tokens else []
        )

    def _tokenize(self, guesses: list[Guess], allowance: Allowance) -> Draft:
        """Walk the guessed text as generation would: a sampled token, then any that are forced."""
        text = b"".join(guess.text for guess in guesses)
        kinds_at = [kind for data, kind in guesses for kind in (kind, *[kind + "+"] * (len(data) - 1))]
        tokens: list[int] = []
        stops, kinds = [0], []
        encoded, position, chance = self._encode(text), 0, 1.0
        while encoded:
            end = position + len(self._vocabulary.tokens[encoded[0]])
            kind = min(dict.fromkeys(kinds_at[position:end]), key=self._chance)
            chance *= self._chance(kind)
            written = self._write(encoded[0]) if allowance.admits(len(tokens) + 1, chance) else None
            if not written or not allowance.admits(len(tokens) + len(written), chance):
                break
            tokens += written
            stops.append(len(tokens))
            kinds.append(kind)
            data = b"".join(self._vocabulary.tokens[token] for token in written)
            if not text.startswith(data, position):
                break
            position += len(data)
            same = encoded[: len(written)] == written
            encoded = encoded[len(written) :] if same else self._encode(text[position:])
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
