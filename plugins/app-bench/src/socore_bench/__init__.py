"""`core bench`: measure a server's speed, or how many schemas are enforced exactly.

The command is the interface. The modules of this package may change in any release.
"""

from argparse import ArgumentParser
from collections.abc import Sequence

from socore import Command, Description, hookimpl


@hookimpl
def describe() -> Description:
    return Description(summary="Measure the speed of any server, and the coverage of schemas")


@hookimpl
def commands() -> Sequence[Command]:
    return [
        Command(
            name="bench",
            summary="Measure speed or schema coverage.",
            add_arguments=_add_measures,
            run=lambda arguments: int(arguments.measure(arguments)),
        )
    ]


def _add_measures(parser: ArgumentParser) -> None:
    from socore_bench import coverage, serve

    measures = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module, summary in (
        ("serve", serve, "Time any OpenAI-compatible server."),
        ("coverage", coverage, "Count the schemas of a data set that are enforced exactly."),
    ):
        measure = measures.add_parser(name, help=summary, description=summary)
        measure.set_defaults(measure=module.run)
        module.add_arguments(measure)
