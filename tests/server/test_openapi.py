"""/openapi.json is valid, and says of a body what the server does."""

import jsonschema
import pytest
from openapi_spec_validator import OpenAPIV31SpecValidator

from tests.server.asking import CHAT, POSTED, chat_body
from tests.server.test_refusals import SOUND_BODIES


@pytest.fixture(scope="module")
def document(server):
    return server.request("/openapi.json").json()


def accepts(document, route, body):
    schema = document["paths"][route]["post"]["requestBody"]["content"]["application/json"]["schema"]
    return jsonschema.Draft202012Validator(schema | {"components": document["components"]}).is_valid(body)


def test_the_document_is_valid_and_has_every_route(server, document):
    OpenAPIV31SpecValidator(document).validate()
    known = server.request("/nowhere").json()["error"]["message"].partition("These exist: ")[2]
    assert document["paths"].keys() >= {*POSTED, "/health", "/v1/models"}
    assert all(path in known for path in document["paths"])


@pytest.mark.parametrize("route", POSTED)
def test_sound_bodies_fit(document, route):
    assert accepts(document, route, SOUND_BODIES[route])


@pytest.mark.parametrize(
    ("fields", "valid"),
    [
        ({"temperature": None, "user": "ada", "structured_outputs": {"regex": "a", "json": None}}, True),
        ({"max_tokens": 1, "tools": [{"type": "custom", "custom": {"name": "edit"}}]}, True),
        ({"temperature": 3}, False),
        ({"messages": None}, False),
        ({"messages": [{"role": "narrator"}]}, False),
        ({"tools": [{"function": {}}]}, False),
        ({"logit_bias": {"5": 101}}, False),
        ({"structured_outputs": {"regexp": "a"}}, False),
    ],
)
def test_the_document_and_the_server_agree(server, document, fields, valid):
    body = chat_body(**fields)
    assert accepts(document, CHAT, body) == (server.request(CHAT, body).status == 200) == valid
