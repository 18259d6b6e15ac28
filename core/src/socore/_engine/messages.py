"""The plain data that goes into the engine's thread and comes out of it."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from hashlib import blake2b
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from attrs import field, frozen

from socore._config.settings import OnOverride
from socore._constraints.decoding.quotes.source import Source
from socore._errors import CoreError
from socore._plugins.images import ImageSpan
from socore._plugins.runner import Pick

if TYPE_CHECKING:
    from socore._constraints.decoding.prepared import Prepared


@frozen(kw_only=True)
class Sampling:
    """Values that the api layer has checked, and filled in from the model's defaults."""

    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    seed: int = 0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    repetition_penalty: float = 1.0
    logit_bias: Mapping[int, float] = field(factory=dict)
    allowed_token_ids: tuple[int, ...] | None = None
    logprobs: int | None = None
    """How many alternatives to report with each token. None reports no log-probabilities."""


@frozen(kw_only=True)
class Thinking:
    """The reply begins as free thinking. The answer, and any constraint, starts after `end`."""

    start: str
    end: str
    opened: bool
    """Whether the prompt has written `start`. If not, an unconstrained reply may skip its thinking."""
    budget: int | None = None
    before_answer: tuple[int, ...] = ()
    """The tokens that follow `end`, if not a blank line."""


@frozen(kw_only=True, eq=False)
class Job:
    """One choice of one request. The prompt is not empty, and fits the context with `max_tokens`."""

    prompt: tuple[int, ...]
    max_tokens: int
    images: tuple[ImageSpan, ...] = ()
    sampling: Sampling = Sampling()
    choice: int = 0
    min_tokens: int = 0
    stop: tuple[str, ...] = ()
    stop_token_ids: frozenset[int] = frozenset()
    ignore_eos: bool = False
    constraint: Prepared | None = None
    finish_within_budget: bool = False
    on_override: OnOverride = "auto"
    confidence: bool = False
    """Rate each leaf of the JSON in the reply, or each option of its choice."""
    decide: bool = False
    """Write the likeliest whole option of a choice, and of each enum."""
    priors: Mapping[str, Mapping[str, float]] = field(factory=dict)
    """What to divide each option's probability by, by JSON pointer."""
    room: int = 0
    """How many tokens the context has after the prompt. A lookahead may go beyond `max_tokens`."""
    source: Source | None = None
    """What the values with `x-quote` are quotes of."""
    prompt_text: Source = field(factory=lambda: Source([]))
    """What the caller wrote, from which the model may copy a value. It has the request's locale."""
    prefill: str = ""
    """The end of the prompt, which counts towards the constraint if it begins a valid answer."""
    call_triggers: tuple[bytes, ...] = ()
    """How a tool call begins, where the reply is either calls or a constrained answer."""
    thinking: Thinking | None = None
    stream: bool = False
    """Without it, the whole reply comes in one `Delta` at the end."""
    strip_leading_space: bool = False
    """Drop the space with which a SentencePiece model begins unconstrained text."""
    cache_salt: str = ""
    adapter: str | None = None
    request: Hashable = None
    """The same for the jobs of one request, which share its claim to batch slots."""
    priority: int = 0
    """A lower one goes first."""
    prediction: str = ""
    script: tuple[int, ...] = ()
    """Score these tokens instead of generating: they come back with their log-probabilities."""

    @property
    def cache_key(self) -> bytes:
        """Jobs that differ in it share nothing that was computed."""
        return blake2b(repr((self.cache_salt, self.adapter)).encode()).digest()


@frozen
class Token:
    """A generated token. Under a constraint its log-probability is taken after the mask, and 0 if forced."""

    id: int
    logprob: float | None = None
    top: tuple[tuple[int, float], ...] = ()
    unmasked: Pick | None = field(default=None, eq=False)
    """The same token as the model rated it with no mask. None if it was not drawn."""

    @classmethod
    def certain(cls, token: int, logprobs: int | None) -> Token:
        return cls(token) if logprobs is None else cls(token, 0.0, ((token, 0.0),)[:logprobs])


class DocumentReport(NamedTuple):
    """One JSON value of a reply, such as a call's arguments, or else a whole reply that is not JSON."""

    start: int
    """In the bytes of the reply."""
    overridden: tuple[str, ...]
    overrides: Mapping[str, Mapping[str, str]] = {}
    """The reason and the model's own text, for the values that are overridden or were left out for one."""
    confidence: Mapping[str, float] = {}
    options: Mapping[str, Mapping[str, float]] = {}
    sources: Mapping[str, Mapping[str, int | None]] = {}
    left_out: tuple[str, ...] = ()


@frozen(kw_only=True)
class Delta:
    """Output that will not be taken back."""

    text: str = ""
    reasoning: str = ""
    tokens: tuple[Token, ...] = ()
    """The answer's tokens, without the thinking or an end token."""


@frozen(kw_only=True)
class Finished:
    reason: Literal["stop", "length"]
    completion_tokens: int
    stop: str | None = None
    """The stop string that ended the job."""
    reasoning_tokens: int = 0
    cached_tokens: int = 0
    forward_passes: int = 0
    repairs: int = 0
    predicted: tuple[int, int] = (0, 0)
    """The tokens drafted from the job's prediction that were accepted, and those that were rejected."""
    steered: bool = False
    """`finish_within_budget` wrote the ending."""
    unchecked: bool = False
    """The second check did not cover the whole text."""
    documents: tuple[DocumentReport, ...] = ()
    first_token_at: float | None = None
    """By `time.monotonic`."""


@frozen
class Failed:
    error: CoreError


Event: TypeAlias = Delta | Finished | Failed
"""A job gives any number of `Delta`s, then `Finished` or `Failed`. An aborted job just falls silent."""


@frozen(kw_only=True)
class Stats:
    """The engine's gauges, and its counters since it started."""

    waiting: int
    running: int
    kv_usage: float
    """The share of blocks that sequences hold, from 0 to 1."""
    steps: int
    forced_tokens: int
    drafted_tokens: int
    accepted_tokens: int
    preemptions: int
    mask_seconds: float
