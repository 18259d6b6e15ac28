"""`core eval`."""

import json
import math
import sys
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from socore import ConfigError
from socore_extract.client import Client, run_with_client
from socore_extract.documents import Document
from socore_extract.extractor import Extraction
from socore_extract.job import extract_all
from socore_extract.labels import Examples, read_examples
from socore_extract.learned import chosen_schema
from socore_extract.priors import Decisions
from socore_extract.schema import Json
from socore_extract.scores import Scores
from socore_extract.validation import validated


def run(arguments: Namespace) -> int:
    schema = chosen_schema(arguments)
    examples = read_examples(arguments, schema)
    _warn(examples)
    documents = [example.document for example in examples.items]
    if not documents:
        raise ConfigError("No row has labels that can be read.")
    for name in ("instructions", "split_on", "part_size"):
        if documents[0].messages is not None and getattr(arguments, name):
            raise ConfigError(f"--{name.replace('_', '-')} needs --column: `messages` are sent as they are.")
    decisions = Decisions(arguments, documents, len(documents))
    scores = Scores(schema, ignore_punctuation=arguments.ignore_punctuation, misses=arguments.misses)
    waiting, failed, notes = iter(examples.items), 0, Counter[str]()

    def take(document: Document, extraction: Extraction) -> None:
        nonlocal failed
        extraction = validated(extraction, schema)
        failed += bool(extraction.errors)
        notes.update(set(extraction.notes))
        for error in extraction.errors:
            print(f"{document.place}: {error}", file=sys.stderr)
        scores.add(document.place, extraction, next(waiting).labels)

    async def score(client: Client) -> float:
        options = await decisions.options(client, schema) | {"confidence": True}
        start = time.perf_counter()
        await extract_all(
            client, arguments, schema, options, documents, take, title="Scoring", total=len(documents)
        )
        return time.perf_counter() - start

    seconds = run_with_client(arguments, score)
    report: Json = {
        "rows": len(documents),
        "failed": failed,
        "skipped": len(examples.skipped),
        "seconds": seconds,
    }
    report |= {"unplaced_columns": list(examples.unplaced), "unlabelled_fields": examples.unlabelled}
    report |= scores.report(arguments.precision)
    if notes:
        print(f"Documents: {'; '.join(f'{count} {note}' for note, count in notes.items())}.", file=sys.stderr)
    if arguments.json:
        print(json.dumps(report, indent=2, ensure_ascii=False))
    else:
        _print(report, arguments.precision)
    return int(failed == len(documents))


def _warn(examples: Examples) -> None:
    lines = list(examples.skipped)
    for column, field in examples.unplaced.items():
        question = f" Did you mean {field!r}?" if field else ""
        lines.append(f"The column {column!r} is not named like a field, so it is not scored.{question}")
    if examples.unlabelled:
        lines.append(
            f"These fields have no column, so they are not scored: {', '.join(examples.unlabelled)}."
        )
    for line in lines:
        print(line, file=sys.stderr)


def _print(report: Json, precision: float) -> None:
    console = Console(highlight=False, width=None if sys.stdout.isatty() else 200)
    overall = report["overall"]
    fields = [*report["fields"].items(), ("(all)", overall)]
    rows = [[name, *(_figure(key, each[key]) for key in overall)] for name, each in fields]
    console.print(_table(["Field", *map(str.capitalize, overall)], rows))
    if report["misses"]:
        rows = [
            [
                miss["place"],
                miss["field"],
                *(json.dumps(miss[key], ensure_ascii=False) for key in ("given", "expected")),
                _figure("confidence", miss["confidence"]),
            ]
            for miss in report["misses"]
        ]
        console.print("", _table(["Worst misses", "Field", "Given", "Expected", "Confidence"], rows))
    print(
        "\n{rows} rows scored in {seconds:.1f} s, {failed} with errors. {skipped} skipped.".format(**report)
    )
    print(f"{report['rows_right']:.1%} of the rows are wholly right.")
    for name, counts in report["items"].items():
        print(
            f"{name}:",
            "{right} of {expected} items are wholly right, and {given} were given.".format(**counts),
        )
    if overall["threshold"] is None:
        print(f"No confidence threshold reaches a precision of {precision:g}.")
    else:
        threshold = _figure("threshold", overall["threshold"])
        print(
            f"A confidence of {threshold} or more reaches a precision of {precision:g}, "
            f"and keeps {overall['kept']:.0%} of the fields given."
        )


def _figure(key: str, value: Any) -> str:
    if value is None or isinstance(value, int):
        return "" if value is None else str(value)
    # A threshold is rounded down, so that it still admits the value that set it.
    return f"{math.floor(value * 1e6) / 1e6:.6f}" if key == "threshold" else f"{value:.3f}"


def _table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    table = Table(*(Column(title, overflow="fold") for title in titles), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(Text, row))  # As `Text`, brackets in a value are not taken for markup.
    return table
