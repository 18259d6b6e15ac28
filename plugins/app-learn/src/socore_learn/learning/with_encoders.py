"""The trial of the encoders."""

from itertools import zip_longest
from pathlib import Path

import numpy as np
from attrs import asdict
from safetensors.numpy import save_file

from socore_learn.encoders.assembly import Found, assemble
from socore_learn.encoders.choosing import embed
from socore_learn.encoders.method import HEADS, TAGGER
from socore_learn.encoders.network import Network, fetch
from socore_learn.encoders.tagging import Tagger
from socore_learn.learning.course import Course
from socore_learn.learning.examples import make_folds
from socore_learn.learning.heads import fit_head, option_names
from socore_learn.learning.job import Job, Trial
from socore_learn.learning.shaping import learn_conventions
from socore_learn.learning.tagger import TaggerLearner
from socore_learn.records import NO_ANSWER, Answer, Json

_HEAD_FOLDS = 10
_ROWS_AT_ONCE = 64
_ANSWERING_SECONDS = 10
_CHARACTERS_SCORED, _CHARACTERS_PER_ROW = 60_000, 200
"""Bounds the time that scoring a fold takes. A row costs as much as this many characters besides its own."""


def try_encoders(job: Job, end: float) -> Trial:
    """`end` is how many seconds of the budget may have been spent when this returns."""
    shape, arguments, workspace = job.shape, job.arguments, job.workspace
    names = [arguments.tagger] * bool(shape.copied) + arguments.embedders * bool(shape.chosen)
    with workspace.paused():
        folders = {name: fetch(name, arguments.engine_args.download_dir) for name in names}
    conventions = learn_conventions(job.examples, shape)
    embedders = arguments.embedders if shape.chosen else []
    settings = {
        "shape": asdict(shape),
        "conventions": asdict(conventions),
        "tagger": _pinned(arguments.tagger, folders[arguments.tagger]) if shape.copied else None,
        "embedders": [_pinned(name, folders[name]) for name in embedders],
    }
    options: dict[int, Json] = {row: {} for row in range(len(job.examples))}
    files = {}
    if shape.chosen:
        until = workspace.spent + (end - workspace.spent) * (0.25 if shape.copied else 0.8)
        options = dict(
            workspace.once("options", lambda: _fit_heads(job, [folders[n] for n in embedders], until))
        )
        files[HEADS] = workspace.folder / HEADS

    def valid(row: int, spans: list[Found]) -> Answer:
        answer = assemble(shape, spans, options[row])
        return NO_ANSWER if job.schema.fault(answer.record) else answer

    if not shape.copied:
        return Trial("encoders", {row: valid(row, []) for row in options}, settings, files)

    def answer(fold: list[int]) -> dict[int, Answer]:
        tagger = Tagger(Network(folders[arguments.tagger], course.folder), shape.copied, conventions)
        answers, size = {}, 0
        for row in filter(options.__contains__, fold):
            answers[row] = valid(row, *tagger.find([text := job.examples[row].text]))
            if (size := size + len(text) + _CHARACTERS_PER_ROW) > _CHARACTERS_SCORED:
                break
        return answers

    learner = TaggerLearner(folders[arguments.tagger], shape, job.examples)
    course = Course(job, TAGGER, learner, arguments.tagger, answer)
    course.begin(end, _ANSWERING_SECONDS)
    course.finish(end)
    return Trial("encoders", course.answers, settings, files | course.files, course.trained)


def _fit_heads(job: Job, folders: list[Path], until: float) -> list[tuple[int, Json]]:
    """Save the heads. Return each row that there was time for, with probabilities from heads without it."""
    networks = [Network(folder) for folder in folders]
    rows = [row for across in zip_longest(*job.folds) for row in across if row is not None]
    with job.workspace.stage("Reading the examples for their options") as show:
        parts = []
        for at in range(0, len(rows), _ROWS_AT_ONCE):
            parts.append(embed(networks, [job.examples[row].text for row in rows[at : at + _ROWS_AT_ONCE]]))
            show(min((at + _ROWS_AT_ONCE) / len(rows), 1))
            if job.workspace.spent > until:
                break
    embeddings, tensors = np.vstack(parts), Json()
    options = [(row, Json()) for row in rows[: len(embeddings)]]
    examples = [job.examples[row] for row, _ in options]
    for leaf in job.shape.chosen:
        names = list(option_names(leaf).values())
        folds = make_folds(examples, min(_HEAD_FOLDS, len(examples)), {leaf.name})
        named = embed(networks, names) if names else embeddings[:0]
        head, chances = fit_head(leaf, [each.record for each in examples], embeddings, named, folds)
        tensors |= {f"{leaf.name}:{key}": np.ascontiguousarray(each) for key, each in head._asdict().items()}
        for (_, by_field), each in zip(options, chances.tolist(), strict=True):
            by_field[leaf.name] = each
    save_file(tensors, job.workspace.folder / HEADS)
    return options


def _pinned(name: str, folder: Path) -> Json:
    """The folder of a download is named for its commit."""
    is_local = Path(name).is_dir()
    return {"model": str(folder) if is_local else name, "revision": None if is_local else folder.name}
