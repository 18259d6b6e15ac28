"""Time several servers in turn on the same workloads, and print a Markdown table of the medians.

Every measurement gets a fresh server, so none profits from the prefix cache of another. Rounds are the
outer loop, so a machine that drifts does so for every server alike.

    python benchmarks/compare.py --data benchmarks/tasks.jsonl --clients 1 8 \\
        --server core 'core serve HuggingFaceTB/SmolLM2-135M-Instruct --port {port}' \\
        --server llama.cpp 'llama-server -m model.gguf --port {port} -t 2 -np 8 -c 8192'
"""

import argparse
import contextlib
import itertools
import json
import shlex
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

COLUMNS = {
    "valid_records_per_second": ("Valid records/s", ".2f"),
    "valid": ("Valid", ".0f"),
    "fields_right": ("Fields right", ".3f"),
    "output_tokens_per_second": ("Tokens/s", ".0f"),
    "first_token_median": ("First token (s)", ".2f"),
    "latency_median": ("Median (s)", ".2f"),
    "latency_p99": ("p99 (s)", ".2f"),
    "forward_passes_per_token": ("Passes/token", ".2f"),
    "start_seconds": ("Start (s)", ".1f"),
    "peak_gigabytes": ("Memory (GB)", ".2f"),
}
POLL_SECONDS = 0.25


class Server:
    """A running command, and the most memory that it and its children have held at once."""

    def __init__(self, command: str, log: Any) -> None:
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self.process = psutil.Popen(shlex.split(command.replace("{port}", str(port))), stdout=log, stderr=log)
        self.peak_bytes = 0

    def tree(self) -> list[psutil.Process]:
        with contextlib.suppress(psutil.NoSuchProcess):
            return [self.process, *self.process.children(recursive=True)]
        return []

    def sample_memory(self) -> None:
        """Pages that processes share count once for each, so the figure errs on the high side."""
        with contextlib.suppress(psutil.NoSuchProcess):
            self.peak_bytes = max(self.peak_bytes, sum(one.memory_info().rss for one in self.tree()))

    def healthy(self) -> bool:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(f"{self.url}/health", timeout=5):
                return True
        except OSError:
            return False

    def stop(self) -> None:
        tree = self.tree()
        with contextlib.suppress(psutil.NoSuchProcess):
            self.process.terminate()
        for survivor in psutil.wait_procs(tree, timeout=30)[1]:
            survivor.kill()


@contextlib.contextmanager
def started(command: str, timeout: float) -> Iterator[tuple[Server, float]]:
    """Yield a server that answers `/health`, and the seconds that it took to."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        start = time.perf_counter()
        server = Server(command, log)
        try:
            while not server.healthy():
                if server.process.poll() is not None or time.perf_counter() - start > timeout:
                    log.seek(0)
                    sys.exit(f"This server did not come up: {command}\n{log.read()[-4000:]}")
                server.sample_memory()
                time.sleep(POLL_SECONDS)
            yield server, time.perf_counter() - start
        finally:
            server.stop()


def measure(command: str, data: str, clients: int, timeout: float, bench_flags: list[str]) -> dict[str, Any]:
    with started(command, timeout) as (server, start_seconds):
        flags = ["--url", server.url, "--data", data, "--clients", str(clients), "--json", *bench_flags]
        with subprocess.Popen(
            [sys.executable, "-m", "socore", "bench", "serve", *flags], stdout=subprocess.PIPE
        ) as bench:
            while bench.poll() is None:
                time.sleep(POLL_SECONDS)
                server.sample_memory()
            output = bench.communicate()[0]
    if bench.returncode:
        sys.exit(f"The benchmark failed on: {command}")
    figures: dict[str, Any] = json.loads(output)
    return figures | {"start_seconds": start_seconds, "peak_gigabytes": server.peak_bytes / 1e9}


def table(runs: list[dict[str, Any]]) -> str:
    cases = defaultdict(list)
    for run in runs:
        cases[Path(run["data"]).stem, run["clients"], run["server"]].append(run)
    rows = [["Workload", "Clients", "Server", *(title for title, _ in COLUMNS.values())]]
    rows.append(["---"] * len(rows[0]))
    for case, repeats in cases.items():
        cells = []
        for key, (_, spec) in COLUMNS.items():
            values = [run[key] for run in repeats if run[key] is not None]
            cells.append(format(statistics.median(values), spec) if values else "")
        rows.append([*map(str, case), *cells])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="Other flags, such as --limit, go to `core bench serve`.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--server", nargs=2, action="append", required=True, metavar=("NAME", "COMMAND"), help="uses {port}")
    add("--data", nargs="+", required=True, metavar="FILE")
    add("--clients", nargs="+", type=int, default=[1, 8], metavar="N")
    add("--runs", type=int, default=3, metavar="N")
    add("--start-timeout", type=float, default=600, metavar="SECONDS")
    add("--save", type=Path, metavar="FILE", help="keep every run's figures, as JSON")
    args, bench_flags = parser.parse_known_args()
    runs = []
    for _, data, clients, (name, command) in itertools.product(
        range(args.runs), args.data, args.clients, args.server
    ):
        run = {"server": name, "data": data} | measure(
            command, data, clients, args.start_timeout, bench_flags
        )
        print(
            f"{name}, {data}, {clients} clients: {run['valid_records_per_second']:.2f} records/s",
            file=sys.stderr,
        )
        runs.append(run)
        if args.save:
            args.save.write_text(json.dumps(runs, indent=2))
    print(table(runs))


if __name__ == "__main__":
    main()
