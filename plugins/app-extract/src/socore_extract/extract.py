"""`core extract`."""

import sys
from argparse import Namespace
from collections import Counter
from contextlib import closing
from typing import Any

from attrs import evolve, fields

from socore import ConfigError
from socore_extract.client import Client, model_fingerprint, run_with_client
from socore_extract.documents import Document, Inputs
from socore_extract.extractor import Extraction
from socore_extract.job import extract_all
from socore_extract.layout import Layout
from socore_extract.learned import chosen_schema, task_folder
from socore_extract.migration import match_released_rows
from socore_extract.output import Output
from socore_extract.outputs import FORMATS
from socore_extract.outputs.table import ERROR
from socore_extract.planning import Task, digest_of, identify, make_plan
from socore_extract.priors import Decisions
from socore_extract.schema import Json, Schema
from socore_extract.settings import Settings
from socore_extract.summary import summarise
from socore_extract.updating import Update
from socore_extract.validation import validated
from socore_extract.written import canonical

_FLAGS = ("rows", "locale", "decide", "estimate_priors")
"""Those that rows depend on, besides `Settings`."""


def run(arguments: Namespace) -> int:
    path = arguments.output
    if path.suffix.lower() not in FORMATS:
        raise ConfigError(f"The name of the output must end in .xlsx, .csv or .jsonl, and {path} does not.")
    if (schema := chosen_schema(arguments)) is None:
        raise ConfigError("Give --schema, or a --task that `core learn` wrote.")
    inputs = Inputs(
        arguments.inputs,
        column=arguments.column,
        encoding=arguments.encoding,
        limit=arguments.limit,
        output=path,
    )
    layout = _layout(arguments, schema, inputs)
    decisions = Decisions(arguments, inputs, inputs.count)
    notes = Counter[str]()
    with closing(Output(path, layout)) as output:
        table = output.save()
        tasks = list(identify(inputs, path, arguments.column, _settings_digest(arguments, layout, decisions)))
        match_released_rows(tasks, table, layout, arguments, decisions)
        plan = make_plan(tasks, table, layout)
        todo = [task for task in tasks if task.reason]
        waiting = iter(todo)

        def take(_: Document, extraction: Extraction) -> None:
            notes.update(set(extraction.notes))
            output.add(_update(next(waiting), validated(extraction, schema), layout, table.longest_cell))
            output.save_if_due()

        async def extract_rest(client: Client) -> None:
            options = await decisions.options(client, schema)
            if "confidence" in layout.additions:
                options["confidence"] = True
            documents = (task.document for task in todo)
            await extract_all(
                client, arguments, schema, options, documents, take, title="Extracting", total=len(todo)
            )

        if any(task.old_id for task in todo):
            reasons = ", ".join(
                f"{count} {why}" for why, count in Counter(task.reason for task in todo).items()
            )
            print(f"Documents to read: {reasons}. Corrected cells are kept.", file=sys.stderr)
        for task in plan.relabelled:
            if todo or str(task.old_id).count("_") > 1:  # A released output is migrated only along with work.
                output.add(Update(task.id, task.old_id, layout.input_cells(task.document), keeps_rows=True))
        for identity in plan.obsolete:
            output.add(Update(identity, None, {}))
        try:
            if todo:
                run_with_client(arguments, extract_rest)
        finally:
            table = output.save()
    return summarise(table, plan, notes)


def _layout(arguments: Namespace, schema: Schema, inputs: Inputs) -> Layout:
    has_task = task_folder(arguments) is not None
    if "sources" in arguments.add and not (schema.has_quotes or has_task):
        raise ConfigError('Only quotes have sources. Use --quote, or put "x-quote": true on some fields.')
    lists = schema.lists()
    if arguments.rows is not None and arguments.rows not in lists:
        known = f"Its lists are {', '.join(lists)}." if lists else "It has none, or is itself a list."
        raise ConfigError(f"--rows must name a list in the schema's record. {known}")
    flat = FORMATS[arguments.output.suffix.lower()].is_flat
    additions = sorted(set(arguments.add))
    items = lists.get(arguments.rows)
    return Layout(schema, additions, flat, inputs.has_pages, items, list(inputs.columns), has_task)


def _settings_digest(arguments: Namespace, layout: Layout, decisions: Decisions) -> str:
    """A flag at its default is left out, so that a release that adds one changes no id."""
    chosen: dict[str, Any] = {name: getattr(arguments, name) for name in _FLAGS}
    for setting in fields(Settings):
        if (
            setting.name not in ("concurrency", "max_tokens")
            and getattr(arguments, setting.name) != setting.default
        ):
            chosen[setting.name] = getattr(arguments, setting.name)
    chosen |= {"add": layout.additions, "priors": decisions.priors, "shares": decisions.shares}
    # The text of a pattern is cut short at 200 characters.
    given = sorted((name, getattr(value, "pattern", value)) for name, value in chosen.items() if value)
    return digest_of(layout.schema.root, model_fingerprint(arguments), given)


def _update(task: Task, extraction: Extraction, layout: Layout, longest_cell: int | None) -> Update:
    drafts = layout.drafts(task.document, extraction)
    for name in layout.field_columns if longest_cell else ():
        if any(len(canonical(draft.cells[name])) > (longest_cell or 0) for draft in drafts):
            error = (
                f"has more in {name} than the {longest_cell} characters of a cell. Use --rows, or a .csv file"
            )
            drafts = layout.drafts(task.document, evolve(extraction, errors=[*extraction.errors, error]))
            break
    cells: Json = layout.input_cells(task.document) | {ERROR: drafts[0].cells[ERROR]}
    return Update(task.id, task.old_id, cells, drafts, keeps_rows=extraction.value is None)
