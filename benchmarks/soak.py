"""Soak a server in constraints, never-seen schemas, bad input, long prompts and disconnects, and judge it.

It starts its own server, with small caches so that they fill early, unless it is given --url and --pid.
"""

import argparse
import asyncio
import io
import json
import random
import re
import statistics
import sys
import time
import urllib.request
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import aiohttp
import jsonschema
import psutil
from attrs import define, field, frozen

sys.path.insert(0, str(Path(__file__).parent.parent))

from tests.live import PATIENCE, running_server

SMALL_CACHES = ("--kv-cache-memory-bytes", "256M", "--structured-outputs-config.compile_cache_size", "2M")
MEMORY_GROWTH = 0.03
"""How far the last quarter of a run may lie above the third and still count as flat."""
SHORTEST_FOR_MEMORY = 120
SLOWEST_HEALTH = 0.25
UNBOUNDED = 10**6
BURST, BURST_SECONDS = 100, 60
WORDS = "amber birch cedar delta ember fjord grove heron inlet jetty kelp larch".split()  # noqa: SIM905
BAD_FIELDS = (
    {"messages": "none"},
    {"temperature": True},
    {"guided_regex": "(open"},
    {"guided_json": {"type": "colour"}},
    {"guided_json": {"$ref": "#/$defs/gone"}},
    {"guided_grammar": "root ::= undefined"},
    {"structured_outputs": {"choise": ["a"]}},
    {"max_tokens": 10**9},
)


@frozen
class Case:
    kind: str
    fields: dict
    valid: Callable[[str], object] = lambda text: True


def random_value(rng: random.Random, depth: int) -> dict:
    low = rng.randrange(10**6)
    leaves = [
        {"type": "boolean"},
        {"type": "integer", "minimum": low, "maximum": low + 99},
        {"type": "string", "maxLength": rng.randint(1, 12)},
        {"type": "string", "format": "date"},
        {"type": "integer", "minimum": 1, "maximum": 9, "not": {"multipleOf": 3}},
        {"type": "array", "items": {"enum": rng.sample(WORDS, 3)}, "minItems": 2, "uniqueItems": True},
    ]
    return random_object(rng, depth - 1) if depth and rng.random() < 0.2 else rng.choice(leaves)


def random_object(rng: random.Random, depth: int = 1) -> dict:
    properties = {name: random_value(rng, depth) for name in rng.sample(WORDS, rng.randint(1, 3))}
    return {"type": "object", "properties": properties, "required": list(properties)}


def conforms(schema: dict) -> Callable[[str], bool]:
    """Judge by another validator than the server's own."""
    validator = jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker())

    def valid(text: str) -> bool:
        try:
            return validator.is_valid(json.loads(text))
        except ValueError:
            return False

    return valid


def random_case(rng: random.Random) -> Case:
    familiar = random_object(random.Random(rng.randrange(4)))
    new = random_object(rng) | {"minProperties": 0, "maxProperties": rng.randrange(9, 10**6)}
    options = rng.sample(WORDS, 3)
    pattern = rf"{options[0]}-[0-9]{{{rng.randint(1, 4)}}}"
    tool = {"type": "function", "function": {"name": options[0], "parameters": new}}
    long = {"role": "user", "content": " ".join(rng.choices(WORDS, k=rng.randint(300, 2000)))}
    if rng.random() < 0.01:
        return Case("long prompt", {"messages": [long], "guided_choice": options}, options.__contains__)
    grammar = f'root ::= "{options[0]}" | "{options[1]}"'
    return rng.choice(
        [
            Case("familiar schema", {"guided_json": familiar}, conforms(familiar)),
            Case("new schema", {"guided_json": new}, conforms(new)),
            Case("steered", {"guided_json": new, "finish_within_budget": True}, conforms(new)),
            Case(
                "tool call",
                {"tools": [tool], "tool_choice": "required", "parallel_tool_calls": False},
                conforms(new),
            ),
            Case("regex", {"guided_regex": pattern}, re.compile(pattern).fullmatch),
            Case("choice", {"guided_choice": options}, options.__contains__),
            Case("grammar", {"guided_grammar": grammar}, options[:2].__contains__),
            Case("plain", {"max_tokens": 8}),
            Case("bad input", rng.choice(BAD_FIELDS)),
            Case("disconnect", {"guided_regex": f"{pattern}[a-z ]{{400}}", "max_tokens": 400}),
        ]
    )


