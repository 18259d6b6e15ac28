"""Puts a request's questions to the model, and corrects for its liking for some answers."""

import asyncio
import json
import math
from collections.abc import Sequence
from hashlib import blake2b

from attrs import define, evolve, field, frozen
from cachetools import LRUCache

from socore import CoreError, GenerationError, RouteRequest
from socore_decisions import prompts
from socore_decisions.probes import BALANCED, CONTENT_FREE, liking_for_yes, priors
from socore_decisions.questions import Image, Inquiry, Json, Outcome, Question
from socore_decisions.tasks import decide_by_task

_AT_ONCE = 16
_KEPT_PROBES = 8192
_SCORED_WHOLE = 16
"""The most options of which the server estimates none."""
_TINY = 1e-200


@define
class _Probe:
    lock: asyncio.Lock = field(factory=asyncio.Lock)
    probabilities: Sequence[float] | None = None


class Decider:
    """It keeps what probes gave. They are the same whoever asks first, so that changes no answer."""

    def __init__(self) -> None:
        self._probes: LRUCache[bytes, _Probe] = LRUCache(_KEPT_PROBES)

    async def decide(self, request: RouteRequest, inquiry: Inquiry) -> Outcome:
        if inquiry.model is None:
            model = (await request.call("/v1/models"))["data"][0]
        else:
            model = await request.call(f"/v1/models/{inquiry.model or ' '}")
        if model.get("task"):
            return await decide_by_task(request, inquiry)
        asker = _Asker(request, inquiry, model["id"], self._probes)
        # The engine reads a prefix once for all who wait for it, but each of them would decode its images.
        ahead = 1 if any(isinstance(piece, Image) for piece in inquiry.input) else 0
        answers = [await asker.answer(each) for each in inquiry.questions[:ahead]]
        try:
            async with asyncio.TaskGroup() as group:
                others = [group.create_task(asker.answer(each)) for each in inquiry.questions[ahead:]]
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        answers += [each.result() for each in others]
        cached = min(answer.cached_tokens for answer in answers)
        return Outcome(
            model=model["id"],
            probabilities=[answer.probabilities for answer in answers],
            input_tokens=cached + sum(answer.computed_tokens for answer in answers),
            cached_tokens=cached,
        )


@frozen
class _Answer:
    probabilities: Sequence[float]
    computed_tokens: int
    cached_tokens: int


@define
class _Asker:
    """For one request."""

    _request: RouteRequest
    _inquiry: Inquiry
    _model: str
    _probes: LRUCache[bytes, _Probe]
    _turns: asyncio.Semaphore = field(factory=lambda: asyncio.Semaphore(_AT_ONCE))
    _liking_for_yes: float | None = None

    async def answer(self, question: Question) -> _Answer:
        async with self._turns:
            return await (self._predicate if question.kind == "predicate" else self._choice)(question)

    async def _predicate(self, question: Question) -> _Answer:
        answer = await self._ask(question, prompts.predicate_prompt(question, self._inquiry.input))
        if self._liking_for_yes is None:
            probed = [await self._probe(question, prompts.predicate_prompt(*each)) for each in BALANCED]
            self._liking_for_yes = liking_for_yes(probed)
        yes, no = answer.probabilities
        return evolve(answer, probabilities=_normalised([yes, no * self._liking_for_yes]))

    async def _choice(self, question: Question) -> _Answer:
        content, texts = self._inquiry.input, prompts.choice_texts(question)
        first = prompts.options_go_first(question, content)
        probed = []
        for free in CONTENT_FREE:
            # The server estimates the unlikely among many options, and a prior has to be right for those too.
            weights = [1.0]
            for start in range(1, len(texts), _SCORED_WHOLE - 1):
                some = [texts[0], *texts[start : start + _SCORED_WHOLE - 1]]
                prompt = prompts.choice_prompt(question, (free,), some, options_first=first)
                common, *others = await self._probe(question, prompt)
                weights += [each / max(common, _TINY) for each in others]
            probed.append(_normalised(weights))
        return await self._ask(
            question, prompts.choice_prompt(question, content, texts, priors(probed), options_first=first)
        )

    async def _probe(self, question: Question, prompt: prompts.Prompt) -> Sequence[float]:
        # As with the server's other caches, one key learns nothing of what another has asked.
        owner = self._request.headers.get("authorization"), self._inquiry.cache_salt, self._model
        probe = self._probes.setdefault(blake2b(json.dumps([owner, prompt.chat]).encode()).digest(), _Probe())
        async with probe.lock:
            if probe.probabilities is None:
                probe.probabilities = (await self._ask(question, prompt)).probabilities
        return probe.probabilities

    async def _ask(self, question: Question, prompt: prompts.Prompt) -> _Answer:
        chat: Json = prompt.chat | {"model": self._model, "cache_salt": self._inquiry.cache_salt}
        try:
            reply = await self._request.call("/v1/chat/completions", chat)
        except CoreError as error:
            self._relocate(error, question, prompt)
            raise
        if question.kind == "predicate":
            probabilities = _yes_and_no(reply["choices"][0]["logprobs"]["content"], question)
        else:
            shares = reply["structured_output"]["confidence"]
            probabilities = [shares[text] for text in chat["structured_outputs"]["choice"]]
        cached = reply["usage"]["prompt_tokens_details"]["cached_tokens"]
        return _Answer(probabilities, reply["usage"]["prompt_tokens"] - cached, cached)

    def _relocate(self, error: CoreError, question: Question, prompt: prompts.Prompt) -> None:
        """Name the place in the client's request, in place of that in the chat request."""
        if param := error.param:
            whole = self._inquiry.input_param if param.startswith("messages") else question.param
            error.param = prompt.images.get(param.partition(".image_url")[0], whole)
            error.message = error.message.replace(f"`{param}`", f"`{error.param}`")


def _yes_and_no(tokens: Sequence[Json], question: Question) -> list[float]:
    """Add up the spellings of each. One that is not among the likeliest tokens counts as the last of them."""
    top = [
        (each["token"].strip().lower(), math.exp(max(each["logprob"], -100)))
        for token in tokens
        for each in token["top_logprobs"]
    ]
    totals = [sum(chance for text, chance in top if text == word) for word in ("yes", "no")]
    if not any(totals):
        raise GenerationError(
            f"The model answers `{question.param}` with neither yes nor no.", param=question.param
        )
    return [total or top[-1][1] for total in totals]


def _normalised(weights: Sequence[float]) -> list[float]:
    return [weight / sum(weights) for weight in weights]
