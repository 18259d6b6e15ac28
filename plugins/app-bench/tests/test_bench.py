import json
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from benchmarks import compare
from socore._cli import main
from socore._plugins.registry import Registry
from socore_bench.workload import read_rows
from tests.support import ROOT, shared_file

pytestmark = pytest.mark.slow

POINT = {"type": "object", "properties": {"x": {"type": "integer"}}, "required": ["x"]}
TOOLS = [{"type": "function", "function": {"name": "move", "parameters": POINT}}]


def row(prompt, **keys):
    return {"messages": [{"role": "user", "content": prompt}], **keys}


@pytest.fixture
def bench(tmp_path, capsys):
    def run(url, rows, *flags):
        (tmp_path / "rows.jsonl").write_text("".join(json.dumps(one) + "\n" for one in rows))
        status = main(["bench", "serve", "--url", url, "--data", str(tmp_path / "rows.jsonl"), *flags])
        output, errors = capsys.readouterr()
        return status, json.loads(output) if output.startswith("{") else output, errors

    return run


@pytest.mark.parametrize("streaming", ["--stream", "--no-stream"])
def test_records_calls_and_chat_on_a_live_server(server, bench, streaming):
    fixed = {"type": "object", "properties": {"a": {"const": 1}, "b": {"const": 2}}, "required": ["a", "b"]}
    rows = [
        row("Go.", schema=fixed, expected={"a": 1, "b": 3}),
        row("Go.", schema=fixed, expected={"a": 1}, max_tokens=1),
        row(
            "Wave.",
            tools=[{"type": "function", "function": {"name": "wave"}}],
            tool_choice="required",
            parallel_tool_calls=False,
            expected={"name": "wave"},
        ),
        row("Hello", max_tokens=3),
    ]
    status, figures, _ = bench(f"{server.url}/v1/", rows, "--clients", "2", "--json", streaming)
    assert (status, figures["valid"], figures["errors"], figures["fields_right"]) == (0, 3, 0, 0.5)
    assert figures["valid_records_per_second"] == 3 / figures["seconds"]
    assert figures["forward_passes_per_token"] > 0
    if streaming == "--stream":
        assert 0 < figures["first_token_median"] <= figures["latency_median"] <= figures["latency_p99"]
    else:
        assert figures["first_token_median"] is None


class Peer(BaseHTTPRequestHandler):
    """A server that gives the wrong answers which ours does not: it streams the chunks that it is sent."""

    def do_GET(self):
        self.answer(200, json.dumps({"data": [{"id": "peer"}]}))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        script = body["messages"][0]["content"]
        if script == "refuse":
            return self.answer(500, "no slot")
        chunks = script if isinstance(script, list) else says("{}")
        return self.answer(
            200, "".join(f"data:{json.dumps(one)}\r\n\r\n" for one in chunks) + "data: [DONE]\n\n"
        )

    def answer(self, status, text):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def says(content, reason="stop"):
    return [{"choices": [{"delta": {"content": content}, "finish_reason": reason}]}]


def calls(name, *pieces):
    parts = [{"name": name}, *({"arguments": piece} for piece in pieces)]
    deltas = [{"choices": [{"delta": {"tool_calls": [{"index": 0, "function": part}]}}]} for part in parts]
    return [*deltas, *says(None, "tool_calls")]


@pytest.fixture(scope="module")
def peer():
    with ThreadingHTTPServer(("127.0.0.1", 0), Peer) as server:
        server.url, server.bodies = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("one", "valid", "right"),
    [
        (row(says('{"x": 1, "y": [1, 2]}'), schema=POINT, expected={"x": 1.0, "y": [True, 2, 3]}), 1, 0.5),
        (row(says('{"x": 1}', "length"), schema=POINT, expected={"x": 1}), 0, 0),
        (row(says('{"x": "1"}'), schema=POINT), 0, None),
        (row(says("Sure!"), schema=POINT), 0, None),
        (row(calls("move", '{"x"', ": 4}"), tools=TOOLS, expected={"arguments": {"x": 4}}), 1, 1),
        (row(calls("move", "{}"), tools=TOOLS), 0, None),
        (row(calls("jump", '{"x": 4}'), tools=TOOLS), 0, None),
        (row(says("No."), tools=TOOLS, tool_choice="required"), 0, None),
        (row(says("Once upon", "length")), 1, None),
        (row(says("")), 0, None),
    ],
)
def test_only_usable_answers_count(peer, bench, one, valid, right):
    _, figures, _ = bench(peer.url, [one], "--json")
    assert (figures["valid"], figures["fields_right"], figures["errors"]) == (valid, right, 0)
    assert figures["forward_passes_per_token"] is None


