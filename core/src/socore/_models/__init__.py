"""Checkpoints, tokenizers and the model definitions that every platform shares."""
