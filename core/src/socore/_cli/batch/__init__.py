"""`core batch`: answer a file in OpenAI's batch format through the same path as the server."""

import argparse
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

from attrs import evolve

from socore._app.output import OutputFile
from socore._cli.batch.lines import count_lines, read_lines
from socore._cli.batch.results import find_answered, summarise
from socore._cli.flags import add_flags, read_flags
from socore._config import EngineArgs, FrontendArgs
from socore._config.fields import settings_of

_FRONTEND = {"served_model_name", "max_body_size", "max_nesting", "max_n", "max_tools", "max_stop_strings"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s IN.jsonl -o OUT.jsonl [flags]"
    parser.add_argument("input", metavar="IN.jsonl", type=Path, help="The requests, one on each line.")
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUT.jsonl",
        type=Path,
        required=True,
        help="The results, in the same order. If it holds some already, failed and missing ones are added.",
    )
    add_flags(parser, EngineArgs, FrontendArgs, only=_FRONTEND | settings_of(EngineArgs).keys())


def run(namespace: argparse.Namespace) -> int:
    engine_args = read_flags(namespace, EngineArgs)
    # The job is its own only client: it needs no key, and it bounds the queue itself.
    frontend_args = evolve(read_flags(namespace, FrontendArgs), api_key=(), max_queued_requests=sys.maxsize)
    total = count_lines(namespace.input, frontend_args.max_body_size)
    lines = partial(read_lines, namespace.input, frontend_args.max_body_size)
    with closing(OutputFile(namespace.output)) as output:
        rows, failed = find_answered(output, lines())
        if rows < total or failed:
            from socore._cli.batch.job import answer_all

            answer_all(lines, output, range(rows, total), failed, engine_args, frontend_args)
    return summarise(namespace.output, earlier=rows - len(failed))
