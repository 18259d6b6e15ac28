"""`--url`, when the server or the way to it is at fault."""

import time
from email.utils import formatdate

import pytest

from socore_extract import client

LINE = "extract in.txt --schema record.json -o out.jsonl"


@pytest.fixture(autouse=True)
def text(tmp_path):
    (tmp_path / "in.txt").write_text("city=Oslo")


def says(status, body=b"<html>Bad gateway</html>", **headers):
    return lambda handler: handler._send(status, body, headers.items())


def error(status, code=None):
    return says(status, {"error": {"message": "It broke.", "code": code}})


@pytest.mark.parametrize(
    "fault",
    [says(502), says(200), error(503), error(429), error(500), lambda _: None, lambda _: time.sleep(1.5)],
    ids=["502", "a page", "503", "429", "500", "dropped", "stalled"],
)
def test_a_passing_fault_is_retried(command, copier, rows, tmp_path, fault):
    copier.faults = [fault]
    assert command(f"{LINE} --timeout 1") == 0
    assert (rows(tmp_path / "out.jsonl")[0]["city"], len(copier.requests) > 1) == ("Oslo", True)


def test_a_fault_that_stays_ends_the_job_in_one_line(command, copier, tmp_path, capsys):
    copier.faults = [says(200)] * 3
    assert command(f"{LINE} --retries 2") == 1
    assert "gave HTTP 200 and b'<html>Bad gateway</html>'. Run the command again" in capsys.readouterr().err
    assert not copier.faults and not list(tmp_path.glob("*out*"))


def test_retry_after_is_honoured_up_to_the_timeout(command, copier, monkeypatch, capsys):
    waits, sleep = [], client.asyncio.sleep
    monkeypatch.setattr(client.asyncio, "sleep", lambda seconds: waits.append(seconds) or sleep(0))
    afters = ["7", formatdate(time.time() + 300, usegmt=True), "3600"]
    copier.faults = [says(429, **{"Retry-After": after}) for after in afters]
    assert command(LINE) == 1
    assert [each for each in waits if each] == [7, pytest.approx(300, abs=60)]
    assert "asks for a wait of 3600 s" in capsys.readouterr().err


def test_a_row_that_failed_is_tried_again_by_the_next_run(command, copier, rows, tmp_path):
    copier.faults = [error(500)] * 3
    assert (command(LINE), rows(tmp_path / "out.jsonl")[0]["_error"]) == (1, "in.txt: It broke.")
    assert command(LINE) == 0
    assert [(row["city"], row["_error"]) for row in rows(tmp_path / "out.jsonl")] == [("Oslo", None)]


def test_another_vendors_server_is_refused(command, copier, tmp_path, capsys):
    copier.faults = [says(200, {"choices": [{"message": {"content": "{}"}, "finish_reason": "stop"}]})]
    assert command(LINE) == 1
    copier.model["owned_by"] = "vllm"
    assert command(LINE) == 1
    assert capsys.readouterr().err.count("not a core server") == 2
    assert not (tmp_path / "out.jsonl").exists()


def test_a_value_that_cannot_fit_costs_no_row_unless_that_was_asked_for(command, copier, tmp_path):
    copier.faults = [error(422, "overridden")]
    assert command(f"{LINE} --locale de-DE") == 0
    options = [request["structured_outputs"] for request in copier.requests]
    assert [(each.get("on_override"), each["locale"]) for each in options] == [
        (None, "de-DE"),
        ("report", "de-DE"),
    ]
    copier.faults = [error(422, "overridden")]
    assert command(LINE, "--extra-body", '{"structured_outputs": {"on_override": "error"}}') == 1
