"""`core eval`."""

import json
import math
import sys
import time
from argparse import Namespace
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from socore import ConfigError
from socore_extract.client import Client, run_with_client
from socore_extract.documents import Document, Inputs
from socore_extract.extractor import Extraction, Extractor
from socore_extract.files import RowError
from socore_extract.job import extract_all
from socore_extract.labels import Labels, read_labels
from socore_extract.priors import Decisions
from socore_extract.schema import Json, load_schema
from socore_extract.scores import Scores
from socore_extract.settings import Settings


def run(arguments: Namespace) -> int:
    chats = arguments.column is None
    for name in ("instructions", "split_on", "part_size"):
        if chats and getattr(arguments, name):
            raise ConfigError(f"--{name.replace('_', '-')} needs --column: `messages` are sent as they are.")
    schema = load_schema(arguments.schema, quote=arguments.quote) if arguments.schema else None
    inputs = Inputs(
        arguments.inputs,
        column=arguments.column,
        encoding=arguments.encoding,
        limit=arguments.limit,
        chats=chats,
    )
    if schema is None and "schema" not in inputs.columns:
        raise ConfigError("Give --schema, or a `schema` in each row.")
    decisions = Decisions(arguments, inputs)
    scores = Scores(ignore_punctuation=arguments.ignore_punctuation, misses=arguments.misses)
    failed = 0

    def labels_of(document: Document) -> Labels | str:
        try:
            return document.problem or read_labels(document.cells, schema, arguments.column)
        except RowError as error:
            return str(error)

    def take(document: Document, extraction: Extraction) -> None:
        nonlocal failed
        failed += bool(extraction.errors)
        for error in extraction.errors:
            print(f"{document.place}: {error}", file=sys.stderr)
        if isinstance(labels := labels_of(document), Labels):
            scores.add(document.place, extraction.value, labels)

    rows = inputs.count
    for document in inputs:
        if isinstance(problem := labels_of(document), str):
            print(f"{document.place}: {problem}", file=sys.stderr)
            rows -= 1
    if not rows:
        raise ConfigError("No row has labels that can be read.")

    async def score(client: Client) -> float:
        options = await decisions.options(client, schema) | {"confidence": True}
        labelled = (document for document in inputs if isinstance(labels_of(document), Labels))
        extractor = Extractor(client, Settings.from_flags(arguments), schema, options)
        start = time.perf_counter()
        await extract_all(extractor, labelled, take, title="Scoring", total=rows)
        return time.perf_counter() - start

    seconds = run_with_client(arguments, score)
    report = {"rows": rows, "failed": failed, "skipped": inputs.count - rows, "seconds": seconds}
    report |= scores.report(arguments.precision)
    if arguments.json:
        print(json.dumps(report, indent=2, ensure_ascii=False))
    else:
        _print(report, arguments.precision)
    return int(failed == rows)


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
