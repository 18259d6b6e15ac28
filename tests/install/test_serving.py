"""The core beside one backend, one platform and the apps."""

import json
import os
import re
from urllib.parse import urljoin

import pytest

from tests.install.commands import output
from tests.support import MODEL

FLAG = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
CONSTRAINTS = {
    "json_schema": ({"json": FLAG}, r'\s*\{\s*"ok"\s*:\s*(true|false)\s*\}\s*'),
    "regex": ({"regex": "[0-9]{3}"}, "[0-9]{3}"),
    "choice": ({"choice": ["red", "green"]}, "red|green"),
    "gbnf": ({"grammar": 'root ::= "a" [0-9]'}, "a[0-9]"),
    "lark": ({"grammar": 'start: "b" DIGIT\nDIGIT: /[0-9]/'}, "b[0-9]"),
}


@pytest.fixture(scope="module")
def backend(python):
    listed = json.loads(output(python.with_name("core"), "plugins", "list", "--json"))
    assert [one for one in listed if one["status"] == "failed"] == []
    (alone,) = [one for one in listed if one["kind"] == "backend"]
    assert (alone["distribution"], alone["status"]) == (os.environ["INSTALLED_BACKEND"], "ok")
    return json.loads(output(python.with_name("core"), "plugins", "show", alone["name"], "--json"))


@pytest.mark.parametrize("ability", CONSTRAINTS)
def test_it_serves_what_it_declares_and_refuses_the_rest_by_name(server, backend, ability):
    constraint, pattern = CONSTRAINTS[ability]
    body = {
        "messages": [{"role": "user", "content": "Answer."}],
        "temperature": 0,
        "structured_outputs": constraint,
    }
    answer = server.request("/v1/chat/completions", body)
    if ability in backend["abilities"]:
        assert answer.status == 200, answer.text
        assert answer.json()["structured_output"]["backend"] == backend["name"]
        assert re.fullmatch(pattern, answer.json()["choices"][0]["message"]["content"])
    else:
        assert answer.status == 400, answer.text
        message = answer.json()["error"]["message"].lower()
        assert backend["name"] in message
        assert ability in message


def test_the_apps_work(python, server):
    assert "--schema" in output(python.with_name("core"), "extract", "--help")
    assert "--minutes" in output(python.with_name("core"), "learn", "--help")
    output(python, "-c", "import socore_learn.learning.with_encoders, socore_learn.learning.with_model")
    page = re.search(r"http\S+(/playground\S*)", server.log())[1]
    script = re.search(r'<script[^>]* src="([^"]+)"', server.request(page).text)[1]
    assert "import" in server.request(urljoin(page, script)).text
    body = {"model": MODEL, "max_tokens": 2, "messages": [{"role": "user", "content": "Hello."}]}
    assert server.request("/v1/messages", body).json()["role"] == "assistant"
    body = {"state": "Hello.", "questions": {"kind": {"type": "noul", "instructions": "Is it a greeting?"}}}
    assert 0 < server.request("/v1/systemone", body).json()["answers"]["kind"]["noul"] < 1
