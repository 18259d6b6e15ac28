"""The figures of one run."""

import math
from collections.abc import Sequence
from statistics import median
from typing import Any

from socore_bench.client import Answer
from socore_bench.workload import Row


def summarise(rows: Sequence[Row], answers: Sequence[Answer], seconds: float) -> dict[str, Any]:
    """A figure that the workload or the server gives no ground for is None."""
    verdicts = [row.judge(answer) for row, answer in zip(rows, answers, strict=True)]
    valid = sum(verdict.valid for verdict in verdicts)
    right, given, expected = map(sum, zip(*(verdict.tally for verdict in verdicts), strict=True))
    exact, _, fields = map(sum, zip(*(verdict.exact for verdict in verdicts), strict=True))
    answered = [answer for answer in answers if not answer.error]
    latencies = [answer.latency for answer in answered]
    first_tokens = [answer.first_token for answer in answered if answer.first_token is not None]
    tokens, passes = _total(answered, "completion_tokens"), _total(answered, "forward_passes")
    return {
        "requests": len(rows),
        "valid": valid,
        "errors": len(answers) - len(answered),
        "seconds": seconds,
        "valid_records_per_second": valid / seconds,
        "right": 2 * right / (given + expected) if given + expected else None,
        "fields_right": exact / fields if fields else None,
        "output_tokens": tokens,
        "output_tokens_per_second": None if tokens is None else tokens / seconds,
        "first_token_median": median(first_tokens) if first_tokens else None,
        "first_token_p99": _p99(first_tokens),
        "latency_median": median(latencies) if latencies else None,
        "latency_p99": _p99(latencies),
        "forward_passes_per_token": passes / tokens if tokens and passes is not None else None,
    }


def _total(answers: Sequence[Answer], key: str) -> int | None:
    if not answers or any(answer.usage.get(key) is None for answer in answers):
        return None
    return sum(int(answer.usage[key]) for answer in answers)


def _p99(values: Sequence[float]) -> float | None:
    """By nearest rank, so it is the slowest of up to 99 requests."""
    return sorted(values)[math.ceil(0.99 * len(values)) - 1] if values else None
