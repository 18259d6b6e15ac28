"""Finds and runs a command. This is the one place where an error becomes an exit status."""

import io
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib.metadata import version

from socore._cli import built_in
from socore._cli.flags import add_flags, read_flags
from socore._cli.parser import Parser
from socore._config import EngineArgs
from socore._config.system import require_posix
from socore._errors import ConfigError, CoreError
from socore._plugins.command import Command
from socore._plugins.registry import BUILT_IN, Registry

_PACKAGES = {"bench": "app-bench", "extract": "app-extract", "eval": "app-extract", "learn": "app-learn"}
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
        namespace = make_parser(words[0] if words else "").parse_args(words)
        if namespace._command.engine_flags:
            namespace.engine_args = read_flags(namespace, EngineArgs)
        return int(namespace._command.run(namespace) or 0)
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


def make_parser(named: str = "") -> Parser:
    """Return the parser for a command line whose first word is `named`."""
    parser = Parser(prog="core", description="An OpenAI-compatible inference server for structured output.")
    parser.add_argument("--version", action="version", version=f"core {version('core')}")
    choices = parser.add_subparsers(title="commands", metavar="COMMAND", required=True, parser_class=Parser)
    for name, command in _find_commands(named).items():
        added = choices.add_parser(name, help=command.summary.replace("%", "%%"), description=command.summary)
        added.set_defaults(_command=command)
        if name == named and command.add_arguments:
            command.add_arguments(added)
        if name == named and command.engine_flags:
            add_flags(added, EngineArgs)
    return parser


def _find_commands(named: str) -> dict[str, Command]:
    """The installed plugins are imported only if no built-in command is named."""
    if named in (commands := Registry.discover({BUILT_IN: built_in}, installed=False).commands()):
        return commands
    with redirect_stdout(sys.stderr):  # What a plugin prints on import is not the command's output.
        registry = Registry.discover({BUILT_IN: built_in})
        commands = registry.commands()
    if named not in commands:
        registry.warn_of_failures()
        if package := _PACKAGES.get(named):
            raise ConfigError(f"`core {named}` needs the package {package}: pip install ./plugins/{package}")
    return commands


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
