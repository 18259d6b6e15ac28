"""Reading a command line as `core serve` does, without starting anything."""

import shlex

from socore import EngineArgs, FrontendArgs
from socore._cli.commands import make_parser
from socore._cli.flags import read_flags


def parse(flags):
    namespace = make_parser("serve").parse_args(["serve", *shlex.split(flags)])
    return read_flags(namespace, EngineArgs), read_flags(namespace, FrontendArgs)


def structured(flags):
    return parse(flags)[0].structured_outputs_config