@pytest.mark.parametrize(
    ("answer", "expected", "right"),
    [
        ({"shop": "Café  NERO.", "total": "RM 9.50"}, {"shop": "café nero", "total": "9.50"}, 1),
        ({"a": "x", "made_up": "y", "blank": "", "none": None}, {"a": "x"}, 2 / 3),
        ({"a": "x"}, {"a": "x", "b": "y", "c": "z"}, 1 / 2),
        ({"a": "x"}, {}, 0),
        ({"a": "x"}, None, None),
    ],
)
def test_right_is_the_f1_of_fields(peer, bench, answer, expected, right):
    one = row(says(json.dumps(answer)), schema={"type": "object"}, expected=expected)
    assert bench(peer.url, [one], "--json")[1]["right"] == right


SECOND_CALL = {"index": 1, "function": {"name": "move", "arguments": '{"x": 4}'}}


@pytest.mark.parametrize(
    ("chunks", "valid", "right"),
    [
        (calls("move", '{"x": 4}'), 1, 1),
        (calls("move", '{"x": 5, "via": [{"town": "new-york"}]}'), 1, 1),
        (calls("move", '{"x": 5, "via": [{"town": "York"}]}'), 1, 0),
        (calls("move", '{"x": 6}'), 1, 0),
        (calls("move", '{"x": 4, "y": ""}'), 1, 0),
        ([*calls("move", '{"x": 4}'), {"choices": [{"delta": {"tool_calls": [SECOND_CALL]}}]}], 1, 0),
        (says("Where to?"), 0, 0),
    ],
)
def test_a_call_is_right_if_every_argument_is_accepted(peer, bench, chunks, valid, right):
    accepted = {"name": "move", "arguments": {"x": [4, 5], "via": ["", [{"town": ["New York"]}]]}}
    _, figures, _ = bench(peer.url, [row(chunks, tools=TOOLS, accepted=accepted)], "--json")
    assert (figures["valid"], figures["right"]) == (valid, right)


def test_failed_requests_are_named_and_the_rest_are_timed(peer, bench):
    broken = [*says("{", None), {"error": {"message": "gave up"}}]
    status, report, errors = bench(
        peer.url, [row("refuse"), row(broken), row(says("a", None)), row(says("Hi"))]
    )
    assert status == 0
    assert {"valid 1", "errors 3"} <= {" ".join(line.split()) for line in report.splitlines()}
    for message in ("line 1: HTTP 500: no slot", "gave up", "line 3: the reply has no finish_reason"):
        assert message in errors
    assert bench(peer.url, [row("refuse")])[0] == 1


def test_the_warm_up_is_none_of_the_rows(peer, bench):
    peer.bodies.clear()
    rows = [row(str(number), schema=POINT) for number in range(5)]
    bench(peer.url, rows, "--offset", "1", "--limit", "2", "--extra-body", '{"seed": 3}')
    warm_up, *timed = peer.bodies
    assert [body["messages"] for body in timed] == [one["messages"] for one in rows[1:3]]
    assert warm_up["messages"] not in [one["messages"] for one in rows]
    assert warm_up["response_format"] != timed[0]["response_format"]
    assert timed[0]["response_format"]["json_schema"] == {"name": "record", "strict": True, "schema": POINT}
    assert [timed[0][key] for key in ("model", "temperature", "max_tokens", "seed")] == ["peer", 0, 192, 3]


