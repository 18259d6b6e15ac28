import json
import re
import signal
import subprocess
import sys
import tracemalloc
from unittest.mock import Mock

import pytest

from socore import Reply
from socore._cli import main
from socore._cli.batch import job
from tests.live import wait_until
from tests.support import GREEDY, MODEL, ROOT

pytestmark = pytest.mark.slow

ENGINE = ["--model", MODEL, "--generation-config", str(GREEDY)]


def request(custom_id, **body):
    line = {
        "custom_id": custom_id,
        "method": "POST",
        "url": "/v1/completions",
        "body": {"prompt": "No.", **body},
    }
    return json.dumps(line)


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def files(tmp_path):
    return tmp_path / "in.jsonl", tmp_path / "out.jsonl"


def batch(files, *flags):
    return main(["batch", str(files[0]), "-o", str(files[1]), *ENGINE, *flags])


def test_a_bad_line_gets_an_error_row_and_the_rest_go_on(files, capsys, monkeypatch):
    monkeypatch.setenv("CORE_API_KEY", "for the server")
    documented = re.search(r"```json\n(.*?)\n```", (ROOT / "docs/python.md").read_text(), re.DOTALL)[1].split(
        "\n"
    )
    bad = [
        (b'{"custom_id": "cut", ', None, "not valid JSON"),
        (b'{"custom_id": "caf\xe9"}', None, "not UTF-8"),
        (b"[1]", None, "not a JSON object"),
        (b"[" * 3000, None, "nested too deeply"),
        (request("long", prompt="a" * 70_000).encode(), None, "--max-body-size"),
        (request(None).encode(), None, "`custom_id`"),
        (request("get").replace("POST", "GET").encode(), "get", "`method`"),
        (request("stream", stream=True).encode(), "stream", "`body.stream`"),
        (request("route").replace("completions", "embeddings").encode(), "route", "no route /v1/embeddings"),
        (request("model", model="other").encode(), "model", "does not exist"),
        (request("regex", guided_regex="(").encode(), "regex", "regex"),
    ]
    lines = [documented[0].encode(), b" ", *(line for line, _, _ in bad), documented[1].encode(), b""]
    files[0].write_bytes(b"\xef\xbb\xbf" + b"\r\n".join(lines) + b"\r\n")

    assert batch(files, "--max-body-size", "4K") == 1

    first, *errors, last = rows(files[1])
    assert (first["custom_id"], first["error"], first["response"]["status_code"]) == ("a", None, 200)
    assert first["response"]["body"]["choices"][0]["message"]["content"] in ("yes", "no")
    assert re.fullmatch(r" \d{4}", last["response"]["body"]["choices"][0]["text"])
    for number, (row, (_, custom_id, cause)) in enumerate(zip(errors, bad, strict=True), 3):
        assert row["custom_id"] == custom_id
        assert row["error"]["message"].startswith(f"Line {number}: ")
        assert cause in row["error"]["message"]
    assert errors[-1]["response"]["body"]["error"]["param"] == "guided_regex"
    assert "13 rows, 11 with errors" in capsys.readouterr().err


def test_a_killed_job_is_finished_by_the_next_run(files, capsys):
    names = [f"row {number}" for number in range(40)]
    files[0].write_text("".join(request(name, guided_choice=[name]) + "\n" for name in names))
    command = [sys.executable, "-m", "socore", "batch", files[0], "-o", files[1], *ENGINE]
    with subprocess.Popen([*command, "--max-num-seqs", "1"], stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: process.poll() is not None or (files[1].exists() and files[1].stat().st_size))
            process.send_signal(signal.SIGSTOP)  # It keeps its lock, and cannot finish behind our back.
            assert batch(files) == 1
            assert "Another job is writing" in capsys.readouterr().err
        finally:
            process.kill()
    kept = files[1].read_bytes()
    assert 0 < kept.count(b"\n") < len(names)

    assert batch(files) == 0

    assert files[1].read_bytes().startswith(kept[: kept.rindex(b"\n")])
    answered = [(row["custom_id"], row["response"]["body"]["choices"][0]["text"]) for row in rows(files[1])]
    assert answered == [(name, name) for name in names]


