"""Short ways for the server's tests to ask."""

import json
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlsplit

from socore._api.routes import routes
from tests.live import PATIENCE
from tests.support import MODEL

CHAT = "/v1/chat/completions"
COMPLETIONS = "/v1/completions"
POSTED = [route.path for route in routes() if route.method == "POST"]

FRUIT = {
    "type": "object",
    "properties": {"fruit": {"enum": ["apple", "quince"]}, "ripe": {"type": "boolean"}},
    "required": ["fruit", "ripe"],
    "additionalProperties": False,
}


def user(text):
    return [{"role": "user", "content": text}]


def chat_body(text="Is the apple ripe?", **fields):
    return {"messages": user(text), "temperature": 0, "max_tokens": 48, **fields}


def ask(client, text="Is the apple ripe?", **fields):
    """Send a chat request through the SDK, with `fields` as they are."""
    body = chat_body(text, **fields)
    messages, stream = body.pop("messages"), body.pop("stream", False)
    return client.chat.completions.create(model=MODEL, messages=messages, stream=stream, extra_body=body)


def say(client, text="Is the apple ripe?", **fields):
    return ask(client, text, **fields).choices[0].message.content


def json_schema(schema):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


def refusal(answer, status=400):
    """The error of an answer, which must have `status` and OpenAI's shape."""
    assert answer.status == status, answer.text
    error = answer.json()["error"]
    assert {"message", "type", "param", "code"} <= error.keys()
    return error


ENDLESS = {"max_tokens": 150_000, "ignore_eos": True}
"""More than the parrot platform writes in the time for which a test waits."""


def connect(server, *, context=None):
    address = urlsplit(server.url)
    if context:
        return HTTPSConnection(address.hostname, address.port, timeout=PATIENCE, context=context)
    return HTTPConnection(address.hostname, address.port, timeout=PATIENCE)


def begin(server, path, body, headers=None, *, context=None):
    """Send a request without waiting for its reply. The connection is the caller's to close."""
    connection = connect(server, context=context)
    connection.request("POST", path, json.dumps(body), headers or {})
    return connection
