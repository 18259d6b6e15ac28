"""Each backend behind the real server and model."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest

from tests.support import MODEL

pytestmark = pytest.mark.slow

NAMES = ["guidance", "xgrammar", "outlines", "lm-format-enforcer"]
CITY = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "maxLength": 8},
        "rank": {"type": "integer", "minimum": 1, "maximum": 9},
    },
    "required": ["city", "rank"],
}
YEAR = "(19|20)[0-9]{2} \\w{2}"


def ask(server, name, **fields):
    messages = [{"role": "user", "content": "Name the capital of France, as JSON."}]
    body = {"model": MODEL, "messages": messages, "temperature": 0, "max_tokens": 64}
    return server.request(
        "/v1/chat/completions", body | {"guided_decoding_backend": f"{name}:no-fallback"} | fields
    )


def test_all_backends_serve_side_by_side(server):
    requests = [
        (name, fields) for name in NAMES for fields in ({"guided_json": CITY}, {"guided_regex": YEAR})
    ]
    for name, fields in requests:  # compiled one by one, so that all are ready to share a batch
        ask(server, name, max_tokens=1, **fields)
    with ThreadPoolExecutor(len(requests)) as pool:
        answers = list(pool.map(lambda request: ask(server, request[0], **request[1]), requests))
    for (name, fields), answer in zip(requests, answers, strict=True):
        assert answer.status == 200, answer.text
        (choice,) = answer.json()["choices"]
        assert (answer.json()["structured_output"]["backend"], choice["finish_reason"]) == (name, "stop")
        if "guided_json" in fields:
            jsonschema.validate(json.loads(choice["message"]["content"]), CITY)
        else:
            assert re.fullmatch(YEAR, choice["message"]["content"])


@pytest.mark.parametrize("name", ["outlines", "lm-format-enforcer"])
def test_a_backend_with_no_grammars_refuses_one_by_name(server, name):
    answer = ask(server, name, guided_grammar='root ::= "a"')
    assert answer.status == 400
    assert name in answer.text and "gbnf" in answer.text.lower()
