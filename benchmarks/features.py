"""Time each feature through each interface at one client, and print its share of plain speed.

Features take turns within each round, and a share is the median over the rounds. Grammars are compiled before
the clock starts. Each turn has its own `cache_salt`, so none profits from another's prompts or replies.

    python -m benchmarks.features ibm-granite/granite-4.0-350m --data slots.jsonl receipts.jsonl \\
        --rows slots=16 receipts=2 --features quotes sampling --interfaces http llm
"""

import argparse
import asyncio
import contextlib
import csv
import io
import itertools
import json
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.compare import markdown, row_limit, started
from socore import LLM, ConfigError, CoreError
from socore_bench.client import Target, time_requests
from socore_bench.workload import read_rows

Json = dict[str, Any]

CORE = [sys.executable, "-m", "socore"]
POLL_SECONDS = 0.005
TIMEOUT = 600
SOURCE_CHARACTERS = 1_000_000
LABELS = ["a request", "a question", "a complaint", "a receipt", "something else"]


def with_fields(body: Json, **fields: Any) -> Json:
    return body | fields


def with_options(body: Json, **options: Any) -> Json:
    return body | {"structured_outputs": body["structured_outputs"] | options}


def schema_of(body: Json) -> Any:
    return body["structured_outputs"]["json"]


def quoted(schema: Any) -> Any:
    if schema.get("type") in ("string", "number", "integer", "array"):
        return schema | {"x-quote": True}
    return schema | {"properties": {key: quoted(each) for key, each in schema.get("properties", {}).items()}}


def with_quotes(body: Json) -> Json:
    return with_options(body, json=quoted(schema_of(body)))


