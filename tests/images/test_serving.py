"""SmolVLM's real weights, over HTTP."""

import asyncio
import csv
import json
import shlex
from contextlib import closing
from unittest.mock import Mock

import openai
import pytest
from PIL import Image

from socore import Service
from socore._cli import main
from socore_cpu.toolkit.images.encoder import Encoder
from tests.config.launch import parse
from tests.images.pictures import MODEL, ONE_TILE, data_url, saved, sign, user
from tests.live import running_server

pytestmark = pytest.mark.slow

CHAT = "/v1/chat/completions"
TOTAL, OTHER = sign("TOTAL 42"), sign("TOTAL 97")
SCHEMA = {"type": "object", "properties": {"total": {"type": "integer"}}, "required": ["total"]}
QUESTION = "What is the total? Answer in JSON."


@pytest.fixture(scope="module")
def seeing():
    with running_server(*ONE_TILE, "--limit-mm-per-prompt", '{"image": 2}', model=MODEL) as server:
        yield server


@pytest.fixture
def sdk(seeing):
    with openai.OpenAI(base_url=f"{seeing.url}/v1", api_key="none", max_retries=0) as client:
        yield client


def ask(server, *items, **fields):
    body = {
        "messages": [user(*items)],
        "temperature": 0,
        "max_tokens": 24,
        "structured_outputs": {"json": SCHEMA},
    }
    return server.request(CHAT, body | fields)


def test_each_image_gets_its_own_answer_and_its_own_blocks(seeing):
    replies = [ask(seeing, image, QUESTION).json() for image in (TOTAL, OTHER, TOTAL)]
    totals = [json.loads(reply["choices"][0]["message"]["content"])["total"] for reply in replies]
    assert totals == [42, 97, 42]
    _, other, again = (reply["usage"]["prompt_tokens_details"]["cached_tokens"] for reply in replies)
    assert other < 8 and again >= 64  # Only the few tokens before the image are shared.


def test_a_tool_call_streams(sdk):
    tool = {
        "type": "function",
        "function": {"name": "pay", "parameters": SCHEMA | {"additionalProperties": False}},
    }
    fields = {"tools": [tool], "tool_choice": "required", "parallel_tool_calls": False, "temperature": 0}
    with sdk.chat.completions.stream(model=MODEL, messages=[user(TOTAL, QUESTION)], **fields) as stream:
        (call,) = stream.get_final_completion().choices[0].message.tool_calls
    assert json.loads(call.function.arguments) == {"total": 42}


def test_responses_takes_input_image(sdk):
    image = {"type": "input_image", "image_url": data_url(OTHER), "detail": "auto"}
    message = {"role": "user", "content": [image, {"type": "input_text", "text": QUESTION}]}
    form = {"type": "json_schema", "name": "bill", "schema": SCHEMA}
    reply = sdk.responses.create(model=MODEL, input=[message], text={"format": form}, temperature=0)
    assert json.loads(reply.output_text) == {"total": 97}


def test_the_image_token_in_a_users_text_stays_text(seeing):
    tokens = seeing.request(
        "/tokenize", {"messages": [user(TOTAL, "<image>")], "return_token_strs": True}
    ).json()
    assert tokens["token_strs"].count("<image>") == 64


def test_a_quote_comes_from_the_text_beside_an_image(seeing):
    options = {"json": {"type": "string", "x-quote": True}}
    reply = ask(seeing, "The total", TOTAL, "is 42", structured_outputs=options).json()
    place = reply["structured_output"]["sources"][""]
    assert "The total\nis 42"[place["start"] : place["end"]] == json.loads(
        reply["choices"][0]["message"]["content"]
    )
    assert ask(seeing, TOTAL, structured_outputs=options).json()["error"]["code"] == "no_source"


@pytest.mark.parametrize(
    ("items", "place", "code"),
    [
        (["?", b"not an image"], 1, "invalid_image"),
        ([TOTAL, OTHER, TOTAL], 2, "limit_exceeded"),
        ([Image.new("1", (9000, 9000))], 0, "limit_exceeded"),
    ],
)
def test_a_bad_image_is_refused_at_its_place(seeing, items, place, code):
    answer = ask(seeing, *items)
    error = answer.json()["error"]
    assert (answer.status, error["code"], error["param"]) == (
        400,
        code,
        f"messages[0].content[{place}].image_url.url",
    )


def test_no_path_is_read(seeing, tmp_path):
    TOTAL.save(path := tmp_path / "total.png")
    for url in (str(path), path.as_uri()):
        assert "must be a data URL" in ask(seeing, {"url": url}).json()["error"]["message"]


def test_a_model_for_text_refuses_images_by_name(server):
    error = ask(server, TOTAL, QUESTION).json()["error"]
    assert error["code"] == "images_unsupported" and "SmolLM2-135M-Instruct takes none" in error["message"]


def test_extract_reads_photographs_and_scanned_pages(seeing, tmp_path):
    (folder := tmp_path / "in").mkdir()
    TOTAL.save(folder / "a.JPG")
    OTHER.save(folder / "b.pdf")
    (folder / "c.png").write_bytes(saved(TOTAL)[:200])
    (schema := tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    out = tmp_path / "out.csv"
    main(["extract", str(folder), "--schema", str(schema), "-o", str(out), "--url", seeing.url])
    rows = list(csv.DictReader(out.read_text(encoding="utf-8-sig").splitlines()))
    assert [row["total"] for row in rows] == ["42", "97", ""]
    assert "damaged image" in rows[2]["_error"]


def test_generate_takes_image_files(tmp_path, capsys):
    OTHER.save(path := tmp_path / "total.webp")
    flags = ["--model", MODEL, *ONE_TILE, "--image", str(path), "--regex", " ?[0-9]+", "--temperature", "0"]
    assert main(["generate", "What is the total?", *flags]) == 0
    assert capsys.readouterr().out.strip() == "97"


def test_each_key_encodes_its_own_images(monkeypatch):
    encode = Mock(wraps=Encoder._run)
    monkeypatch.setattr(Encoder, "_run", lambda *arguments: encode(*arguments))
    body = json.dumps({"messages": [user(TOTAL, QUESTION)], "max_tokens": 1}).encode()
    counts = []
    with closing(Service(*parse(shlex.join([MODEL, *ONE_TILE, "--api-key", "ann", "bob"])))) as service:
        for key in ("ann", "ann", "bob"):
            assert (
                asyncio.run(service.handle("POST", CHAT, {"authorization": f"Bearer {key}"}, body)).status
                == 200
            )
            counts.append(encode.call_count)
    assert counts == [1, 1, 2]
