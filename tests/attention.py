"""Attention as the textbook has it."""

import torch


def reference_attention(qkv, layer):
    """For one whole sequence: [tokens, heads + 2 * kv_heads, head_size] to [tokens, heads * head_size]."""
    queries, keys, values = qkv.float().transpose(0, 1).split([layer.heads, layer.kv_heads, layer.kv_heads])
    shared = torch.arange(layer.heads) // (layer.heads // layer.kv_heads)
    scores = queries @ keys[shared].mT * layer.scale
    if layer.soft_cap:
        scores = layer.soft_cap * torch.tanh(scores / layer.soft_cap)
    seen = torch.ones(len(qkv), len(qkv), dtype=torch.bool).tril().triu(1 - (layer.window or len(qkv)))
    return (scores.masked_fill(~seen, -torch.inf).softmax(2) @ values[shared]).transpose(0, 1).flatten(1)
