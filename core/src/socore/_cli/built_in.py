"""The core's own commands, as a plugin."""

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
