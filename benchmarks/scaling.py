"""Show how one request's time grows with its prompt, its output and its schema, and what a new schema costs.

core serve HuggingFaceTB/SmolLM2-135M-Instruct &
python benchmarks/scaling.py --url http://127.0.0.1:8000
"""

import argparse
import json
import statistics
import time
import urllib.request
import uuid
from collections.abc import Callable
from typing import Any

Body = dict[str, Any]


def ask(text: str, schema: Body, **fields: Any) -> Body:
    """A salt of its own keeps every request out of the prefix cache."""
    return {
        "messages": [{"role": "user", "content": text}],
        "structured_outputs": {"json": schema},
        "temperature": 0,
        "cache_salt": uuid.uuid4().hex,
        **fields,
    }


def record(properties: Body, new: bool = False) -> Body:
    """A title changes what the compile cache sees, and nothing that the model does."""
    title = {"title": uuid.uuid4().hex} if new else {}
    return {"type": "object", "properties": properties, "required": list(properties), **title}


def long_prompt(size: int) -> Body:
    return ask("The tide came in, and the boats rose with it. " * (size // 12), {"type": "boolean"})


def long_output(size: int) -> Body:
    return ask("Tell a story.", {"type": "string", "minLength": 100 * size}, max_tokens=size)


def wide_schema(size: int) -> Body:
    return ask(
        "Fill in.", record({f"field_{n}": {"type": "string"} for n in range(size)}, True), max_tokens=1
    )


def extraction(new: bool) -> Body:
    fields = {name: {"type": "string"} for name in ("vessel", "port", "cargo", "arrival")}
    text = "As JSON. Vessel: Northern Star. Port: Bergen. Cargo: dried fish. Arrival: 2031-04-02."
    return ask(text, record(fields, new), max_tokens=100)


# How many rounds to run, and two requests to compare.
PAIRS: list[tuple[int, dict[str, Callable[[], Body]]]] = [
    (3, {"Short prompt": lambda: long_prompt(300), "Long prompt": lambda: long_prompt(3000)}),
    (3, {"Short output": lambda: long_output(50), "Long output": lambda: long_output(500)}),
    (
        9,
        {
            "New schema of 50 keys": lambda: wide_schema(50),
            "New schema of 500 keys": lambda: wide_schema(500),
        },
    ),
    (41, {"Cached schema": lambda: extraction(new=False), "Never-seen schema": lambda: extraction(new=True)}),
]


def timed(url: str, body: Body) -> tuple[float, Body]:
    request = urllib.request.Request(
        f"{url}/v1/chat/completions", json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    start = time.perf_counter()
    with urllib.request.urlopen(request) as reply:
        usage = json.load(reply)["usage"]
    return time.perf_counter() - start, usage


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--url", required=True)
    url = parser.parse_args().url
    print("| Request | Tokens in | Tokens out | Median (ms) |\n|---|---|---|---|")
    for count, pair in PAIRS:
        # In turn, so that a machine that drifts does so for both.
        rounds = [[timed(url, make()) for make in pair.values()] for _ in range(count)]
        for name, runs in zip(pair, zip(*rounds, strict=True), strict=True):
            usage, median = runs[-1][1], 1000 * statistics.median(seconds for seconds, _ in runs)
            print(f"| {name} | {usage['prompt_tokens']} | {usage['completion_tokens']} | {median:.0f} |")


if __name__ == "__main__":
    main()