def test_bad_input_is_one_line(bench):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        for rows, flags, message in [
            ([row("a")], [], "Cannot list the models at"),
            ([row("a"), {"prompt": "b"}], [], "rows.jsonl, line 2: expected an object"),
            ([row("a", schema={"type": "text"})], [], "line 1: invalid schema"),
            ([row("a", accepted=["move"])], [], "line 1: `accepted` needs a `name`"),
            ([row("a")], ["--clients", "0"], "--clients must be at least 1"),
            ([row("a")], ["--offset", "1"], "has no rows"),
        ]:
            status, _, errors = bench(url, rows, *flags)
            assert (status, errors.count("\n")) == (1, 1)
            assert message in errors


def test_the_workloads_of_the_project_load():
    tasks, chat = (read_rows(str(ROOT / "benchmarks" / name)) for name in ("tasks.jsonl", "chat.jsonl"))
    assert (len(tasks), len(chat)) == (24, 16)
    assert all(one.schema is not None or one.tools for one in tasks)


@pytest.mark.parametrize("name", ["receipts", "slots", "intents", "calls"])
def test_real_workloads_load_with_their_labels(name):
    assert all(one.expected or one.accepted for one in read_rows(str(shared_file(f"data/real/{name}.jsonl"))))


def run_comparison(*flags):
    program = (
        f"import sys; sys.path.append({str(Path(__file__).parent)!r}); "
        "from test_bench import Peer, ThreadingHTTPServer; "
        "server = ThreadingHTTPServer(('127.0.0.1', int(sys.argv[1])), Peer); "
        "server.bodies = []; server.serve_forever()"
    )
    server = ["--server", "peer", f'{sys.executable} -c "{program}" {{port}}']
    command = [sys.executable, "benchmarks/compare.py", *server, "--clients", "2", *flags]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_the_comparison_starts_a_server_for_each_run(tmp_path):
    flags = ["--data", "benchmarks/chat.jsonl", "--runs", "2", "--limit", "3", "--save", tmp_path / "runs"]
    table = run_comparison(*flags).stdout.splitlines()
    cells = dict(zip(*([cell.strip() for cell in line.split("|")] for line in table[::2]), strict=True))
    assert (cells["Workload"], cells["Server"], cells["Valid"]) == ("chat", "peer", "3")
    assert float(cells["Memory (GB)"]) > 0
    assert len({run["start_seconds"] for run in json.loads((tmp_path / "runs").read_text())}) == 2


def test_a_kept_server_takes_workloads_that_share_no_prompt(tmp_path):
    flags = ["--keep-server", "--runs", "1", "--limit", "3", "--rows", "chat=2", "--save", tmp_path / "runs"]
    run_comparison(*flags, "--data", "benchmarks/chat.jsonl", "benchmarks/tasks.jsonl")
    chat, tasks = json.loads((tmp_path / "runs").read_text())
    assert (chat["requests"], tasks["requests"], chat["start_seconds"]) == (2, 3, tasks["start_seconds"])
    (tmp_path / "again.jsonl").write_text((ROOT / "benchmarks/chat.jsonl").read_text())
    refused = run_comparison(*flags, "--data", "benchmarks/chat.jsonl", tmp_path / "again.jsonl")
    assert "--keep-server would cache a prompt" in refused.stderr


def test_ratios_are_to_the_fastest_peer_in_each_case():
    def case(**speeds):
        return {name: {compare.SPEED: speed, "right": speed / 10} for name, speed in speeds.items()}

    cases = {("a", 1): case(core=8, f16=1, q8=0.5), ("b", 8): case(core=2, f16=1, q8=4)}
    assert compare.ratios_table(cases, "core", ["f16", "q8"]).splitlines()[2:] == [
        "| a | 1 | 0.800 | 0.100 | 8.00 | 1.00 | 8.00 | f16 |",
        "| b | 8 | 0.200 | 0.400 | 2.00 | 4.00 | 0.50 | q8 |",
        "",
        "Geometric mean of 2 ratios: 2.00. Worst: 0.50 (b, 8 clients).",
    ]


def test_without_the_package_the_command_names_it(monkeypatch, capsys):
    discover = Registry.discover
    monkeypatch.setattr(Registry, "discover", lambda extra, **more: discover(extra | {"bench": None}, **more))
    assert main(["bench", "serve"]) == 1
    assert "pip install ./plugins/app-bench" in capsys.readouterr().err