def read_reply(text: str, streamed: bool) -> tuple[str, str]:
    """Return the content or the call's arguments, and the finish reason or the code of an error event."""
    replies = map(json.loads, re.findall(r"^data: (\{.*)$", text, re.MULTILINE) if streamed else [text])
    written, ending = "", "no finish reason"
    for reply in replies:
        if "error" in reply:
            return written, reply["error"]["code"]
        (choice,) = reply["choices"]
        part = choice["delta" if streamed else "message"]
        written += part.get("content") or ""
        written += "".join(call["function"]["arguments"] for call in part.get("tool_calls", ()))
        ending = choice["finish_reason"] or ending
    return written, ending


@define
class Soak:
    session: aiohttp.ClientSession
    outcomes: Counter = field(factory=Counter)
    faults: list[str] = field(factory=list)

    async def client(self, rng: random.Random, requests: int, deadline: float) -> None:
        for _ in range(requests):
            if time.monotonic() > deadline:
                return
            case = random_case(rng)
            body = {
                "messages": [{"role": "user", "content": f"Describe {' '.join(rng.choices(WORDS, k=6))}."}],
                "max_tokens": 64,
                "temperature": rng.choice([0, 1]),
                "seed": rng.randrange(2**31),
                "stream": rng.random() < 0.5,
            } | case.fields
            patience = 3 * rng.random() ** 2 if case.kind == "disconnect" else PATIENCE
            try:
                outcome = await asyncio.wait_for(self.send(case, body), patience)
            except TimeoutError:
                outcome = "left" if case.kind == "disconnect" else "NO REPLY"
            except aiohttp.ClientError:
                outcome = "CONNECTION FAILED"
            self.outcomes[case.kind, outcome] += 1
            if outcome.isupper():
                self.faults.append(f"{outcome}: {json.dumps(body)}")

    async def bursts(self, rng: random.Random, deadline: float) -> None:
        """Now and then, send many never-seen schemas at once, and one that is too large."""
        while time.monotonic() + BURST_SECONDS / 2 < deadline:
            await asyncio.sleep(BURST_SECONDS / 2)
            schemas = [random_object(rng) for _ in range(BURST)]
            cases = [Case("burst", {"guided_json": schema}, conforms(schema)) for schema in schemas]
            body = {"messages": [{"role": "user", "content": "Go."}], "max_tokens": 2, "stream": False}
            sent = (self.send(case, body | case.fields) for case in cases)
            for outcome in await asyncio.gather(*sent, self.send_oversized()):
                self.outcomes["burst", outcome] += 1
                self.faults += [f"{outcome} in a burst"] * outcome.isupper()
            await asyncio.sleep(BURST_SECONDS / 2)

    async def send_oversized(self) -> str:
        properties = ",".join(f'"k{index}":{{"type":"string"}}' for index in range(450_000))
        body = f'{{"prompt":"Go.","guided_json":{{"properties":{{{properties}}}}}}}'
        async with self.session.post("/v1/completions", data=io.BytesIO(body.encode())) as response:
            return "refused" if response.status == 400 else f"STATUS {response.status}"

    async def send(self, case: Case, body: dict) -> str:
        """Return the outcome, in capitals if it is a fault."""
        async with self.session.post("/v1/chat/completions", json=body) as response:
            status, text = response.status, await response.text()
        written, ending = read_reply(text, body["stream"] and status == 200)
        if ending == "overloaded":
            return ending
        if case.kind == "bad input":
            return "refused" if status == 400 else f"STATUS {status}"
        if ending in ("stop", "tool_calls"):
            return "valid" if case.valid(written) else "INVALID STOP"
        return (
            ending
            if ending in ("length", "constraint_not_satisfied", "overridden")
            else f"STATUS {status} {ending.upper()}"
        )

    async def blocks_returned(self) -> bool:
        for _ in range(300):
            async with self.session.get("/metrics") as response:
                gauges = re.findall(
                    r"^vllm:(?:kv_cache|num_requests)_\w+\{.*\} (\S+)", await response.text(), re.M
                )
            if gauges == ["0.0"] * 3:
                return True
            await asyncio.sleep(0.1)
        return False


