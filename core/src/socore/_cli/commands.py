"""The table of commands, and the one place where an error becomes an exit status."""

import argparse
import io
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import partial
from importlib import import_module
from importlib.metadata import version
from typing import Any

from socore._cli.flags import add_flags, read_flags
from socore._cli.parser import Parser
from socore._config import EngineArgs
from socore._config.system import require_posix
from socore._errors import CoreError
from socore._plugins.command import Command
from socore._plugins.registry import Registry

# A command's module has `add_arguments(parser)` and `run(namespace)`, and is imported only when named.
_COMMANDS: dict[str, tuple[str, Any]] = {
    "serve": ("Serve a model over HTTP.", "serve"),
    "generate": ("Answer one prompt, without a server.", "generate"),
    "batch": ("Answer a file of requests in OpenAI's batch format.", "batch"),
    "check": ("Show how each backend would enforce a JSON schema.", "check"),
    "plugins": ("Show the installed plugins.", "plugins"),
    "bench": (
        "Measure speed or schema coverage.",
        {
            "serve": ("Time any OpenAI-compatible server.", "bench"),
            "coverage": ("Count the schemas of a data set that are enforced exactly.", "coverage"),
        },
    ),
}

_NO_MEMORY = "Too little memory. Use a smaller --model, or lower --kv-cache-memory-bytes."
# What the loader, threading and torch say in place of a MemoryError.
_SIGNS_OF_NO_MEMORY = ("failed to map segment", "can't start new thread", "Cannot allocate memory")


def main(argv: Sequence[str] | None = None) -> int:
    _start_logging()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # As JSON is, in any locale.
    try:
        require_posix()
        words = sys.argv[1:] if argv is None else argv
        namespace = make_parser(_plugin_commands(words[0] if words else "")).parse_args(words)
        return int(namespace._run(namespace) or 0)
    except CoreError as error:
        return _fail(_with_pointer(error))
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has gone; Python would complain again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except MemoryError:
        return _fail(_NO_MEMORY)
    except (OSError, ImportError, RuntimeError) as error:
        if sign := next((words for words in _SIGNS_OF_NO_MEMORY if words in str(error)), None):
            return _fail(f"{_NO_MEMORY} The system said: {sign}. See `ulimit -a` for this process's limits.")
        if isinstance(error, OSError):
            return _fail(str(error))
        raise


def make_parser(added: Sequence[Command] = ()) -> Parser:
    parser = Parser(prog="core", description="An OpenAI-compatible inference server for structured output.")
    parser.add_argument("--version", action="version", version=f"core {version('core')}")
    _add_commands(parser, _COMMANDS | {one.name: (one.summary, one) for one in added})
    return parser


def _plugin_commands(named: str) -> list[Command]:
    """Return the plugins' commands, unless a built-in one is named. Built-in names cannot be taken."""
    if named in _COMMANDS:
        return []
    with redirect_stdout(sys.stderr):  # What a plugin prints on import is not the command's output.
        registry = Registry.discover()
        commands = registry.commands()
    if named not in commands:
        registry.warn_of_failures()
    return [command for name, command in commands.items() if name not in _COMMANDS]


def _add_commands(parser: argparse.ArgumentParser, commands: dict[str, tuple[str, Any]]) -> None:
    choices = parser.add_subparsers(title="commands", metavar="COMMAND", required=True, parser_class=Parser)
    for name, (summary, target) in commands.items():
        command = choices.add_parser(name, help=summary.replace("%", "%%"), description=summary)
        if isinstance(target, dict):
            _add_commands(command, target)
        elif isinstance(target, Command):
            command.populate = partial(_add_plugin, target)
        else:
            command.populate = partial(_add_builtin, target)


def _add_builtin(name: str, parser: argparse.ArgumentParser) -> None:
    module = import_module(f"socore._cli.{name}")
    parser.set_defaults(_run=module.run)
    module.add_arguments(parser)


def _add_plugin(command: Command, parser: argparse.ArgumentParser) -> None:
    def run(namespace: argparse.Namespace) -> int | None:
        if command.engine_flags:
            namespace.engine_args = read_flags(namespace, EngineArgs)
        return command.run(namespace)

    parser.set_defaults(_run=run)
    if command.add_arguments:
        command.add_arguments(parser)
    if command.engine_flags:
        add_flags(parser, EngineArgs)


def _start_logging() -> None:
    """Show warnings from any library. `core serve` lowers the level of the project's own logger."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(handlers=[handler])


def _fail(message: str) -> int:
    print("core: error:", *(line.strip() for line in message.splitlines()), file=sys.stderr)
    return 1


def _with_pointer(error: CoreError) -> str:
    message = error.message
    return f"{message} (at {error.pointer})" if error.pointer and error.pointer not in message else message
