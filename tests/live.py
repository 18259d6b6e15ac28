"""A real `core serve` process for tests to talk to."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from attrs import frozen

from tests.support import GREEDY, MODEL

PATIENCE = 300
"""Seconds after which a test gives up waiting. It is no measure of speed."""


@frozen
class Answer:
    status: int
    headers: dict
    text: str

    def json(self):
        return json.loads(self.text)

    def events(self):
        """The JSON of each event of a stream."""
        return [json.loads(data) for data in re.findall(r"^data: (\{.*)$", self.text, re.MULTILINE)]


@frozen
class Server:
    url: str
    process: subprocess.Popen
    log_file: Path

    def log(self):
        return self.log_file.read_text()

    def request(self, path, body=None, *, headers=None, method=None):
        """Send `body` as JSON, or as it is if it is bytes. Any status comes back as an `Answer`."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Content-Type": "application/json", **(headers or {})}
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        try:
            reply = urllib.request.urlopen(request, timeout=PATIENCE)
        except urllib.error.HTTPError as error:
            reply = error
        with reply:
            names = {name.lower(): value for name, value in reply.headers.items()}
            return Answer(reply.status, names, reply.read().decode())

    def metric(self, name, **labels):
        """Sum the samples called `name` that carry `labels`."""
        lines = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", self.request("/metrics").text, re.MULTILINE)
        wanted = [f'{label}="{value}"' for label, value in labels.items()]
        return sum(float(value) for found, value in lines if all(label in found for label in wanted))


def wait_until(condition):
    """Poll `condition` until it gives something true, and return that."""
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError("The condition never came true.")
        time.sleep(0.05)
    return found


def serve_command(*flags, model=MODEL, python=sys.executable):
    """The command line of a server on a free port, which is greedy unless asked. Any of `flags` wins."""
    words = [
        Path(python).with_name("core"),
        "serve",
        model,
        "--port",
        0,
        "--generation-config",
        GREEDY,
        *flags,
    ]
    return list(map(str, words))


@contextmanager
def running_server(*flags, model=MODEL, env=None, python=sys.executable):
    """Start a server from the environment of `python`, with `env` added to ours, and stop it afterwards."""
    with tempfile.TemporaryDirectory() as folder:
        log_file = Path(folder, "server.log")
        with log_file.open("w") as log:
            process = subprocess.Popen(
                serve_command(*flags, model=model, python=python),
                stdout=log,
                stderr=subprocess.STDOUT,
                env={**os.environ, **(env or {})},
            )

        def address():
            if process.poll() is not None:
                raise RuntimeError(f"The server exited with {process.returncode}:\n{log_file.read_text()}")
            return re.search(r"Serving .* at (https?://\S+)\n", log_file.read_text())

        try:
            yield Server(wait_until(address)[1], process, log_file)
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()
