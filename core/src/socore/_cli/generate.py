"""`core generate`."""

import argparse
import sys
from pathlib import Path
from typing import Any

from socore._cli.table import printable
from socore._config.files import read_data, read_text
from socore._errors import ConfigError, GenerationError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s PROMPT [--json-schema FILE | --regex PATTERN | --choice A B | --grammar FILE] [flags]"
    )
    parser.epilog = (
        "Standard output has the answer alone. Values that were overridden or left out are listed and "
        "counted on standard error. The exit status is 1 if a constrained answer failed or was cut short. "
        "With --structured-outputs-config.on-override error, an override fails it too."
    )
    parser.add_argument("prompt", metavar="PROMPT", help="The user's message, or - to read standard input.")
    parser.add_argument(
        "--image",
        metavar="FILE",
        action="append",
        default=[],
        help="An image to put before it. Repeat for more.",
    )
    constraint = parser.add_argument_group("Constraint").add_mutually_exclusive_group()
    constraint.add_argument("--json-schema", metavar="FILE", help="Answer with JSON that fits this schema.")
    constraint.add_argument("--regex", metavar="PATTERN", help="Answer with text that matches this whole.")
    constraint.add_argument(
        "--choice", metavar="TEXT", nargs="+", action="extend", help="Answer with one of these."
    )
    constraint.add_argument("--grammar", metavar="FILE", help="Answer in this GBNF or Lark grammar.")
    sampling = parser.add_argument_group("Sampling")
    sampling.add_argument("--max-tokens", type=int, metavar="N", help="The most tokens to generate.")
    sampling.add_argument("--temperature", type=float, metavar="T", help="0 takes the likeliest tokens.")


def run(namespace: argparse.Namespace) -> int:
    request: dict[str, Any] = {
        "schema": _read_schema(namespace.json_schema) if namespace.json_schema is not None else None,
        "regex": namespace.regex,
        "choices": namespace.choice,
        "grammar": read_text(namespace.grammar) if namespace.grammar is not None else None,
        "images": [_existing(path) for path in namespace.image],
        "max_tokens": namespace.max_tokens,
        "temperature": namespace.temperature,
    }
    prompt = _read_prompt() if namespace.prompt == "-" else namespace.prompt

    from socore import LLM

    constrained = any(request[key] is not None for key in ("schema", "regex", "choices", "grammar"))
    with LLM(namespace.engine_args) as llm:
        try:
            result = llm.generate(prompt, **{key: one for key, one in request.items() if one is not None})
        except GenerationError:
            _print_counts(failed=1)
            raise
    print(result.text, flush=True)
    cut_short = result.finish_reason == "length"
    if cut_short:
        print("core: the answer was cut short by --max-tokens or the model's context.", file=sys.stderr)
    if not constrained:
        return 0
    report = result.structured_output or {}
    overridden, left_out = report.get("overridden", ()), report.get("left_out", ())
    reasons = {pointer: printable(each["reason"]) for pointer, each in report.get("overrides", {}).items()}
    for pointer in overridden:
        print(
            f"core: overridden: {_place(pointer)} is not what the model wrote. {reasons[pointer]}",
            file=sys.stderr,
        )
    for pointer in left_out:
        why = (
            f"has no value that fits. {reasons[pointer]}"
            if pointer in reasons
            else "was not found in the prompt."
        )
        print(f"core: left out: {_place(pointer)} {why}", file=sys.stderr)
    _print_counts(len(overridden), len(left_out), int(cut_short))
    return int(cut_short)


def _place(pointer: str) -> str:
    return printable(pointer) or "the answer"


def _print_counts(overridden: int = 0, left_out: int = 0, failed: int = 0) -> None:
    print(f"core: {overridden} overridden, {left_out} left out, {failed} failed.", file=sys.stderr)


def _existing(path: str) -> str:
    if not Path(path).is_file():
        raise ConfigError(f"There is no file {path}.")
    return path


def _read_prompt() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise ConfigError("The prompt on standard input is not UTF-8.") from None


def _read_schema(path: str) -> Any:
    schema = read_data(path)
    if not isinstance(schema, dict | bool):
        raise ConfigError(f"{path} is not a JSON schema: it must hold an object.")
    return schema
