"""The core's own commands, as a plugin."""

from argparse import ArgumentParser
from collections.abc import Sequence
from importlib import import_module

from socore._plugins.command import Command
from socore._plugins.hooks import hookimpl


@hookimpl
def commands() -> Sequence[Command]:
    return [
        _command("serve", "Serve a model over HTTP."),
        _command("generate", "Answer one prompt, without a server.", engine_flags=True),
        _command("batch", "Answer a file of requests in OpenAI's batch format."),
        _command("check", "Show how each backend would enforce a JSON schema."),
        _command("plugins", "Show the installed plugins."),
        Command(
            name="bench",
            summary="Measure speed or schema coverage.",
            add_arguments=_add_benchmarks,
            run=lambda namespace: namespace.benchmark(namespace),
        ),
    ]


def _command(name: str, summary: str, *, engine_flags: bool = False) -> Command:
    """The module of that name has `add_arguments` and `run`. It is imported when the command is named."""
    module = f"socore._cli.{name}"
    return Command(
        name=name,
        summary=summary,
        add_arguments=lambda parser: import_module(module).add_arguments(parser),
        run=lambda namespace: import_module(module).run(namespace),
        engine_flags=engine_flags,
    )


def _add_benchmarks(parser: ArgumentParser) -> None:
    from socore._cli import bench, coverage

    choices = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary, module in (
        ("serve", "Time any OpenAI-compatible server.", bench),
        ("coverage", "Count the schemas of a data set that are enforced exactly.", coverage),
    ):
        benchmark = choices.add_parser(name, help=summary, description=summary)
        benchmark.set_defaults(benchmark=module.run)
        module.add_arguments(benchmark)
