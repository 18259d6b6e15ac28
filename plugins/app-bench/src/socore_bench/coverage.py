"""`core bench coverage`."""

from __future__ import annotations

import argparse
import gzip
import json
import zlib
from contextlib import closing
from typing import TYPE_CHECKING, Any

from attrs import evolve

from socore import ConfigError, EngineArgs
from socore.app import JsonLine, add_flags, format_table, parse_json_lines, read_flags, read_json_lines

if TYPE_CHECKING:
    from socore_bench.verdicts import Case, Verdict

_SETTINGS = {"model", "tokenizer", "revision", "download_dir", "structured_outputs_config"}
_LABELS = {
    "schemas": "schemas",
    "pass": "pass",
    "pass_by_grammar_alone": "  by grammar alone",
    "pass_with_nothing_checked": "  with no keyword left to the checks",
    "accepts_invalid": "accepts invalid",
    "rejects_valid": "rejects valid",
    "refused": "refused",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        'Each line of FILE is {"id", "schema", "tests": [{"valid", "data"}]}. A schema passes if every valid '
        "example can be generated as written and every invalid one is stopped. Objects are left open. Only "
        "the model's tokenizer is loaded. The exit status is 1 if any invalid example gets through."
    )
    add = parser.add_argument
    add("file", metavar="FILE", help="JSON lines, gzipped or not.")
    add("--backend", metavar="NAME", help="Use this backend and no other.")
    add("--limit", type=int, metavar="N", help="Take at most this many schemas, evenly spread over the file.")
    add("--masks", action="store_true", help="Also compute the mask before each token. It is much slower.")
    add("--failures", action="store_true", help="List the schemas that do not pass, and why.")
    add("--json", action="store_true", help="Print JSON.")
    add_flags(parser, EngineArgs, only=_SETTINGS)


def run(namespace: argparse.Namespace) -> int:
    from rich.console import Console
    from rich.progress import track

    from socore.app import SchemaWalker
    from socore_bench.verdicts import judge

    args = _pinned(read_flags(namespace, EngineArgs), namespace.backend)
    cases = _sample(_read_cases(namespace.file), namespace.limit)
    with closing(SchemaWalker(args)) as walker:
        judged = judge(cases, walker, masks=namespace.masks)
        verdicts = list(track(judged, "Schemas", total=len(cases), console=Console(stderr=True)))
    counts = _counts(verdicts)
    failures = [
        {"id": each.id, "outcome": each.outcome, "detail": each.detail}
        for each in verdicts
        if namespace.failures and each.outcome != "pass"
    ]
    if namespace.json:
        print(json.dumps(counts | ({"failures": failures} if namespace.failures else {}), indent=2))
    else:
        print(_report(counts, failures))
    return 1 if counts["accepts_invalid"] else 0


def _pinned(args: EngineArgs, backend: str | None) -> EngineArgs:
    if backend in (None, "auto"):
        return args
    config = args.structured_outputs_config
    text_checks = not config.disable_fallback if config.text_checks is None else config.text_checks
    alone = evolve(config, backend=str(backend), disable_fallback=True, text_checks=text_checks)
    return evolve(args, structured_outputs_config=alone)


def _read_cases(path: str) -> list[Case]:
    try:
        with gzip.open(path, "rt", encoding="utf-8-sig") as file:
            lines = list(parse_json_lines(file, path))
    except gzip.BadGzipFile:
        lines = list(read_json_lines(path))
    except (OSError, EOFError, zlib.error, UnicodeDecodeError) as error:
        raise ConfigError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    cases = [_case(line, path) for line in lines]
    if not cases:
        raise ConfigError(f"{path} has no schemas.")
    return cases


def _case(line: JsonLine, path: str) -> Case:
    from socore_bench.verdicts import Case

    number, _, row, problem = line
    if problem:
        raise ConfigError(f"{path}, line {number} {problem}.")
    try:
        examples = [(test["valid"], test["data"]) for test in row["tests"]]
        if all(isinstance(valid, bool) for valid, _ in examples):
            return Case(str(row.get("id", f"line {number}")), row["schema"], examples)
    except (KeyError, TypeError):
        pass
    raise ConfigError(
        f"{path}, line {number}: expected an object with a `schema` and a list of `tests`, each with `data` "
        "and with `valid` true or false."
    )


def _sample(cases: list[Case], limit: int | None) -> list[Case]:
    if limit is not None and limit < 1:
        raise ConfigError(f"--limit must be at least 1, not {limit}.")
    count = min(limit or len(cases), len(cases))
    return [cases[index * len(cases) // count] for index in range(count)]


def _counts(verdicts: list[Verdict]) -> dict[str, Any]:
    outcomes = [each.outcome for each in verdicts]
    return {
        "schemas": len(verdicts),
        "pass": outcomes.count("pass"),
        "pass_by_grammar_alone": sum(each.by_grammar_alone for each in verdicts),
        "pass_with_nothing_checked": sum(each.unchecked for each in verdicts),
        "accepts_invalid": outcomes.count("accepts_invalid"),
        "rejects_valid": outcomes.count("rejects_valid"),
        "refused": outcomes.count("refused"),
    }


def _report(counts: dict[str, int], failures: list[dict[str, str]]) -> str:
    total = counts["schemas"]
    rows = [[_LABELS[key], f"{count:6d}", f"{count / total:6.1%}"] for key, count in counts.items()]
    listed = [
        [ascii(cell)[1:-1] if not cell.isprintable() else cell for cell in each.values()] for each in failures
    ]
    return "\n\n".join(format_table(table) for table in (listed, rows) if table)
