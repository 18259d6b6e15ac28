"""Speculative decoding with no draft model. It never changes a reply."""