class Echo:
    """A service with no model, for faults and for more rows than a model answers in a test."""

    dies_at = fails_at = None

    def __init__(self, *_):
        self.dead = False

    async def handle(self, method, path, headers, body):
        self.dead |= self.dies_at is not None and self.dies_at in body
        if self.dead:
            return Reply(503, {}, b'{"error": {"message": "The engine has stopped.", "code": "unavailable"}}')
        if self.fails_at is not None and re.search(self.fails_at, body):
            return Reply(500, {}, b'{"error": {"message": "It broke.", "code": "internal_error"}}')
        return Reply(200, {}, body)

    def close(self):
        pass


@pytest.fixture
def echo(monkeypatch, files):
    monkeypatch.setattr(job, "Service", Echo)
    files[0].write_text("".join(request(name, prompt=f"<{name}>") + "\n" for name in "abc"))


def test_a_file_cut_anywhere_is_completed_to_the_same_bytes(echo, files):
    assert batch(files) == 0
    whole = files[1].read_bytes()
    second = whole.index(b"\n") + 1
    for length in (0, 1, 30, second - 1, second, second + 5, len(whole) - 1, len(whole)):
        files[1].write_bytes(whole[:length])
        assert batch(files) == 0
        assert files[1].read_bytes() == whole


def test_saving_the_input_another_way_or_adding_to_it_keeps_the_progress(echo, files, capsys):
    assert batch(files) == 0
    files[0].write_text("\n" + files[0].read_text() + request("d"), encoding="utf-8-sig", newline="\r\n")
    assert batch(files) == 0
    assert [row["custom_id"] for row in rows(files[1])] == list("abcd")
    assert "4 rows, 3 from an earlier run" in capsys.readouterr().err


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("mark", ["\ufeff", ""], ids=["BOM", "no BOM"])
def test_utf_16_gives_the_same_rows(echo, files, encoding, mark):
    text = files[0].read_text().replace("<b>", "Zoë 🦊")
    files[0].write_text(text, encoding="utf-8")
    assert batch(files) == 0
    clean = rows(files[1])
    files[1].unlink()
    files[0].write_text(mark + text, encoding=encoding, newline="\r\n")
    assert batch(files) == 0
    assert rows(files[1]) == clean


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (f"[{request('a')}, {request('b')}]".encode(), "is a JSON array"),
        (f"[\n{request('a')},\n{request('b')}\n]".encode(), "is a JSON array"),
        (json.dumps([json.loads(request("a"))], indent=2).encode("utf-16"), "is a JSON array"),
        (json.dumps(json.loads(request("a")), indent=2).encode(), "one object on each line"),
        (request("a").encode("utf-16")[:-1], "begins as UTF-16"),
        (b"\n", "is empty"),
    ],
    ids=["array", "array by lines", "indented array", "indented", "cut UTF-16", "empty"],
)
def test_a_file_that_is_not_json_lines_is_refused_with_the_cause(echo, files, capsys, data, cause):
    files[0].write_bytes(data)
    assert batch(files) == 1
    assert cause in capsys.readouterr().err
    assert not files[1].exists()


@pytest.mark.parametrize("change", ["edited input", "shorter input", "foreign file", "the input itself"])
def test_a_file_that_is_not_this_jobs_is_left_alone(echo, files, change, capsys):
    assert batch(files) == 0
    match change:
        case "edited input":
            files[0].write_text(files[0].read_text().replace("<b>", "<B>"))
        case "shorter input":
            files[0].write_text(files[0].read_text().split("\n")[0])
        case "foreign file":
            files[1].write_text("notes with no newline")
        case "the input itself":
            files = files[0], files[0]
    before = files[1].read_bytes()
    assert batch(files) == 1
    assert "is not the result of this input's request" in capsys.readouterr().err
    assert files[1].read_bytes() == before


