"""The environment that the README's first command makes."""

import json
import subprocess

from socore import EngineArgs
from socore._models.checkpoint import fetch_checkpoint
from tests.adapters.making import make_adapter
from tests.gguf_writing import llama
from tests.images.pictures import MODEL, sign, user
from tests.install.commands import output
from tests.live import running_server, serve_command
from tests.support import MODEL as TEXT_MODEL


def test_it_is_small(python):
    listed = json.loads(output(python, "-m", "pip", "list", "--format", "json"))
    assert not {"torch", "transformers"} & {one["name"] for one in listed}
    size = int(output("du", "-sk", python.parent.parent).split()[0]) * 1024
    print(f"{size / 1e6:.0f} MB")
    assert size < 400e6


def test_a_chat_keeps_to_its_schema(server):
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
    body = {"messages": [user("Answer.")], "temperature": 0, "structured_outputs": {"json": schema}}
    reply = server.request("/v1/chat/completions", body).json()["choices"][0]["message"]["content"]
    assert isinstance(json.loads(reply)["ok"], bool)


def test_an_adapter_is_served(python, tmp_path):
    make_adapter(fetch_checkpoint(EngineArgs(model=TEXT_MODEL)).folder, tmp_path, target_modules=["v_proj"])
    with running_server("--enable-lora", "--lora-modules", f"odd={tmp_path}", python=python) as server:
        body = {"prompt": "One, two,", "temperature": 0, "max_tokens": 1, "logprobs": 0}
        base, odd = (
            server.request("/v1/completions", body | {"model": name}).json()["choices"][0]["logprobs"]
            for name in (TEXT_MODEL, "odd")
        )
    assert base["token_logprobs"] != odd["token_logprobs"]


def test_a_gguf_file_is_served(python, tmp_path):
    path = llama(tmp_path / "model.gguf", kinds={"": "Q4_0"})
    with running_server("--download-dir", tmp_path, model=path, python=python) as server:
        reply = server.request("/v1/completions", {"prompt": "abc", "guided_choice": ["yes", "no"]}).json()
    assert reply["choices"][0]["text"] in ("yes", "no")


def test_a_model_that_native_does_not_take_says_what_to_install(python):
    command = serve_command("--dtype", "float32", python=python)
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode
    assert "pip install ./plugins/platform-cpu" in done.stderr


def test_a_model_for_images_serves_text_and_says_what_images_need(python):
    with running_server(model=MODEL, python=python) as server:
        body = {"messages": [user("What is the capital of France?")], "temperature": 0, "max_tokens": 12}
        assert "Paris" in server.request("/v1/chat/completions", body).text
        body["messages"] = [user(sign("STOP"), "What does it say?")]
        error = server.request("/v1/chat/completions", body).json()["error"]
    assert error["code"] == "images_unsupported"
    assert "pip install ./plugins/platform-cpu" in error["message"]


def test_it_needs_no_image_library(python):
    assert "pillow" not in output(python, "-m", "pip", "list").lower()
