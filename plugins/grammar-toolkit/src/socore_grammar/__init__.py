"""What grammar backends share. Use it through `socore.backend` and `socore.testing`, which find a copy.

Each of our backends ships one under its own name, so imports within this package are relative.
"""