def test_a_dead_engine_stops_the_job_without_blaming_the_rows(echo, files, monkeypatch, capsys):
    monkeypatch.setattr(Echo, "dies_at", b"<b>")
    assert batch(files) == 1
    assert "The engine has stopped. Run the command again" in capsys.readouterr().err
    monkeypatch.setattr(Echo, "dies_at", None)
    assert batch(files) == 0
    assert [(row["custom_id"], row["error"]) for row in rows(files[1])] == [(name, None) for name in "abc"]


def test_failed_rows_are_tried_again_and_a_stop_keeps_those_that_passed(echo, files, monkeypatch, capsys):
    monkeypatch.setattr(Echo, "fails_at", b"<[ac]>")
    assert batch(files) == 1
    assert "3 rows, 2 with errors" in capsys.readouterr().err
    monkeypatch.setattr(Echo, "fails_at", None)
    monkeypatch.setattr(Echo, "dies_at", b"<c>")
    assert batch(files) == 1
    assert [bool(row["error"]) for row in rows(files[1])] == [False, False, True]
    monkeypatch.setattr(Echo, "dies_at", None)
    files[0].write_text(files[0].read_text() + request("d", prompt="<d>"))
    assert batch(files) == 0
    assert [row["response"]["body"]["prompt"] for row in rows(files[1])] == ["<a>", "<b>", "<c>", "<d>"]


def test_changed_values_are_named_and_counted_by_every_run(echo, files, capsys):
    lines = [
        request("a", structured_output={"overridden": ["/quantity"], "left_out": ["/city"]}),
        request("b", choices=[{"finish_reason": "length"}]),
    ]
    files[0].write_text("\n".join(lines))
    for _ in range(2):
        assert batch(files) == 0
        errors = capsys.readouterr().err
        assert "line 1, with overridden values: ['/quantity']" in errors
        assert "0 cut short, 1 with overridden values, 1 with values left out." in errors
    lines.append(request("c", structured_output={"overridden": []}, choices=[{"finish_reason": "length"}]))
    files[0].write_text("\n".join(lines))
    assert batch(files) == 1
    assert "1 cut short" in capsys.readouterr().err


def test_memory_does_not_grow_with_the_file(echo, files):
    files[0].write_text("".join(request(str(number), prompt="a" * 10_000) + "\n" for number in range(1000)))
    tracemalloc.start()
    try:
        assert batch(files, "--max-num-seqs", "2") == batch(files) == 0
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < files[0].stat().st_size / 4
    assert len(rows(files[1])) == 1000


def test_a_missing_input_is_named_and_makes_no_output(files, capsys):
    assert batch(files) == 1
    assert "in.jsonl: No such file" in capsys.readouterr().err
    assert not files[1].exists()


def test_an_output_that_cannot_be_resumed_from_is_refused(echo, files, capsys):
    assert batch((files[0], "/dev/null")) == 1
    assert "/dev/null must be a regular file" in capsys.readouterr().err


def test_what_the_system_refuses_is_one_line(echo, files, monkeypatch, capsys):
    assert batch((files[0], files[1].with_name("a" * 300))) == 1
    monkeypatch.setattr(job, "Service", Mock(side_effect=MemoryError))
    assert batch(files) == 1
    name, memory = capsys.readouterr().err.splitlines()
    assert "File name too long" in name
    assert memory.startswith("core: error: Too little memory.")


@pytest.mark.parametrize(
    "error",
    [
        ImportError("libtorch_cpu.so: failed to map segment from shared object"),
        RuntimeError("can't start new thread"),
    ],
)
def test_a_library_that_runs_out_of_addresses_gives_one_line(echo, files, monkeypatch, capsys, error):
    monkeypatch.setattr(job, "Service", Mock(side_effect=error))
    assert batch(files) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("core: error: Too little memory.") and "ulimit" in line
