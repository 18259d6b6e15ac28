"""Converting the tokenizers that only transformers can read."""

from pathlib import Path

import transformers


def convert(source: Path, target: Path, *, trust_remote_code: bool) -> None:
    """Save the tokenizer of `source` in `target`, as a tokenizer.json with a complete config."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=trust_remote_code)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise ValueError(f"{type(tokenizer).__name__} is not built on the `tokenizers` library")
    tokenizer.save_pretrained(target)
