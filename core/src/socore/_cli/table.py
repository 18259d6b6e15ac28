"""Aligned columns as plain text: nothing in a cell is markup, and a row stays on one line for `grep`."""

from collections.abc import Sequence


def format_table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def printable(text: str) -> str:
    """Keep a property's name from moving the cursor or breaking a row."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
