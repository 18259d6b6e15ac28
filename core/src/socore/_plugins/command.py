"""A subcommand that a plugin adds to `core`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from attrs import frozen


@frozen(kw_only=True)
class Command:
    """`core NAME`. Its functions are called only when it is named, so they may import what they need."""

    name: str
    summary: str
    """One line, for `core --help`."""
    run: Callable[[Namespace], int | None]
    """Returns the exit status, where None is 0. A `CoreError` or `OSError` becomes one line and status 1."""
    add_arguments: Callable[[ArgumentParser], None] | None = None
    engine_flags: bool = False
    """Also take `--config` and the engine's flags, and give `run` their `EngineArgs` as `engine_args`."""
