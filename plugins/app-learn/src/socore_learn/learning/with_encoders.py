"""The trial of the encoders."""

from pathlib import Path

import numpy as np
from attrs import asdict
from safetensors.numpy import save_file

from socore_learn.encoders.assembly import assemble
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
from socore_learn.records import Answer, Json

_HEAD_FOLDS = 10
_ANSWERING_SECONDS = 10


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
    options: list[Json] = [{} for _ in job.examples]
    files = {}
    if shape.chosen:
        options = workspace.once("options", lambda: _fit_heads(job, [folders[name] for name in embedders]))
        files[HEADS] = workspace.folder / HEADS
    if not shape.copied:
        return Trial(
            "encoders", {row: assemble(shape, [], each) for row, each in enumerate(options)}, settings, files
        )

    def answer(rows: list[int]) -> dict[int, Answer]:
        tagger = Tagger(Network(folders[arguments.tagger], course.folder), shape.copied, conventions)
        spans = tagger.find([job.examples[row].text for row in rows])
        return {row: assemble(shape, found, options[row]) for row, found in zip(rows, spans, strict=True)}

    course = Course(job, TAGGER, TaggerLearner(folders[arguments.tagger], shape), arguments.tagger, answer)
    course.begin(end, _ANSWERING_SECONDS)
    course.finish(end)
    return Trial("encoders", course.answers, settings, files | course.files, course.trained)


def _fit_heads(job: Job, folders: list[Path]) -> list[Json]:
    """Save the heads, and return each row's probabilities by field, from heads that had not seen it."""
    networks, examples = [Network(folder) for folder in folders], job.examples
    records, tensors = [each.record for each in examples], Json()
    options: list[Json] = [{} for _ in examples]
    with job.workspace.stage("Reading the examples for their options") as show:
        parts = []
        for at in range(0, len(examples), 64):
            parts.append(embed(networks, [each.text for each in examples[at : at + 64]]))
            show(min((at + 64) / len(examples), 1))
        embeddings = np.vstack(parts)
        for leaf in job.shape.chosen:
            names = list(option_names(leaf).values())
            folds = make_folds(examples, min(_HEAD_FOLDS, len(examples)), {leaf.name})
            named = embed(networks, names) if names else embeddings[:0]
            head, chances = fit_head(leaf, records, embeddings, named, folds)
            tensors |= {
                f"{leaf.name}:{key}": np.ascontiguousarray(each) for key, each in head._asdict().items()
            }
            for row, each in zip(options, chances.tolist(), strict=True):
                row[leaf.name] = each
    save_file(tensors, job.workspace.folder / HEADS)
    return options


def _pinned(name: str, folder: Path) -> Json:
    """The folder of a download is named for its commit."""
    is_local = Path(name).is_dir()
    return {"model": str(folder) if is_local else name, "revision": None if is_local else folder.name}
