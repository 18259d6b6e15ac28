"""`core serve`."""

import argparse
import logging

from socore._cli.flags import add_flags, add_positional, read_flags
from socore._config import EngineArgs, FrontendArgs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [MODEL] [flags]"
    add_positional(parser, "model")
    add_flags(parser, FrontendArgs, EngineArgs)


def run(namespace: argparse.Namespace) -> int:
    engine_args, frontend_args = read_flags(namespace, EngineArgs), read_flags(namespace, FrontendArgs)
    logging.getLogger("socore").setLevel(frontend_args.log_level.upper())

    from socore._server import serve

    return serve(engine_args, frontend_args)
