import pytest
import tokenizers
from huggingface_hub import hf_hub_download

from socore._models.tokenizer import make_vocabulary
from tests.support import MODEL


@pytest.fixture(scope="session")
def vocabulary():
    tokenizer = tokenizers.Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    return make_vocabulary(tokenizer, [tokenizer.token_to_id("<|im_end|>")], tokenizer.get_vocab_size())
