"""The hooks of a policy. Each has a default that does nothing."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from socore._constraints.decoding.bitmask import Mask
from socore._constraints.decoding.json_place import JsonPlace
from socore._engine.messages import Token
from socore._engine.reply.actions import Actions
from socore._engine.reply.view import ReplyView


class Sampled(NamedTuple):
    """A token that was drawn with no grammar's mask, so that it shows what the model meant."""

    token: Token
    mask: Mask
    """What the grammar allows here. It is empty at a dead end."""
    refused: bool
    """Whether the constraint bars the token's text, and not just a repair or this way to tokenise it."""


class Policy:
    """A rule for one reply. Whatever it remembers about a place in the text must be a note in `reply`.

    The `on_` hooks are asked in the order of the policies, until one of them yields an action.
    """

    def __init__(self, reply: ReplyView) -> None:
        self.reply = reply

    def on_start(self) -> Actions[None]:
        """Before the first token."""
        yield from ()

    def on_sample(self, sampled: Sampled) -> Actions[None]:
        """If no policy acts, the token is written, or drawn again if its mask does not allow it."""
        yield from ()

    def on_token(self, before: JsonPlace | None) -> Actions[None]:
        """After a token is written, by whomever, at the place `before`."""
        yield from ()

    def on_finish(self) -> Actions[None]:
        """Before the answer ends, on a background thread. It ends only if no policy acts."""
        yield from ()

    def on_limit(self) -> Actions[None]:
        """When `max_tokens` is reached."""
        yield from ()

    def narrow(self, mask: Mask) -> Mask | None:
        """A part of the grammar's mask to keep the next token within. The first policy that has one wins."""
        return None

    def probe_mask(self, ahead: bytes) -> Mask | None:
        """Disallowed tokens that are still sampled after the draft `ahead`, to see what the model means."""
        return None

    def needs_top_logprobs(self, ahead: Sequence[int]) -> bool:
        """Whether the token after these drafted ones must come with its alternatives."""
        return False

    def limit_forced(self, tokens: Iterator[int]) -> Iterator[int]:
        """Those of the tokens that the grammar forces next which need not be sampled."""
        return tokens

    def awaits_next_token(self) -> bool:
        """Whether to sample once more, though the grammar allows only the end."""
        return False

    def beside_forward_pass(self) -> None:
        """Do slow work that changes only notes, on the thread that fills the masks."""

    def hold(self) -> int | None:
        """The first byte that this policy may still change, which a stream must not send."""
        return None


def earliest_hold(policies: Iterable[Policy]) -> int:
    """The first byte that any of the policies may still change. `Repair` always names one."""
    return min(hold for policy in policies if (hold := policy.hold()) is not None)
