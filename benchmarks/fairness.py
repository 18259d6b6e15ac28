"""Time a two-way choice behind a long prompt, and behind a request with many choices, on a running server."""

import argparse
import asyncio
import random
import statistics
import time
from typing import Any

import aiohttp

CHOICE = {"structured_outputs": {"choice": ["yes", "no"]}}
ARRIVALS = (0.2, 0.5, 0.8)
"""When the choices are sent, as shares of the time that the neighbour takes alone."""


async def seconds(session: aiohttp.ClientSession, body: dict[str, Any], delay: float = 0) -> float:
    await asyncio.sleep(delay)
    # A salt of its own keeps each request from the prefix cache.
    body = body | {"cache_salt": str(random.random())}
    start = time.perf_counter()
    async with session.post("/v1/completions", json=body, raise_for_status=True) as reply:
        await reply.read()
    return time.perf_counter() - start


async def run(args: argparse.Namespace) -> None:
    tokens = random.Random(0).choices(range(100, 20000), k=args.prompt)
    neighbours = {
        f"A prompt of {args.prompt} tokens": {"prompt": tokens, "max_tokens": 1},
        f"n of {args.n}": {"prompt": "Once", "n": args.n, "max_tokens": 64, "ignore_eos": True, "seed": 0},
    }
    choice = {"prompt": "Question: Is the sky blue on a clear day?\nAnswer: ", **CHOICE}
    async with aiohttp.ClientSession(args.url, timeout=aiohttp.ClientTimeout()) as session:
        await seconds(session, choice)
        print(f"The choice alone: {await seconds(session, choice):.2f} s")
        for name, body in neighbours.items():
            alone = await seconds(session, body)
            choices = (seconds(session, choice, share * alone) for share in ARRIVALS)
            shared, *waits = await asyncio.gather(seconds(session, body), *choices)
            print(
                f"{name}: {alone:.1f} s alone, and {shared:.1f} s with {len(waits)} choices beside it. "
                f"A choice took 1/{shared / statistics.median(waits):.0f} of that, "
                f"and 1/{shared / max(waits):.0f} at worst."
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--prompt", type=int, default=7000, metavar="TOKENS")
    parser.add_argument("-n", type=int, default=128)
    asyncio.run(run(parser.parse_args()))