def with_source(body: Json) -> Json:
    """The text comes at the end of a long source."""
    filler = "Line 12 of 340: nothing was due on 2020-01-02, and the fee stays at 4.50 a month.\n"
    source = filler * (SOURCE_CHARACTERS // len(filler)) + body["messages"][-1]["content"]
    return with_options(with_quotes(body), source=source)


def with_enum(body: Json) -> Json:
    schema = schema_of(body)
    properties = {"kind_of_text": {"enum": LABELS}} | schema["properties"]
    required = ["kind_of_text", *schema.get("required", ())]
    return with_options(body, json=schema | {"properties": properties, "required": required})


def as_call(body: Json) -> Json:
    tool = {"type": "function", "function": {"name": "save", "parameters": schema_of(body)}}
    choice = {"type": "function", "function": {"name": "save"}}
    return body | {"structured_outputs": {}, "tools": [tool], "tool_choice": choice}


class Feature(NamedTuple):
    change: Callable[[Json], Json]
    baseline: str = "plain"
    absent_from: tuple[str, ...] = ()
    """The interfaces that do not have it."""


FEATURES = {
    "plain": Feature(with_fields),
    "quotes": Feature(with_quotes),
    "source": Feature(with_source, absent_from=("extract",)),
    "confidence": Feature(partial(with_options, confidence=True)),
    "logprobs": Feature(partial(with_fields, logprobs=True, top_logprobs=5), absent_from=("llm", "extract")),
    "sampling": Feature(partial(with_fields, temperature=0.7)),
    "nucleus": Feature(partial(with_fields, temperature=1.0, top_p=0.95)),
    "penalty": Feature(partial(with_fields, repetition_penalty=1.05)),
    "budget": Feature(partial(with_options, finish_within_budget=True)),
    "enum": Feature(with_enum),
    "decide": Feature(lambda body: with_options(with_enum(body), decide=True), baseline="enum"),
    "tools": Feature(as_call, absent_from=("llm", "extract")),
    **{
        name: Feature(partial(with_options, backend=name, disable_fallback=True))
        for name in ("xgrammar", "outlines", "lm-format-enforcer")
    },
}


class Turn(NamedTuple):
    """The requests that are timed together."""

    workload: str
    round_: int
    feature: str
    bodies: list[Json]


class Timing(NamedTuple):
    seconds: float
    usages: list[Json | None]
    """One for each request. None is a failure."""


def warm_ups(turns: list[Turn]) -> list[Json]:
    """Give a short request for each grammar."""
    short = {"messages": [{"role": "user", "content": "Hello."}], "max_tokens": 1, "cache_salt": "warm-up"}
    bodies = (
        with_options(body | short, source=None, finish_within_budget=None)
        for turn in turns
        for body in turn.bodies
    )
    return list(
        {json.dumps([body["structured_outputs"], body.get("tools")]): body for body in bodies}.values()
    )


class Interfaces:
    """Each `time_` method yields a timing for each turn. Those that need a server share one."""

    def __init__(self, model: str, settings: Json, stack: contextlib.ExitStack) -> None:
        self._settings = settings | {"model": model}
        self._stack = stack
        self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self._config = self._folder / "config.yaml"
        self._config.write_text(json.dumps(self._settings))
        self._url = cache(self._start_server)

    def _start_server(self) -> str:
        command = shlex.join([*CORE, "serve", "--config", str(self._config)]) + " --port {port}"
        return self._stack.enter_context(started(command, TIMEOUT))[0].url

    def _send(self, bodies: list[Json], *, stream: bool = False) -> Timing:
        target, hello = Target(self._url(), None, None, TIMEOUT, stream), [{"role": "user", "content": "Hi."}]
        seconds, answers = asyncio.run(time_requests(target, {"messages": hello, "max_tokens": 1}, bodies, 1))
        return Timing(seconds, [failed(answer.error) if answer.error else answer.usage for answer in answers])

    def time_http(self, turns: list[Turn], *, stream: bool = False) -> Iterator[Timing]:
        self._send(warm_ups(turns))
        return (self._send(turn.bodies, stream=stream) for turn in turns)

    def time_stream(self, turns: list[Turn]) -> Iterator[Timing]:
        return self.time_http(turns, stream=True)

    def time_llm(self, turns: list[Turn]) -> Iterator[Timing]:
        def generate(messages: list[Json], **fields: Any) -> Json | None:
            try:
                return dict(llm.generate(messages, **fields).usage)
            except CoreError as error:
                return failed(error)

        with LLM(**self._settings) as llm:
            for body in warm_ups(turns):
                generate(**body)
            for turn in turns:
                start = time.perf_counter()
                usages = [generate(**body) for body in turn.bodies]
                yield Timing(time.perf_counter() - start, usages)

    def time_batch(self, turns: list[Turn]) -> Iterator[Timing]:
        """One job has all the turns. Each is timed by when its rows reach the output."""
        first = warm_ups(turns)
        first += first[:1] * 32  # Later requests overtake one that is compiling, and must not be timed ones.
        groups = [first, *(turn.bodies for turn in turns)]
        requests, results = self._folder / "requests.jsonl", self._folder / "results.jsonl"
        with requests.open("w") as file:
            for index, body in enumerate(itertools.chain(*groups)):
                line = {"custom_id": str(index), "method": "POST", "url": "/v1/chat/completions"}
                print(json.dumps(line | {"body": body}), file=file)
        results.write_text("")
        flags = ["--config", str(self._config), "--max-num-seqs", "1", "-o", str(results)]
        with results.open("rb") as output, tempfile.TemporaryFile("w+") as log:
            job = self._stack.enter_context(
                subprocess.Popen([*CORE, "batch", str(requests), *flags], stderr=log)
            )
            self._stack.callback(job.terminate)

            def next_row() -> Json | None:
                line = b""
                while not line.endswith(b"\n"):
                    ended, more = job.poll() is not None, output.readline()
                    if ended and not more:
                        log.seek(0)
                        sys.exit(f"`core batch` ended early:\n{log.read()[-4000:]}")
                    time.sleep(0 if more else POLL_SECONDS)
                    line += more
                row = json.loads(line)
                return failed(row["error"]) if row["error"] else row["response"]["body"]["usage"]

            for index, bodies in enumerate(groups):
                start = time.perf_counter()
                usages = [next_row() for _ in bodies]
                if index:
                    yield Timing(time.perf_counter() - start, usages)
            job.wait()

    def time_extract(self, turns: list[Turn]) -> Iterator[Timing]:
        """The command runs in this process, against the server, so that no start-up is timed."""
        self._send(warm_ups(turns))
        self._extract(turns[0].bodies[:1], "warm-up")
        for turn in turns:
            yield self._extract(turn.bodies, turn.bodies[0]["cache_salt"])

    def _extract(self, bodies: list[Json], salt: str) -> Timing:
        """The bodies have one schema. The command writes the prompt."""
        texts, schema, output = (self._folder / name for name in ("texts.csv", "schema.json", "out.jsonl"))
        with texts.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([["text"], *([body["messages"][-1]["content"]] for body in bodies)])
        schema.write_text(json.dumps(schema_of(bodies[0])))
        for path in self._folder.glob("*out*"):
            path.unlink()
        extra = {key: value for key, value in bodies[0].items() if key != "messages"} | {"cache_salt": salt}
        flags = ["--column", "text", "--schema", str(schema), "-o", str(output), "--concurrency", "1"]
        flags += ["--url", self._url(), "--extra-body", json.dumps(extra)]
        (command,) = entry_points(group="console_scripts", name="core")
        with contextlib.redirect_stderr(io.StringIO()) as log, contextlib.redirect_stdout(log):
            start = time.perf_counter()
            command.load()(["extract", str(texts), *flags])
            seconds = time.perf_counter() - start
        if not output.exists():
            sys.exit(f"`core extract` wrote nothing:\n{log.getvalue()}")
        rows = map(json.loads, output.read_text().splitlines())
        return Timing(seconds, [failed(row["_error"]) if row.get("_error") else {} for row in rows])


INTERFACES = [name.removeprefix("time_") for name in vars(Interfaces) if name.startswith("time_")]


def failed(error: object) -> Json | None:
    print(f"A request failed: {error}", file=sys.stderr)
    return None


def read_bodies(path: str, max_tokens: int) -> list[Json]:
    bodies = []
    for row in read_rows(path):
        schema = row.body.get("response_format", {}).get("json_schema", {}).get("schema", {})
        if "properties" in schema:
            fields = {"temperature": 0, "max_tokens": row.body.get("max_tokens", max_tokens)}
            bodies.append({"messages": row.body["messages"], "structured_outputs": {"json": schema}} | fields)
    if not bodies:
        raise ConfigError(f"{path} has no row whose `schema` is an object's.")
    return bodies


def plan(workloads: dict[str, list[Json]], interface: str, args: argparse.Namespace) -> Iterator[Turn]:
    wanted = {"plain", *args.features, *(FEATURES[name].baseline for name in args.features)}
    names = [name for name, each in FEATURES.items() if name in wanted and interface not in each.absent_from]
    for round_, (workload, bodies) in itertools.product(range(args.runs), workloads.items()):
        if interface == "extract":
            bodies = [body for body in bodies if schema_of(body) == schema_of(bodies[0])]
        bodies = bodies[: dict(args.rows).get(workload, 16)]
        for name in names:
            salt = f"{interface} {workload} {round_} {name}"
            own = [
                body | {"cache_salt": salt, "seed": round_ * 1000 + row} for row, body in enumerate(bodies)
            ]
            yield Turn(workload, round_, name, list(map(FEATURES[name].change, own)))


def figures(interface: str, turn: Turn, timing: Timing) -> Json:
    passes = [usage["forward_passes"] for usage in timing.usages if usage]
    return {
        "workload": turn.workload,
        "interface": interface,
        "feature": turn.feature,
        "round": turn.round_,
        "seconds_per_record": timing.seconds / len(turn.bodies),
        "passes_per_record": statistics.mean(passes) if passes else None,
        "failed": timing.usages.count(None),
    }


def table(runs: list[Json]) -> str:
    """Each share compares two turns of one round. The plain row has records a second."""
    seconds = {(run["interface"], run["feature"], run["round"]): run["seconds_per_record"] for run in runs}
    repeats = defaultdict(list)
    for run in runs:
        repeats[run["feature"], run["interface"]].append(run)

    def cell(feature: str, interface: str) -> str:
        if not (own := repeats[feature, interface]):
            return ""
        baseline = FEATURES[feature].baseline
        value = statistics.median(
            (1 if feature == "plain" else seconds[interface, baseline, run["round"]])
            / run["seconds_per_record"]
            for run in own
        )
        failures = sum(run["failed"] for run in own)
        return f"{value:.2f}" + "/s" * (feature == "plain") + f" ({failures} failed)" * bool(failures)

    def passes(feature: str) -> str:
        counts = [run["passes_per_record"] for run in runs if run["feature"] == feature]
        return f"{statistics.median(filter(None, counts)):.1f}" if any(counts) else ""

    features, interfaces = (list(dict.fromkeys(run[key] for run in runs)) for key in ("feature", "interface"))
    rows = [[name, *(cell(name, interface) for interface in interfaces), passes(name)] for name in features]
    return markdown([runs[0]["workload"], *interfaces, "Passes/record"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("model")
    add("--data", nargs="+", required=True, metavar="FILE", help="as for `core bench serve`")
    add("--rows", nargs="+", type=row_limit, default=[], metavar="WORKLOAD=N", help="by stem (default: 16)")
    add("--features", nargs="+", choices=FEATURES, default=list(FEATURES))
    add("--interfaces", nargs="+", choices=INTERFACES, default=INTERFACES)
    add("--runs", type=int, default=3, metavar="N")
    add("--max-tokens", type=int, default=192, metavar="N")
    add("--settings", type=json.loads, default={}, metavar="JSON", help="fields of `EngineArgs`")
    add("--save", type=Path, metavar="FILE", help="keep every turn's figures, as JSON")
    args = parser.parse_args()
    try:
        workloads = {Path(path).stem: read_bodies(path, args.max_tokens) for path in args.data}
    except ConfigError as error:
        parser.error(str(error))
    if unknown := dict(args.rows).keys() - workloads:
        parser.error(f"--rows names {min(unknown)!r}, but the workloads are {', '.join(workloads)}")
    runs = []
    with contextlib.ExitStack() as stack:
        interfaces = Interfaces(args.model, args.settings, stack)
        for interface in args.interfaces:
            turns = list(plan(workloads, interface, args))
            for turn, timing in zip(turns, getattr(interfaces, f"time_{interface}")(turns), strict=True):
                print(
                    f"{interface}, {turn.workload}, {turn.feature}: {timing.seconds:.2f} s", file=sys.stderr
                )
                runs.append(figures(interface, turn, timing))
                if args.save:
                    args.save.write_text(json.dumps(runs, indent=2))
    print("\n\n".join(table([run for run in runs if run["workload"] == name]) for name in workloads))


if __name__ == "__main__":
    main()
