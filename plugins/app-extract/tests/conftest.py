"""A stand-in server for the states that a small model cannot be led into, and a way to run the commands."""

import csv
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from socore._cli import main

CONTEXT = 400


class _Copier(BaseHTTPRequestHandler):
    """Answers with the word after `KEY=` for each key, or for a list with a record for each line."""

    def do_GET(self):
        self._send(200, {"data": [{"id": "copier", "max_model_len": CONTEXT}]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body)
        text, schema = body["messages"][-1]["content"], body["structured_outputs"]["json"]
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

    def _send(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def copier():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Copier) as server:
        server.requests, server.down = [], False
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def command(copier, tmp_path, monkeypatch):
    """Run a command against the stand-in, in a folder that has `record.json` and `list.json`."""
    monkeypatch.chdir(tmp_path)
    record = {"type": "object", "properties": {"city": {"type": "string"}, "mood": {"type": "string"}}}
    (tmp_path / "record.json").write_text(json.dumps(record))
    (tmp_path / "list.json").write_text(json.dumps({"type": "array", "items": record}))
    return lambda line, *more: main([*line.split(), *more, "--url", f"http://127.0.0.1:{copier.server_port}"])


@pytest.fixture
def rows():
    def rows(path):
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file))

    return rows
