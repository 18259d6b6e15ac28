import os

import pytest
import tokenizers
from huggingface_hub import hf_hub_download

from socore._models.tokenizer import make_vocabulary
from tests.live import PATIENCE, running_server
from tests.support import MODEL

os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it on import, which any test may cause.


@pytest.fixture(scope="session")
def vocabulary():
    tokenizer = tokenizers.Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    return make_vocabulary(tokenizer, [tokenizer.token_to_id("<|im_end|>")], tokenizer.get_vocab_size())


@pytest.fixture(scope="session")
def server():
    """The 135M model behind `core serve`, with default flags but for the temperature."""
    with running_server() as server:
        yield server


@pytest.fixture(scope="session")
def client(server):
    import openai  # Not every test environment has it.

    with openai.OpenAI(
        base_url=f"{server.url}/v1", api_key="none", max_retries=0, timeout=PATIENCE
    ) as client:
        yield client
