"""A model's bias among the options of an enum, estimated from unlabelled texts (arXiv 2309.17249)."""

import json
import math
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from socore import ConfigError
from socore.app import read_data
from socore_extract.client import Client
from socore_extract.documents import Document, Inputs
from socore_extract.extractor import Extraction
from socore_extract.files import logger
from socore_extract.job import extract_all
from socore_extract.schema import Json, Schema, as_pointer

Weights: TypeAlias = dict[str, dict[str, float]]
"""A positive number for each option, by the JSON pointer of its enum."""

_SMALLEST = 1e-12


class Decisions:
    """The flags about enums. Making one reads their files, so that mistakes show before a model loads."""

    def __init__(self, arguments: Namespace, documents: Iterable[Document], count: int) -> None:
        for name in ("priors_from", "shares", "save_priors"):
            if getattr(arguments, name) and not arguments.estimate_priors:
                raise ConfigError(f"--{name.replace('_', '-')} needs --estimate-priors.")
        if arguments.save_priors and not arguments.save_priors.parent.is_dir():
            raise ConfigError(f"There is no folder {arguments.save_priors.parent} for --save-priors.")
        self._arguments = arguments
        self.priors = read_weights(arguments.priors) if arguments.priors else None
        self.shares = read_weights(arguments.shares) if arguments.shares else {}
        self._documents, self._count = documents, count
        if arguments.priors_from:
            chats = next(iter(documents)).messages is not None
            inputs = Inputs(
                [arguments.priors_from], column=arguments.column, encoding=arguments.encoding, chats=chats
            )
            self._documents, self._count = inputs, inputs.count

    async def options(self, client: Client, schema: Schema | None) -> Json:
        """Return what to add to `structured_outputs`, after estimating the priors if that was asked for."""
        priors = await self._estimate(client, schema) if self._arguments.estimate_priors else self.priors
        if priors is not None:
            return {"decide": True, "priors": priors}
        return {"decide": True} if self._arguments.decide else {}

    async def _estimate(self, client: Client, schema: Schema | None) -> Weights:
        totals: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        failures: Counter[str] = Counter()

        def take(_: Document, extraction: Extraction) -> None:
            failures.update(extraction.errors[:1])
            for location, value in extraction.value.walk() if extraction.value else ():
                pointer = as_pointer("*" if isinstance(step, int) else step for step in location)
                for option, probability in (value.options or {}).items():
                    totals[pointer][option] += probability

        # Spread evenly, since a file may be sorted by the very thing that is asked.
        count = self._count
        size = min(self._arguments.estimate_priors, count)
        sample = (document for rank, document in enumerate(self._documents) if rank * size % count < size)
        asked = {"decide": True, "confidence": True}
        await extract_all(
            client, self._arguments, schema, asked, sample, take, title="Estimating priors", total=size
        )
        if failures:
            message = "%d of the %d texts for the priors failed. The commonest cause: %s"
            logger.warning(message, failures.total(), size, failures.most_common(1)[0][0])
        if not totals:
            raise ConfigError("There are no priors to estimate: no reply chose among the options of an enum.")
        priors = divide_by_shares(totals, self.shares)
        if path := self._arguments.save_priors:
            path.write_text(json.dumps(priors, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
        return priors


def divide_by_shares(totals: Weights, shares: Weights) -> Weights:
    """Return each option's mean probability over its expected share, scaled to add up to 1."""
    for pointer, options in shares.items():
        if pointer not in totals:
            raise ConfigError(f"--shares names {pointer!r}, but the enums are at {', '.join(totals)}.")
        if odd := options.keys() ^ totals[pointer].keys():
            raise ConfigError(
                f"--shares must name just the options of {pointer}. It differs in {min(odd)!r}."
            )
    priors = {}
    for pointer, options in totals.items():
        expected = shares.get(pointer, {})
        weights = {name: max(total, _SMALLEST) / expected.get(name, 1) for name, total in options.items()}
        whole = sum(weights.values())
        priors[pointer] = {name: weight / whole for name, weight in weights.items()}
    return priors


def read_weights(path: Path) -> Weights:
    data = read_data(path)
    if not isinstance(data, dict) or not all(isinstance(options, dict) for options in data.values()):
        raise ConfigError(f'{path} must look like {{"/field": {{"option": 0.5, ...}}}}.')
    for pointer, options in data.items():
        for name, weight in options.items():
            if type(weight) not in (int, float) or not 0 < weight < math.inf:
                raise ConfigError(f"{path}: {name!r} of {pointer} must be a number above 0, not {weight!r}.")
    return data
