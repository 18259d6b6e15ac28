"""From a request's sampling fields to the engine's jobs."""

from collections.abc import Sequence
from typing import Any

from socore._api.requests import SamplingRequest
from socore._api.runtime import Runtime
from socore._api.wire import refuse
from socore._engine.messages import Job, Sampling
from socore._errors import RequestError

MAX_STOP_LENGTH = 1024

_NEUTRAL = {"temperature": 1.0, "top_p": 1.0, "top_k": 0, "min_p": 0.0, "repetition_penalty": 1.0}
_GREEDY_BELOW = 1e-5  # A smaller temperature would overflow the logits.


def job_template(runtime: Runtime, request: SamplingRequest, logprobs: int | None) -> Job:
    """Check the fields that do not depend on the prompt, and return a job that still lacks it."""
    limits = runtime.frontend
    check_limit("n", request.n, limits.max_n, "choices", "--max-n")
    if request.best_of not in (None, request.n):
        refuse("best_of", "is not supported unless it equals `n`", "unsupported_parameter")
    stop = [request.stop] if isinstance(request.stop, str) else request.stop or []
    check_limit("stop", len(stop), limits.max_stop_strings, "strings", "--max-stop-strings")
    if not all(0 < len(text) <= MAX_STOP_LENGTH for text in stop):
        refuse("stop", f"must hold strings of 1 to {MAX_STOP_LENGTH} characters")
    prediction = request.prediction.text if request.prediction else ""
    check_limit(
        "prediction",
        len(prediction),
        runtime.engine.context * runtime.longest_token,
        "characters",
        "--max-model-len",
    )
    return Job(
        prompt=(),
        max_tokens=0,
        sampling=_sampling(runtime, request, logprobs),
        min_tokens=request.min_tokens,
        stop=tuple(stop),
        stop_token_ids=frozenset(token_ids(runtime, request.stop_token_ids, "stop_token_ids")),
        ignore_eos=request.ignore_eos,
        stream=request.stream,
        cache_salt=request.cache_salt,
        request=object(),
        priority=request.priority,
        prediction=prediction,
    )


def check_limit(param: str, count: int, limit: int, unit: str, flag: str) -> None:
    if count > limit:
        refuse(param, f"comes to {count} {unit}, above the limit of {limit} ({flag})", "limit_exceeded")


def token_ids(runtime: Runtime, ids: Sequence[int], param: str) -> tuple[int, ...]:
    size = len(runtime.vocabulary.tokens)
    if ids and not 0 <= min(ids) <= max(ids) < size:
        refuse(param, f"must hold token ids from 0 to {size - 1}")
    return tuple(ids)


def check_text_length(runtime: Runtime, characters: int, param: str) -> None:
    """Refuse text that could not fit however it was tokenised, without the seconds that takes."""
    fewest_tokens = characters // runtime.longest_token
    if fewest_tokens > runtime.engine.context:
        raise _too_long(runtime, f"the prompt has at least {fewest_tokens} tokens", param)


def room_after(runtime: Runtime, prompt: Sequence[int], param: str, needed: int = 1) -> int:
    """Return how many tokens the context has left after `prompt`, which must be `needed` or more."""
    if not prompt:
        refuse(param, "must not be empty")
    room = runtime.engine.context - len(prompt)
    if room < needed:
        detail = f"the prompt has {len(prompt)} tokens, and {needed} more must fit after it"
        raise _too_long(runtime, detail, param)
    return room


def _too_long(runtime: Runtime, detail: str, param: str) -> RequestError:
    # Clients recognise this error by its first words.
    return RequestError(
        f"This model's maximum context length is {runtime.engine.context} tokens (--max-model-len). "
        f"However, {detail}.",
        param=param,
        code="context_length_exceeded",
    )


def _sampling(runtime: Runtime, request: SamplingRequest, logprobs: int | None) -> Sampling:
    given = {name: value for name in _NEUTRAL if (value := getattr(request, name)) is not None}
    values: dict[str, Any] = {**_NEUTRAL, **runtime.tokenizer.generation_defaults, **given}
    if values["temperature"] < _GREEDY_BELOW or values["top_p"] == 0:
        values |= {"temperature": 0.0, "top_p": 1.0}
    if not 0 < values["top_k"] < len(runtime.vocabulary.tokens):
        values["top_k"] = 0
    allowed = request.allowed_token_ids
    if allowed == []:
        refuse("allowed_token_ids", "must not be empty")
    return Sampling(
        **values,
        # As in vLLM and llama.cpp, -1 asks for no seed.
        seed=runtime.seeds.getrandbits(63) if request.seed in (None, -1) else request.seed % 2**63,
        presence_penalty=request.presence_penalty,
        frequency_penalty=request.frequency_penalty,
        logit_bias=_logit_bias(runtime, request),
        allowed_token_ids=token_ids(runtime, allowed, "allowed_token_ids") if allowed else None,
        logprobs=logprobs,
    )


def _logit_bias(runtime: Runtime, request: SamplingRequest) -> dict[int, float]:
    try:
        bias = {int(token): value for token, value in request.logit_bias.items()}
    except ValueError:
        refuse("logit_bias", "must have token ids as its keys")
    token_ids(runtime, list(bias), "logit_bias")
    return bias
