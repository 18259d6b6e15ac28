"""`core check`."""

import argparse
import json
from contextlib import closing
from typing import Any

from attrs import evolve

from socore._cli.flags import add_flags, read_flags
from socore._cli.table import format_table, printable
from socore._config import EngineArgs
from socore._config.files import read_data
from socore._plugins.constraint import JsonSchema
from socore._plugins.registry import Registry
from socore._plugins.vocabulary import Vocabulary

_SETTINGS = {"tokenizer", "revision", "download_dir", "structured_outputs_config"}
_STATUSES = {
    "enforced": "its grammar enforces everything",
    "checked": "its grammar leaves some keywords to be checked on the text",
    "refused": "refuses",
}
_TIERS = {"checked": "checked on the text"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "It compiles for a vocabulary of single bytes, so it downloads nothing. With --tokenizer it uses "
        "that model's instead. The exit status is 1 if the schema cannot be served."
    )
    parser.add_argument("schema", metavar="SCHEMA", help="A JSON Schema, in a JSON or YAML file.")
    parser.add_argument("--json", action="store_true", help="Print the report as JSON.")
    add_flags(parser, EngineArgs, only=_SETTINGS)


def run(namespace: argparse.Namespace) -> int:
    from socore._constraints.compiling.compiler import Compiler

    schema, args, registry = (
        read_data(namespace.schema),
        read_flags(namespace, EngineArgs),
        Registry.discover(),
    )
    registry.check(args)
    with closing(Compiler(registry, args.structured_outputs_config, _vocabulary(args))) as compiler:
        report = compiler.check(JsonSchema(schema)).result()
    print(json.dumps(report, indent=2) if namespace.json else _format(report))
    return 0 if report["servable"] else 1


def _vocabulary(args: EngineArgs) -> Vocabulary:
    if args.tokenizer is None:
        return Vocabulary(
            (*(bytes([byte]) for byte in range(256)), b"<end>"), frozenset({256}), (256,), _bytes_of
        )
    from socore._models.tokenizer import load_vocabulary

    return load_vocabulary(evolve(args, model=args.tokenizer))


def _bytes_of(text: str) -> list[int]:
    return list(text.encode())


def _format(report: dict[str, Any]) -> str:
    ignores = any(one["kind"] == "ignored" for one in report["remarks"] or ())
    backends = (_backend(entry, ignores) for entry in report["backends"])
    return "\n\n".join(filter(None, [_verdict(report), _remarks(report["remarks"]), *backends]))


def _verdict(report: dict[str, Any]) -> str:
    if error := report["error"]:
        named = not error["pointer"] or error["pointer"] in error["message"]
        return printable(
            f"Cannot be served. {error['message']}" + ("" if named else f" (at {error['pointer']})")
        )
    lines = [f"Served by {report['backend']}."]
    if report["fallback_reason"]:
        lines.append(f"It is not the first choice: {report['fallback_reason']}.")
    if report["checked_on_text"]:
        lines.append(f"Checked on the text: {', '.join(report['checked_on_text'])}.")
    if report.get("kept_in_order"):
        lines.append(report["kept_in_order"])
    return "\n".join(map(printable, lines))


def _remarks(remarks: list[dict[str, Any]] | None) -> str:
    if remarks is None:
        return "The schema could not be searched for ignored keywords within the limits on compiling."
    rows = [
        ["", one["kind"], one["keyword"], one["pointer"], one["reason"] + _question(one["suggestion"])]
        for one in remarks
    ]
    return _section("Remarks on the schema:", rows) if rows else ""


def _question(suggestion: str | None) -> str:
    return f". Did you mean {suggestion!r}?" if suggestion else ""


def _backend(entry: dict[str, Any], ignores: bool) -> str:
    heading = f"{entry['name']}: {_STATUSES[entry['status']]}"
    if entry["reason"]:
        heading += f": it {entry['reason']}"
    elif ignores and entry["status"] == "enforced":
        heading += " but the ignored keywords"
    rows = [
        ["", _TIERS.get(one["tier"], one["tier"]), one["keyword"], one["pointer"], one["reason"]]
        for one in entry["keywords"]
    ]
    return _section(heading, rows)


def _section(heading: str, rows: list[list[str]]) -> str:
    table = [format_table([list(map(printable, row)) for row in rows])] if rows else []
    return "\n".join([printable(heading), *table])
