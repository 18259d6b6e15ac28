"""`core extract`."""

import sys
from argparse import Namespace
from contextlib import closing

from socore import ConfigError
from socore_extract.client import Client, run_with_client
from socore_extract.documents import Inputs
from socore_extract.extractor import Extractor
from socore_extract.job import extract_all
from socore_extract.layout import Layout
from socore_extract.output import OutputFile
from socore_extract.priors import Decisions
from socore_extract.schema import load_schema
from socore_extract.settings import Settings
from socore_extract.tables import JSON_LINES_SUFFIXES

_SETTINGS = ("column", "instructions", "split_on", "part_size", "extra_body", "decide", "estimate_priors")
"""The flags that a job must be resumed with, since its rows depend on them."""


def run(arguments: Namespace) -> int:
    path, additions = arguments.output, sorted(set(arguments.add))
    if path.suffix.lower() not in (".csv", *JSON_LINES_SUFFIXES):
        raise ConfigError(f"The name of the output must end in .csv or .jsonl, and {path} does not.")
    schema = load_schema(arguments.schema, quote=arguments.quote)
    if "sources" in additions and not schema.has_quotes:
        raise ConfigError('Only quotes have sources. Use --quote, or put "x-quote": true on some fields.')
    inputs = Inputs(
        arguments.inputs,
        column=arguments.column,
        encoding=arguments.encoding,
        limit=arguments.limit,
        output=path,
    )
    decisions = Decisions(arguments, inputs)
    layout = Layout(schema, additions, flat=path.suffix.lower() == ".csv", has_pages=inputs.has_pages)
    settings = [schema.root, additions, arguments.engine_args.model, decisions.priors, decisions.shares]
    settings += [getattr(arguments, name) for name in _SETTINGS]
    with closing(OutputFile(path, layout, list(inputs.columns), settings)) as output:
        documents = iter(inputs)
        output.skip_finished(documents)
        earlier = output.documents

        async def extract_rest(client: Client) -> None:
            options = await decisions.options(client, schema)
            if "confidence" in additions:
                options["confidence"] = True
            extractor = Extractor(client, Settings.from_flags(arguments), schema, options)
            await extract_all(
                extractor, documents, output.append, title="Extracting", total=inputs.count, done=earlier
            )

        if earlier < inputs.count:
            run_with_client(arguments, extract_rest)
    resumed = f", {earlier} from an earlier run" if earlier else ""
    faults = f"{output.errors} with errors, {output.conflicts} with conflicts"
    print(f"{path}: {output.documents} documents{resumed}, {faults}.", file=sys.stderr)
    return int(output.errors == output.documents)
