"""Fitting the head of a chosen field. It is so cheap that every row also gets an answer from the others."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from socore_learn.calibration import fit_logistic
from socore_learn.common.scoring import comparable
from socore_learn.encoders.choosing import Head, probabilities, unit
from socore_learn.encoders.network import Floats
from socore_learn.encoders.shape import Shape
from socore_learn.records import field_of, leaves

_SHRINKAGE = 3
"""Times the mean variance within an option, which is added to that of every direction."""
_SCALES = np.geomspace(0.5, 100, 40, dtype=np.float32)


def option_names(leaf: Shape) -> dict[int, str]:
    """An option's own words count as one more example of it."""
    options = enumerate(leaf.options or ())
    return {index: option.replace("_", " ") for index, option in options if isinstance(option, str)}


def fit_head(
    leaf: Shape, records: Sequence[Any], embeddings: Floats, names: Floats, folds: Sequence[Sequence[int]]
) -> tuple[Head, Floats]:
    """Return the head, and each row's probabilities from a head that was fitted without its fold."""
    labels = np.array([_labels(leaf, record) for record in records], np.float32)  # [rows, options]
    named = np.eye(labels.shape[1], dtype=np.float32)[list(option_names(leaf))]

    def fitted(rows: NDArray[np.intp]) -> Head:
        return _prototypes(np.vstack([embeddings[rows], names]), np.vstack([labels[rows], named]))

    everything, cosines = np.arange(len(records)), np.zeros_like(labels)
    for fold in map(list, folds):
        cosines[fold] = fitted(np.setdiff1d(everything, fold)).logits(embeddings[fold])
    counts = labels.sum(0) + 1
    if leaf.is_item:
        bias = np.log(counts / (len(records) + 2 - counts))
        features = np.stack(np.broadcast_arrays(cosines, bias, 1.0), -1).reshape(-1, 3)
        scale, weight, offset = fit_logistic(features, labels.ravel().astype(float), np.full(3, 0.01))
        bias = weight * bias + offset
    else:
        bias = np.log(counts)
        scale = max(
            _SCALES,
            key=lambda s: (labels * np.log(probabilities(s * cosines + bias, several=False) + 1e-9)).sum(),
        )
    head = fitted(everything)
    head = head._replace(prototypes=head.prototypes * np.float32(scale), bias=bias.astype(np.float32))
    return head, probabilities(scale * cosines + bias, several=leaf.is_item)


def _labels(leaf: Shape, record: Any) -> list[bool]:
    given = [comparable(value) for location, value in leaves(record) if field_of(location) == leaf.name]
    return [comparable(option) in (given or [comparable(None)]) for option in leaf.options or ()]


def _prototypes(embeddings: Floats, labels: Floats) -> Head:
    """Linear discriminant analysis with shrinkage, whose logits are cosines."""
    rows, options = np.nonzero(labels)
    means = labels.T @ embeddings / np.maximum(labels.sum(0), 1)[:, None]
    _, singular, directions = np.linalg.svd(embeddings[rows] - means[options], full_matrices=False)
    floor = _SHRINKAGE * (singular**2).sum() / embeddings.shape[1] + 1e-9
    removed = 1 - np.sqrt(floor / (singular**2 + floor))
    noise = directions * np.sqrt(removed)[:, None]
    head = Head(embeddings.mean(0), noise, means, np.zeros(len(means), np.float32))
    return head._replace(prototypes=unit(labels.T @ head.project(embeddings)))
