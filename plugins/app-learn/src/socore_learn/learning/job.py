"""What every method is given, and what it gives back."""

from argparse import Namespace
from pathlib import Path

from attrs import field, frozen

from socore_extract.schema import Schema
from socore_learn.encoders.shape import Shape
from socore_learn.learning.examples import Example
from socore_learn.learning.workspace import Workspace
from socore_learn.records import Answer, Json


@frozen
class Job:
    arguments: Namespace
    schema: Schema
    shape: Shape
    examples: list[Example]
    folds: list[list[int]]
    """Every method is tried on the first. The others are set aside in turn as the time allows."""
    workspace: Workspace


@frozen
class Trial:
    method: str
    answers: dict[int, Answer]
    """By row, each from a model that had not learned from that row."""
    settings: Json
    files: dict[str, Path] = field(factory=dict)
    trained: float = 1
    """The share of its planned epochs that the clock allowed."""


def to_json(answers: dict[int, Answer]) -> list[Json]:
    return [{"row": row, "record": each.record, "report": each.report} for row, each in answers.items()]


def from_json(stored: list[Json]) -> dict[int, Answer]:
    return {each["row"]: Answer(each["record"], each["report"]) for each in stored}
