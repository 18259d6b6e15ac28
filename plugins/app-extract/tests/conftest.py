"""A stand-in server for the states that a small model cannot be led into, and a way to run the commands."""

import csv
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from socore._cli import main
from socore_extract import client

CONTEXT = 400
ITEM = {"type": "object", "properties": {"name": {"type": "string"}, "amount": {"type": "number"}}}
INVOICE = {
    "type": "object",
    "properties": {
        "vendor": {"type": "string"},
        "date": {"type": "string", "format": "date"},
        "total": {"type": "number"},
        "paid": {"type": "boolean"},
        "items": {"type": "array", "items": ITEM},
    },
}


class _Copier(BaseHTTPRequestHandler):
    """Answers with the word after `KEY=` for each key, or for a list with a record for each line.

    A text that is JSON is answered with itself, and its key `report` with `structured_output`.
    """

    def do_GET(self):
        self._send(200, {"data": [self.server.model]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body)
        text, schema = body["messages"][-1]["content"], body["structured_outputs"]["json"]
        if self.server.faults:
            return self.server.faults.pop(0)(self)
        if text.startswith("{"):
            record = json.loads(text)
            report = record.pop("report", {})
            choice = {"message": {"content": json.dumps(record)}, "finish_reason": "stop"}
            return self._send(200, {"choices": [choice], "structured_output": report})
        if len(text) > CONTEXT:
            return self._send(400, {"error": {"message": "Too long.", "code": "context_length_exceeded"}})
        if "DOWN" in text and self.server.down:
            return self._send(503, {"error": {"message": "Stopping."}})
        is_list, report = schema["type"] == "array", {"sources": {}, "confidence": {}, "options": {}}
        records = []
        for part in re.finditer(r".*=.*" if is_list else r"(?s).+", text):
            records.append({})
            for found in re.compile(r"(\w+)=(\S+)").finditer(text, *part.span()):
                pointer = f"/{len(records) - 1}" * is_list + f"/{found[1]}"
                records[-1][found[1]] = found[2]
                report["sources"][pointer] = {"message": 1, "start": found.start(2), "end": found.end(2)}
                report["confidence"][pointer] = min(len(found[2]) / 10, 1)
                report["options"][pointer] = {"glad": 0.9, "sad": 0.1}
        message = {"content": json.dumps(records if is_list else records[0])}
        return self._send(
            200, {"choices": [{"message": message, "finish_reason": "stop"}], "structured_output": report}
        )

    def _send(self, status, body, headers=()):
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def copier(monkeypatch):
    monkeypatch.setattr(client, "_FIRST_WAIT", 0.001)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Copier) as server:
        server.requests, server.faults, server.down = [], [], False
        server.model = {"id": "copier", "owned_by": "core", "max_model_len": CONTEXT, "fingerprint": "1"}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def command(copier, tmp_path, monkeypatch):
    """Run a command against the stand-in, in a folder that has three schemas."""
    monkeypatch.chdir(tmp_path)
    record = {"type": "object", "properties": {"city": {"type": "string"}, "mood": {"type": "string"}}}
    (tmp_path / "record.json").write_text(json.dumps(record))
    (tmp_path / "list.json").write_text(json.dumps({"type": "array", "items": record}))
    (tmp_path / "invoice.json").write_text(json.dumps(INVOICE))
    return lambda line, *more: main([*line.split(), *more, "--url", f"http://127.0.0.1:{copier.server_port}"])


@pytest.fixture
def rows():
    def rows(path):
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file))

    return rows


@pytest.fixture
def invoice(tmp_path):
    """Write a document that the stand-in answers with these values."""

    def write(name, **values):
        (tmp_path / "docs").mkdir(exist_ok=True)
        (tmp_path / "docs" / f"{name}.txt").write_text(json.dumps({"vendor": name} | values))

    return write
