"""Time several servers in turn on the same workloads, and print Markdown tables of the medians.

No server process gets the same prompt twice, so none profits from its prefix cache. Rounds are the outer
loop, so a machine that drifts does so for every server alike.

    python benchmarks/compare.py --data benchmarks/tasks.jsonl --rows tasks=16 --clients 1 8 \\
        --server core 'core serve HuggingFaceTB/SmolLM2-135M-Instruct --port {port}' \\
        --server f16 'llama-server -m f16.gguf --port {port} -t 2 -np 8 -c 8192' \\
        --server q8 'llama-server -m q8.gguf --port {port} -t 2 -np 8 -c 8192' --peer f16 q8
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

from socore import ConfigError
from socore_bench.workload import read_rows

COLUMNS = {
    "valid_records_per_second": ("Valid records/s", ".2f"),
    "valid": ("Valid", ".0f"),
    "right": ("Right", ".3f"),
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
SPEED = "valid_records_per_second"

Figures = dict[str, Any]
Medians = dict[tuple[str, int], dict[str, Figures]]
"""Each server's figures, for each workload and number of clients."""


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


def measure(server: Server, flags: list[str]) -> Figures:
    command = [sys.executable, "-m", "socore", "bench", "serve", "--url", server.url, "--json", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as bench:
        while bench.poll() is None:
            time.sleep(POLL_SECONDS)
            server.sample_memory()
        output = bench.communicate()[0]
    if bench.returncode:
        sys.exit(f"The benchmark failed on: {shlex.join(server.process.args)}")
    figures: Figures = json.loads(output)
    return figures | {"peak_gigabytes": server.peak_bytes / 1e9}


def measure_all(args: argparse.Namespace, bench_flags: list[str]) -> Iterator[Figures]:
    groups = [args.data] if args.keep_server else [[data] for data in args.data]
    for _, group, clients, (name, command) in itertools.product(
        range(args.runs), groups, args.clients, args.server
    ):
        with started(command, args.start_timeout) as (server, start_seconds):
            for data in group:
                flags = ["--data", data, "--clients", str(clients), *bench_flags]
                if limit := dict(args.rows).get(Path(data).stem):
                    flags += ["--limit", str(limit)]
                yield {"server": name, "data": data, "start_seconds": start_seconds} | measure(server, flags)


def medians(runs: list[Figures]) -> Medians:
    repeats = defaultdict(list)
    for run in runs:
        repeats[Path(run["data"]).stem, run["clients"], run["server"]].append(run)
    cases: Medians = defaultdict(dict)
    for (workload, clients, server), each in repeats.items():
        known = {key: [run[key] for run in each if run[key] is not None] for key in COLUMNS}
        cases[workload, clients][server] = {key: statistics.median(v) for key, v in known.items() if v}
    return dict(sorted(cases.items()))


def cell(figures: Figures, key: str) -> str:
    return format(figures[key], COLUMNS[key][1]) if key in figures else ""


def markdown(titles: list[str], rows: list[list[Any]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (titles, ["---"] * len(titles), *rows))


def figures_table(cases: Medians) -> str:
    rows = [
        [*case, name, *(cell(figures, key) for key in COLUMNS)]
        for case, servers in cases.items()
        for name, figures in servers.items()
    ]
    return markdown(["Workload", "Clients", "Server", *(title for title, _ in COLUMNS.values())], rows)


def ratios_table(cases: Medians, name: str, peers: list[str]) -> str:
    """Set one server against whichever of `peers` is the fastest in each case."""
    rows, ratios = [], []
    for (workload, clients), servers in cases.items():
        fastest = max((servers[peer][SPEED], peer) for peer in peers)[1]
        ours, theirs = servers[name], servers[fastest]
        ratio = "no valid records from the peer"
        if theirs[SPEED]:
            ratios.append((ours[SPEED] / theirs[SPEED], workload, clients))
            ratio = f"{ratios[-1][0]:.2f}"
        pairs = [cell(figures, key) for key in ("right", SPEED) for figures in (ours, theirs)]
        rows.append([workload, clients, *pairs, ratio, fastest])
    titles = [f"{figure}: {who}" for figure in ("Right", "Records/s") for who in (name, "peer")]
    table = markdown(["Workload", "Clients", *titles, "Ratio", "Fastest peer"], rows)
    if not ratios:
        return table
    worst, workload, clients = min(ratios)
    mean = statistics.geometric_mean(each for each, _, _ in ratios) if worst else 0
    return (
        f"{table}\n\nGeometric mean of {len(ratios)} ratios: {mean:.2f}. "
        f"Worst: {worst:.2f} ({workload}, {clients} clients)."
    )


def row_limit(text: str) -> tuple[str, int]:
    workload, _, rows = text.rpartition("=")
    if not rows.isdecimal() or not int(rows):
        raise argparse.ArgumentTypeError(f"expected WORKLOAD=N with N of 1 or more, not {text!r}")
    return workload, int(rows)


def find_mistake(args: argparse.Namespace) -> str | None:
    """Check what would otherwise show only after minutes of timing, or never."""
    workloads, servers = [Path(data).stem for data in args.data], [name for name, _ in args.server]
    if len(set(workloads)) < len(workloads) or len(set(servers)) < len(servers):
        return "each --data file and each --server needs a name of its own"
    if unknown := dict(args.rows).keys() - workloads:
        return f"--rows names {min(unknown)!r}, but the workloads are {', '.join(workloads)}"
    if unknown := set(args.peer).difference(servers):
        return f"--peer names {min(unknown)!r}, but the servers are {', '.join(servers)}"
    first_seen: dict[str, str] = {}
    for data in args.data:
        try:
            prompts = [json.dumps(row.body["messages"], sort_keys=True) for row in read_rows(data)]
        except ConfigError as error:
            return str(error)
        for prompt in prompts:
            if args.keep_server and first_seen.setdefault(prompt, data) != data:
                return f"--keep-server would cache a prompt of {first_seen[prompt]} that {data} has too"
    return None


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
    add("--rows", nargs="+", type=row_limit, default=[], metavar="WORKLOAD=N", help="by the file's stem")
    add("--peer", nargs="+", default=[], metavar="NAME", help="give ratios to the fastest of these servers")
    add("--keep-server", action="store_true", help="send all the workloads to one process")
    add("--runs", type=int, default=3, metavar="N")
    add("--start-timeout", type=float, default=600, metavar="SECONDS")
    add("--save", type=Path, metavar="FILE", help="keep every run's figures, as JSON")
    args, bench_flags = parser.parse_known_args()
    if mistake := find_mistake(args):
        parser.error(mistake)
    runs = []
    for run in measure_all(args, bench_flags):
        print(
            f"{run['server']}, {run['data']}, {run['clients']} clients: {run[SPEED]:.2f} records/s",
            file=sys.stderr,
        )
        runs.append(run)
        if args.save:
            args.save.write_text(json.dumps(runs, indent=2))
    cases = medians(runs)
    print(figures_table(cases))
    for name, _ in args.server:
        if args.peer and name not in args.peer:
            print(f"\n{ratios_table(cases, name, args.peer)}")


if __name__ == "__main__":
    main()
