"""`core extract` and `core eval`: documents and tables in, records out.

The commands are the interface. The modules of this package may change in any release.
"""

from argparse import Namespace
from collections.abc import Sequence

from socore import Command, Description, hookimpl
from socore_extract import flags


@hookimpl
def describe() -> Description:
    return Description(summary="Extract records from documents and tables, and score them against labels")


@hookimpl
def commands() -> Sequence[Command]:
    return [
        Command(
            name="extract",
            summary="Turn documents or a table's texts into records.",
            add_arguments=flags.add_extract_flags,
            run=_extract,
            engine_flags=True,
        ),
        Command(
            name="eval",
            summary="Score a schema and a model on labelled rows.",
            add_arguments=flags.add_eval_flags,
            run=_evaluate,
            engine_flags=True,
        ),
    ]


def _extract(arguments: Namespace) -> int:
    from socore_extract.extract import run

    return run(arguments)


def _evaluate(arguments: Namespace) -> int:
    from socore_extract.evaluate import run

    return run(arguments)
