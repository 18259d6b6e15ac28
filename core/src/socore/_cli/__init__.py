"""The `core` command."""

from socore._cli.commands import main

__all__ = ["main"]