async def sample_memory(pid: int, samples: list[int]) -> None:
    server = psutil.Process(pid)
    while True:
        try:
            samples.append(sum(each.memory_info().rss for each in (server, *server.children(recursive=True))))
        except psutil.NoSuchProcess:
            if not server.is_running():
                return
        await asyncio.sleep(1)


def slowest_health(url: str, seconds: float) -> float:
    """It runs in a process of its own, so that the soak's own work is not counted."""
    deadline, slowest = time.monotonic() + seconds, 0.0
    while (start := time.monotonic()) < deadline:
        urllib.request.urlopen(f"{url}/health", timeout=PATIENCE).close()
        slowest = max(slowest, time.monotonic() - start)
        time.sleep(0.02)
    return slowest


def memory_is_flat(samples: list[int]) -> bool:
    size = len(samples) // 4
    quarters = [statistics.median(samples[index * size : (index + 1) * size]) for index in range(4)]
    print("Resident MB with workers, by quarter:", *(round(quarter / 1e6) for quarter in quarters))
    return quarters[3] <= quarters[2] * (1 + MEMORY_GROWTH)


async def run(url: str, pid: int, args: argparse.Namespace) -> bool:
    samples: list[int] = []
    sampler = asyncio.create_task(sample_memory(pid, samples))
    async with aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=0)) as session:
        soak, deadline = Soak(session), time.monotonic() + args.seconds
        generators = [random.Random(f"{args.seed}/{index}") for index in range(args.clients)]
        work = [soak.client(rng, args.requests, deadline) for rng in generators]
        with ProcessPoolExecutor(1) as pool:
            # A run that is bounded by its requests is too short to time.
            health = pool.submit(slowest_health, url, args.seconds) if args.requests == UNBOUNDED else None
            await asyncio.gather(
                *work, *([soak.bursts(random.Random(args.seed), deadline)] if health else [])
            )
        sampler.cancel()
        checks = {
            "every reply is right": not soak.faults,
            "every block is back": await soak.blocks_returned(),
        }
    if health:
        print(f"The slowest /health took {health.result() * 1000:.0f} ms.")
        checks["/health is prompt"] = health.result() <= SLOWEST_HEALTH
    for (kind, outcome), count in sorted(soak.outcomes.items()):
        print(f"{count:7}  {kind}: {outcome}")
    for fault in soak.faults[:10]:
        print(fault)
    if len(samples) >= SHORTEST_FOR_MEMORY:
        checks["memory is flat"] = memory_is_flat(samples)
    else:
        print(f"Memory is judged only in runs of {SHORTEST_FOR_MEMORY} s or more.")
    for check, holds in checks.items():
        print(f"{check}: {'yes' if holds else 'NO'}")
    print("PASS" if all(checks.values()) else "FAIL")
    return all(checks.values())


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600, help="start no request after this long (600)")
    parser.add_argument("--requests", type=int, default=UNBOUNDED, help="the most that one client sends")
    parser.add_argument("--clients", type=int, default=32, help="how many send at once (32)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--url", help="a running server that has no other clients")
    parser.add_argument("--pid", type=int, help="its process id")
    args = parser.parse_args()
    if bool(args.url) != bool(args.pid):
        parser.error("--url and --pid go together")
    if args.url:
        return asyncio.run(run(args.url, args.pid, args))
    with running_server(*SMALL_CACHES) as server:
        return asyncio.run(run(server.url, server.process.pid, args))


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
