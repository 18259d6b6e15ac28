"""`core serve`."""

import argparse
import logging

from socore._cli.flags import add_flags, read_flags
from socore._cli.parser import RecordSetting
from socore._config import EngineArgs, FrontendArgs
from socore._config.fields import settings_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [MODEL] [flags]"
    doc = settings_of(EngineArgs)["model"].doc
    parser.add_argument("model", action=RecordSetting, key="model", nargs="?", metavar="MODEL", help=doc)
    add_flags(parser, FrontendArgs, EngineArgs)


def run(namespace: argparse.Namespace) -> int:
    engine_args, frontend_args = read_flags(namespace, EngineArgs), read_flags(namespace, FrontendArgs)
    logging.getLogger("socore").setLevel(frontend_args.log_level.upper())

    from socore._server import serve

    return serve(engine_args, frontend_args)
