"""`core learn`, and the tasks that it writes.

The command and the task's folder are the interface. The modules of this package may change in any release.
"""

import importlib.util
from argparse import Namespace
from collections.abc import Sequence

from socore import Command, ConfigError, Description, EngineArgs, Task, hookimpl
from socore_learn import flags

_NEEDED = {
    "socore_extract": "the package app-extract: pip install ./plugins/app-extract",
    "peft": "torch and peft: pip install ./plugins/app-learn",
}


@hookimpl
def describe() -> Description:
    return Description(summary="Learn a task from labelled rows, and serve it")


@hookimpl
def commands() -> Sequence[Command]:
    summary = "Learn a task from labelled rows."
    return [Command(name="learn", summary=summary, add_arguments=flags.add, run=_learn, engine_flags=True)]


@hookimpl
def open_task(path: str, args: EngineArgs) -> Task:
    from socore_learn.serving import open_task

    return open_task(path, args)


def _learn(arguments: Namespace) -> int:
    for module, remedy in _NEEDED.items():
        if importlib.util.find_spec(module) is None:
            raise ConfigError(f"`core learn` needs {remedy}")
    from socore_learn.learning.command import run

    return run(arguments)
