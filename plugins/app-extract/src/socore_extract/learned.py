"""`--task`: asking a task that `core learn` wrote, which has its own schema and needs only the text."""

import hashlib
import os
from argparse import Namespace
from pathlib import Path

from socore import ConfigError
from socore_extract.schema import Schema, load_schema

_SETTLED = (
    *("schema", "instructions", "quote", "locale", "split_on", "part_size"),
    *("decide", "priors", "estimate_priors"),
)


def task_folder(arguments: Namespace) -> Path | None:
    """Its last part is the task's name as a model."""
    tasks = arguments.engine_args.tasks
    return Path(os.path.abspath(tasks[0])) if tasks else None  # noqa: PTH100 - A link keeps its own name.


def chosen_schema(arguments: Namespace) -> Schema | None:
    """Return the task's schema or that of --schema, if there is either."""
    if (folder := task_folder(arguments)) is None:
        return load_schema(arguments.schema, quote=arguments.quote) if arguments.schema else None
    first, *others = arguments.engine_args.tasks
    if others:
        raise ConfigError(f"Give one --task, not also {others[0]}. The inputs go before the flag.")
    if flag := next((name for name in _SETTLED if getattr(arguments, name)), None):
        raise ConfigError(f"A task has learned how to read its texts. Leave out --{flag.replace('_', '-')}.")
    if not (folder / "task.json").is_file():
        raise ConfigError(f"{first} is not a task that `core learn` has finished: it has no task.json.")
    return load_schema(str(folder / "schema.json"))


def task_fingerprint(folder: Path) -> str:
    """The same as a server gives it."""
    return hashlib.sha256((folder / "task.json").read_bytes()).hexdigest()[:16]
