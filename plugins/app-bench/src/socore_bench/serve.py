"""`core bench serve`: time any OpenAI-compatible server on a file of chat requests."""

import argparse
import json
import sys
from typing import Any

from socore import ConfigError
from socore.app import format_table

_FIGURES = {
    "valid_records_per_second": ("valid records/s", ".2f"),
    "right": ("right (F1)", ".3f"),
    "fields_right": ("fields right", ".3f"),
    "output_tokens_per_second": ("output tokens/s", ".1f"),
    "first_token_median": ("time to first token, median (s)", ".3f"),
    "first_token_p99": ("time to first token, p99 (s)", ".3f"),
    "latency_median": ("latency, median (s)", ".3f"),
    "latency_p99": ("latency, p99 (s)", ".3f"),
    "forward_passes_per_token": ("forward passes per token", ".3f"),
    "requests": ("requests", "d"),
    "valid": ("valid", "d"),
    "errors": ("errors", "d"),
    "clients": ("clients", "d"),
    "seconds": ("seconds", ".2f"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Each line of FILE has `messages`, and may have `schema` or `tools` and `tool_choice`, `expected` "
        "or `accepted`, and `max_tokens`. A valid record is finished and fits its schema, or its tool's."
    )
    add = parser.add_argument
    add(
        "--url",
        default="http://127.0.0.1:8000",
        help="With or without /v1. (default: %(default)s)",
    )
    add("--data", required=True, metavar="FILE", help="The requests, as JSON lines.")
    add("--clients", type=int, default=1, metavar="N", help="Requests in flight at once. (default: 1)")
    add("--offset", type=int, default=0, metavar="N", help="Skip this many rows.")
    add("--limit", type=int, metavar="N", help="Send at most this many rows.")
    add("--max-tokens", type=int, default=192, metavar="N", help="For rows that set none. (default: 192)")
    add("--model", help="The model's name. Unset, the first that the server lists.")
    add("--api-key", metavar="KEY", help="A bearer key for the server.")
    add("--extra-body", type=_json_object, default={}, metavar="JSON", help="More fields for every request.")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="For one request. (default: 600)")
    add(
        "--stream",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="Stream the replies, which the time to first token needs.",
    )
    add("--json", action="store_true", help="Print JSON.")


def run(namespace: argparse.Namespace) -> int:
    import asyncio

    from socore_bench.client import Target, time_requests
    from socore_bench.figures import summarise
    from socore_bench.workload import read_rows, warm_up_request

    for name, least in (("clients", 1), ("offset", 0), ("limit", 1), ("max_tokens", 1)):
        if (value := getattr(namespace, name)) is not None and value < least:
            raise ConfigError(f"--{name.replace('_', '-')} must be at least {least}, not {value}.")
    rows = read_rows(namespace.data)[namespace.offset :][: namespace.limit]
    if not rows:
        raise ConfigError(f"{namespace.data} has no rows from offset {namespace.offset} on.")
    common = {"temperature": 0, "max_tokens": namespace.max_tokens}
    bodies = [
        common | body | namespace.extra_body for body in (warm_up_request(rows), *(row.body for row in rows))
    ]
    target = Target(namespace.url, namespace.model, namespace.api_key, namespace.timeout, namespace.stream)
    seconds, answers = asyncio.run(time_requests(target, bodies[0], bodies[1:], namespace.clients))
    for row, answer in zip(rows, answers, strict=True):
        if answer.error:
            print(f"{row.place}: {answer.error}", file=sys.stderr)
    figures = summarise(rows, answers, seconds) | {"clients": namespace.clients}
    print(json.dumps(figures, indent=2) if namespace.json else _report(figures))
    return 1 if figures["errors"] == len(rows) else 0


def _json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"is not JSON: {error}") from None
    if not isinstance(value, dict):
        raise argparse.ArgumentTypeError("must be a JSON object")
    return value


def _report(figures: dict[str, Any]) -> str:
    known = [(figures[key], *style) for key, style in _FIGURES.items() if figures[key] is not None]
    return format_table([[label, format(value, spec)] for value, label, spec in known])
