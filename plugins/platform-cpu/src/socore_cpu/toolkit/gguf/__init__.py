"""GGUF files: finding them, and reading their metadata, tokenizer and tensors.

Reading the tensors takes the `gguf` package, which only platform-native depends on.
"""
