"""Choosing a backend and compiling a constraint for it, in worker processes and behind a cache."""
